"""Which mixtures have exchangeable components, so that their labels can switch.

The structure says what a renumbering touches. The joint density then has to be the same after a
swap and after a rotation, which generate every permutation, at a state that the sampler reached.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError
from gibbous.model.binding import ROLE_SUFFIX, Role
from gibbous.model.factors import BoundFactors
from gibbous.model.mixtures.components import Components, components_of, sorted_vectors
from gibbous.model.reads import occurrences
from gibbous.model.statements import Stochastic
from gibbous.model.store import Store

_MAX_TERMS = 30_000_000  # In one factor. A larger one is not worth NumPy's time and memory.
_ROUNDING = 1e-10


@dataclass(frozen=True)
class Symmetry:
    components: Components
    tied: list[str]  # Computed arrays that depend on the numbering but do not follow it.


def symmetries(model: BoundFactors, state: Callable[[str], NDArray[np.float64]]) -> list[Symmetry]:
    """`state` gives the flat values of an array."""
    candidates = components_of(model) + sorted_vectors(model)
    if not candidates or any(_terms(model, x) > _MAX_TERMS for _, x in model.pieces):
        return []
    try:
        here = _at_state(model, state)
        return list(filter(None, (_symmetry(model, x, here) for x in candidates)))
    except GibbousError:  # A computed node is not a number.
        return []


def _symmetry(model: BoundFactors, components: Components, here: Store) -> Symmetry | None:
    height, tied, fixed = _log_density(model, here), set[str](), set(components.names)
    numbers = np.arange(components.count)
    for order in np.r_[1, 0, numbers[2:]], np.roll(numbers, 1):

        def expected(name: str, order: NDArray[np.int64] = order) -> NDArray[np.float64]:
            values = here.values(name).reshape(1, *here.shape(name))
            return components.renumbered(name, values, order[None]).reshape(-1)

        there = _at_state(model, expected)
        gap = abs(_log_density(model, there) - height)
        if not (math.isfinite(height) and gap <= _ROUNDING * (1 + abs(height))):
            return None
        tied |= {x for x in here.definitions if not _is_same(there.values(x), expected(x))}
        fixed &= {x for x in tied if _is_same(there.values(x), here.values(x))}
    if any(x.name in tied for _, x in model.pieces):
        return None
    kept = replace(
        components,
        labels={x: first for x, first in components.labels.items() if x not in tied},
        axes={x: axes for x, axes in components.axes.items() if x not in tied},
        shares=[x for x in components.shares if x not in tied],
    )
    return Symmetry(kept, sorted(tied - fixed))


def _is_same(a: NDArray[np.float64], b: NDArray[np.float64]) -> bool:
    return bool(np.allclose(a, b, rtol=1e-7, atol=1e-12, equal_nan=True))


def _at_state(model: BoundFactors, state: Callable[[str], NDArray[np.float64]]) -> Store:
    names = {x.name for role, x in model.pieces if role is not Role.OBSERVED}
    is_sampled = {
        name: np.isin(model.store.values(name + ROLE_SUFFIX), (Role.UNKNOWN, Role.PARTLY_OBSERVED))
        for name in names
    }
    return model.binding.at_state({x: np.where(is_sampled[x], state(x), np.nan) for x in names})


def _terms(model: BoundFactors, factor: Stochastic) -> int:
    reads = occurrences(model.row_density(factor), model.store.table(factor))
    return max((x.table.size for x in reads), default=0)


def _log_density(model: BoundFactors, store: Store) -> float:
    tables = ((store.table(x), model.row_density(x)) for _, x in model.pieces)
    return sum(float(table.flat(table.evaluate(x)).sum()) for table, x in tables)
