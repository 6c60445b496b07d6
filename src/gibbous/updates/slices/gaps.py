"""Means that are running sums of gaps, moved one at a time.

A gap alone moves every later mean, which the data allow far less than they allow one mean to move.
So each gap is sliced together with the next, which gives up what the first gains.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gibbous.algebra.expressions import Reduce, Ref, operands
from gibbous.algebra.rewrite import at
from gibbous.lanes.values import Value, maximum, minimum
from gibbous.lower.blanket import Blanket
from gibbous.model.statements import Deterministic
from gibbous.updates.slices.step import TUNING_SIZE, slice_step
from gibbous.updates.slices.through import SliceOnSums, Sums
from gibbous.updates.unknown import Unknown, positions_by_array
from gibbous.updates.update import Declined, Sweep, Update


class Gaps(Update):
    """The steps span all directions in whatever order the gaps come, which only affects mixing."""

    method = "slice sampling"
    is_sliced = True

    def __init__(self, unknowns: Sequence[Unknown], total: str) -> None:
        super().__init__(*unknowns)
        model, changed = self.unknown.model, set().union(*(x.changed for x in unknowns))
        self._blanket = Blanket.of_all(model, positions_by_array(unknowns).items())
        self.sums = Sums(self._blanket.rows, changed, model, math.inf)
        self._cells = [(x, int(k)) for x in unknowns for k in x.positions]
        self.reason = f"each moves against the next, so that one element of {total} moves at a time"

    def emit(self, sweep: Sweep) -> None:
        root, code, count = sweep.root, sweep.root.code, len(self._cells)
        cells = [root.state.array(code, x.name) + code.number(k) for x, k in self._cells]
        supports = [x.model.facts.support(x.subject.law) for x, _ in self._cells]
        lowest = code.table(np.array([*(x.lowest for x in supports), -math.inf]))
        highest = code.table(np.array([*(x.highest for x in supports), math.inf]))
        values, tuning = code.workspace(count + 1), code.workspace(TUNING_SIZE * count)
        for k, cell in enumerate(cells):
            values[k] = cell[0]
        values[count] = 0.0  # A spare, for the last gap to move against.
        sums = self.sums.emit(root)
        with code.loop(count) as j:
            start, following = values[j], values[j + 1]
            both = start + following

            def log_density(t: Value) -> Value:
                values[j], values[j + 1] = t, (other := t.equals(start).select(following, both - t))
                for k, cell in enumerate(cells):
                    cell[0] = values[k]
                self._blanket.refresh(root)
                is_inside = (t >= lowest[j]) & (t <= highest[j])
                is_inside &= (other >= lowest[j + 1]) & (other <= highest[j + 1])
                return is_inside.select(self.sums.log_density(sums, root), -math.inf)

            bounds = (
                maximum(both - highest[j + 1], lowest[j]),
                minimum(both - lowest[j + 1], highest[j]),
            )
            own = tuning + TUNING_SIZE * j
            slice_step(sweep.stream, own, sweep.adaptation, start, log_density, bounds)


def gaps(unknowns: Sequence[Unknown], singles: Sequence[Update]) -> Iterator[Update | Declined]:
    """Make one update of the terms of each running sum that is stored."""
    model = unknowns[0].model
    limit = model.heuristics.max_gaps
    for total in sorted(model.stored):
        terms = [x.unknown for x in singles if _is_term(x, total)]
        if (count := sum(len(x.positions) for x in terms)) > limit:
            yield Declined(f"there are more than {limit} of them", terms)
        elif count > 1 and (update := Gaps(sorted(terms, key=_place), total)).sums.collected:
            singles = [x for x in singles if x.unknown not in terms]
            yield update


def _is_term(update: Update, total: str) -> bool:
    unknown = update.unknown
    if not isinstance(update, SliceOnSums) or unknown.subject.space.is_discrete:
        return False
    values = (
        at(x.value, *x.axes.indices)
        for x in unknown.model.statements
        if x.name == total and isinstance(x, Deterministic)
    )
    terms = (y.body if isinstance(y, Reduce) else y for x in values for y in operands("add", x))
    return total in unknown.changed and all(isinstance(x, Ref) for x in terms)


def _place(unknown: Unknown) -> tuple[bool, int]:
    """A key that puts the first term of the sum first: the one with no bound, or no loop."""
    return unknown.model.facts.support(unknown.subject.law).lowest > -math.inf, unknown.table.size
