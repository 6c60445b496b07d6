"""Letting the ordered components of a mixture pass each other.

With free means, a wide component on the wrong side of a narrow one drifts across it. An ordering
presses the two together for ever. Swapping everything else about them, but not the ordered values,
is that same crossing. It is its own inverse, so the ratio of joint densities accepts it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from gibbous.algebra.expressions import Counter
from gibbous.algebra.intervals import Interval
from gibbous.distributions.declaration import Space
from gibbous.errors import listing
from gibbous.lanes import random
from gibbous.lanes.values import Value
from gibbous.lower.blanket import Blanket
from gibbous.lower.frame import Frame
from gibbous.model.mixtures.components import Components, components_of
from gibbous.updates.unknown import Unknown, positions_by_array
from gibbous.updates.update import Sweep, Update

_MOST_COMPONENTS = 12  # With more, each pair's turn would come too seldom to matter.


class Swaps(Update):
    """Each run tries one pair of neighbours, in turn."""

    method = "swap of neighbours"

    def __init__(self, components: Components, unknowns: Sequence[Unknown]) -> None:
        super().__init__(*unknowns)
        model, self._components = self.unknown.model, components
        self._turn = self.fields.tuning("turn")  # The count of tries, which picks the next pair.
        self._positions = positions_by_array(unknowns)
        self._blanket = Blanket.of_all(model, self._positions.items())
        self.reason = f"now and then, so that the order of {listing(components.ordered)} is no trap"

    def _partners(self, name: str) -> np.typing.NDArray[np.int64]:
        """By pair of components and element: the element that it changes places with."""
        count, shape = self._components.count, self.unknown.model.store.shape(name)
        orders = np.array([np.r_[:k, k + 1, k, k + 2 : count] for k in range(count - 1)])
        places = np.arange(np.prod(shape)).reshape(1, *shape).repeat(count - 1, axis=0)
        return self._components.renumbered(name, places, orders)

    def _swap(self, root: Frame, pair: Value, lanes: Value) -> None:
        code = root.code
        for name, positions in self._positions.items():
            array, size = root.state.array(code, name), code.number(len(positions))
            with code.loop(size) as k:
                if name in self._components.labels:
                    cell = array + code.table(positions)[k]
                    first = (pair + self._components.labels[name]).to_real()
                    is_moved = lanes & (cell[0].equals(first) | cell[0].equals(first + 1.0))
                    cell[0] = is_moved.select(2.0 * first + 1.0 - cell[0], cell[0])
                else:
                    other = code.table(self._partners(name))[pair * size + k]
                    is_moved, a, b = lanes & (k < other), array[k], array[other]
                    array[k], array[other] = is_moved.select(b, a), is_moved.select(a, b)
        self._blanket.refresh(root)

    def emit(self, sweep: Sweep) -> None:
        root, code = sweep.root, sweep.root.code
        turn = code.field(self._turn)
        pair = turn.first_lane().to_integer() % code.number(self._components.count - 1)
        turn[0] += 1.0
        before = self._blanket.log_density(root)
        self._swap(root, pair, code.mask(True))
        gain = self._blanket.log_density(root) - before
        self._swap(root, pair, ~(gain > -random.exponential(sweep.stream)))


def swaps(unknowns: Sequence[Unknown]) -> Iterator[Update]:
    """For each ordered mixture whose components have something else of their own."""
    for components in components_of(unknowns[0].model) if unknowns else ():
        if components.ordered and (moved := swapped_with(components, unknowns)):
            yield Swaps(components, moved)


def swapped_with(
    components: Components, unknowns: Sequence[Unknown], also: Collection[str] = ()
) -> list[Unknown]:
    """What a swap moves, with some further arrays. Nothing, if only labels would change."""
    labels = [x for x in unknowns if x.name in components.labels]
    others = [
        x for x in unknowns if x not in labels and (x.name in also or _is_permutable(x, components))
    ]
    is_closed = all(_takes_every_value(x, components) for x in labels)
    is_possible = others and is_closed and components.count <= _MOST_COMPONENTS
    return [*others, *labels] if is_possible else []


def _takes_every_value(label: Unknown, components: Components) -> bool:
    first = components.labels[label.name]
    values = label.model.facts.support(label.subject.law)
    is_number = not label.subject.axes.loops
    return is_number and values == Interval(first, first + components.count - 1, True)


def _is_permutable(unknown: Unknown, components: Components) -> bool:
    """Whether it is a whole array, of nodes that a swap leaves in their space."""
    name, subject = unknown.name, unknown.subject
    if name not in components.axes or name in (*components.ordered, *components.shares):
        return False
    indices = subject.element.indices
    cuts_nodes = any(indices[k].counters & subject.axes.counters for k in components.axes[name])
    return (
        len(unknown.positions) == len(unknown.model.store.values(name))
        and all(isinstance(x, Counter) for x in indices)
        and (not cuts_nodes or subject.space in (Space.VECTOR, Space.SIMPLEX))
    )
