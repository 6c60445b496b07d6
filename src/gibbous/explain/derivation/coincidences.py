"""Answers that agree with a conditional only because a constant happens to be 0, 1 or another.

Such a constant is nudged. A right answer then follows the conditional, or else has a number that
stands for the constant, and that could be nudged to make up the difference.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from gibbous.algebra.rewrite import names_in
from gibbous.errors import GibbousError
from gibbous.model.binding import Values
from gibbous.model.factors import BoundFactors
from gibbous.model.store import Store
from gibbous.model.tables import Floats

NUDGE = 1e-5
_UNEXPLAINED = 0.01  # The share of a change that may be put down to curvature.


class WrittenNumber(NamedTuple):
    """A number in an answer, and the change in the answer's errors when it is nudged."""

    value: float
    effect: Floats


def coincidence(
    factors: BoundFactors,
    named: Collection[str],
    rebound: Callable[[Values], Store],
    effect_of: Callable[[Store], Floats],
    numbers: Callable[[], Sequence[WrittenNumber]],
) -> tuple[str, float] | None:
    """Find a constant, with its value, on which the rightness of an answer rests.

    The answer mentions the arrays `named`. `rebound` gives the model's arrays under other data,
    and `effect_of` gives the change that those make in the answer's errors.
    """
    data, store = factors.binding.data, factors.store
    used = names_in(x for group in store.definitions.values() for s in group for x in s.expressions)
    sizes = names_in(x for s in factors.statements for x in (*s.domain.parts, *s.axes.parts))
    constants = [
        x for x in data if x in used | set(named) and x not in {*store.definitions, *sizes}
    ]
    if not any(data[name].size == 1 for name in constants if name in named):
        return None  # It is all in numbers, and so claims nothing about other data.
    scalars = [float(x.item()) for name, x in data.items() if x.size == 1 and name in used]
    for name in constants:
        value, *others = np.unique(data[name][~np.isnan(data[name])]).tolist() or [np.nan]
        if others or not (value in (0, 1) or scalars.count(value) > (data[name].size == 1)):
            continue
        if (nudged := _nudged(name, data, rebound)) is None:
            continue
        if (effect := effect_of(nudged)).any():
            free = [x.effect for x in numbers() if name not in named or x.value == value]
            if not _is_spanned(effect, free):
                return name, value
    return None


def _nudged(name: str, data: Values, rebound: Callable[[Values], Store]) -> Store | None:
    """Bind the model with one constant moved a little, or return None if it must be whole."""
    for step in (NUDGE, -NUDGE):
        with contextlib.suppress(GibbousError):
            return rebound({**data, name: data[name] + step * np.fmax(abs(data[name]), 1)})
    return None


def _is_spanned(effect: Floats, others: Sequence[Floats]) -> bool:
    """Tell whether a vector is nearly a linear combination of others, by least squares."""
    if not others:
        return False
    columns = np.column_stack(others)
    left = effect - columns @ np.linalg.lstsq(columns, effect, rcond=1e-6)[0]
    return bool(np.linalg.norm(left) <= _UNEXPLAINED * np.linalg.norm(effect))
