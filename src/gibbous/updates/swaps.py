"""Letting the ordered components of a mixture pass each other.

With free means, a wide component on the wrong side of a narrow one drifts across it. An ordering
presses the two together for ever. Swapping everything else about them, but not the ordered values,
is that same crossing. It is a symmetric Metropolis proposal, since it is its own inverse.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Counter
from gibbous.algebra.intervals import Interval
from gibbous.distributions.declaration import Space
from gibbous.errors import listing
from gibbous.lanes.values import Operand
from gibbous.model.mixtures import Components, components_of
from gibbous.updates.metropolis import MetropolisMove
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined, Sweep, Update


class Swaps(MetropolisMove):
    """Proposes to swap one pair of neighbouring components. The pairs take turns."""

    method = "swap of neighbours"

    def __init__(self, components: Components, unknowns: Sequence[Unknown]) -> None:
        super().__init__(unknowns)
        self._components = components
        self._turn = self.fields.tuning("turn")  # How many swaps have been tried.
        self.reason = f"now and then, so that the order of {listing(components.ordered)} is no trap"

    def propose(self, sweep: Sweep) -> Operand:
        root, code, labels = sweep.root, sweep.root.code, self._components.labels
        turn = code.field(self._turn)
        pair = turn.first_lane().to_integer() % code.number(self._components.count - 1)
        turn[0] += 1.0
        for name, positions in self.positions.items():
            array, size = root.state.array(code, name), code.number(len(positions))
            with code.loop(size) as k:
                if name in labels:
                    cell, first = array + code.table(positions)[k], (pair + labels[name]).to_real()
                    is_moved = cell[0].equals(first) | cell[0].equals(first + 1.0)
                    cell[0] = is_moved.select(2.0 * first + 1.0 - cell[0], cell[0])
                else:
                    other = code.table(self._partners(name))[pair * size + k]
                    is_moved, a, b = k < other, array[k], array[other]
                    array[k], array[other] = is_moved.select(b, a), is_moved.select(a, b)
        return 0.0

    def _partners(self, name: str) -> NDArray[np.int64]:
        """Tabulate, by pair of components and element, the element that it changes places with."""
        count, shape = self._components.count, self.unknown.model.store.shape(name)
        orders = np.array([np.r_[:k, k + 1, k, k + 2 : count] for k in range(count - 1)])
        places = np.arange(np.prod(shape)).reshape(1, *shape).repeat(count - 1, axis=0)
        return self._components.renumbered(name, places, orders)


def swaps(unknowns: Sequence[Unknown], _: Sequence[Update]) -> Iterator[Update | Declined]:
    """Make a swap for each ordered mixture whose components have some other parameter."""
    model = unknowns[0].model
    limit = model.heuristics.max_swapped_components
    for components in components_of(model):
        if components.ordered and components.count > limit:
            ordered = (x for x in unknowns if x.name in (*components.ordered, *components.labels))
            yield Declined(f"the mixture has more than {limit} components", ordered)
        elif components.ordered and (moved := swapped_with(components, unknowns)):
            yield Swaps(components, moved)


def swapped_with(
    components: Components, unknowns: Sequence[Unknown], also: Collection[str] = ()
) -> list[Unknown]:
    """Return what a swap moves, and the arrays in `also`. It is empty if only labels would move."""
    labels = [x for x in unknowns if x.name in components.labels]
    others = [
        x for x in unknowns if x not in labels and (x.name in also or _is_permutable(x, components))
    ]
    if not others or components.count > others[0].model.heuristics.max_swapped_components:
        return []
    return [*others, *labels] if all(_takes_every_value(x, components) for x in labels) else []


def _takes_every_value(label: Unknown, components: Components) -> bool:
    first = components.labels[label.name]
    values = label.model.facts.support(label.target.law)
    is_number = not label.target.axes.loops
    return is_number and values == Interval(first, first + components.count - 1, True)


def _is_permutable(unknown: Unknown, components: Components) -> bool:
    """Test whether it is a whole array, of nodes that a swap leaves in their space."""
    name, target = unknown.name, unknown.target
    if name not in components.axes or name in (*components.ordered, *components.shares):
        return False
    indices = target.element.indices
    cuts_nodes = any(indices[k].counters & target.axes.counters for k in components.axes[name])
    return (
        len(unknown.positions) == len(unknown.model.store.values(name))
        and all(isinstance(x, Counter) for x in indices)
        and (not cuts_nodes or target.space in (Space.VECTOR, Space.SIMPLEX))
    )
