"""Slice sampling of ordered means that are written as running sums of gaps.

A gap alone moves every later mean, which the data allow far less than they allow one mean to move.
So each gap is sliced together with the next, which gives up what the first gains.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gibbous.algebra.expressions import Reduce, Ref, operands
from gibbous.algebra.rewrite import at
from gibbous.lanes.values import Value
from gibbous.lower.blanket import Blanket
from gibbous.model.statements import Deterministic
from gibbous.updates.slices.step import PairMember, SliceTuning, slice_pair
from gibbous.updates.slices.sums import SliceOnSums, Sums
from gibbous.updates.unknown import Unknown, element_count, positions_by_array
from gibbous.updates.update import Declined, Sweep, Update


class Gaps(Update):
    """Slices each gap against the next. Its state is the `SliceTuning` of each pair.

    The steps span all directions in whatever order the gaps come, which only affects mixing.
    """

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
        supports = [x.model.facts.support(x.target.law) for x, _ in self._cells]
        # The gaps are copied side by side, with a spare for the last to move against.
        lower = code.table(np.array([*(x.lower for x in supports), -math.inf]))
        upper = code.table(np.array([*(x.upper for x in supports), math.inf]))
        values = code.scratch(count + 1)
        for k, cell in enumerate(cells):
            values[k] = cell[0]
        values[count] = 0.0
        log_density_of_sums = self.sums.prepare(root)

        def log_density() -> Value:
            for k, cell in enumerate(cells):
                cell[0] = values[k]
            self._blanket.refresh(root)
            return log_density_of_sums(root)

        with code.loop(count) as j:
            gap, following = (PairMember(values + k, lower[k], upper[k]) for k in (j, j + 1))
            tuning = SliceTuning.declare(code, self.fields, count, j)
            slice_pair(sweep.stream, tuning, sweep.adaptation, (gap, following), log_density)


def gaps(unknowns: Sequence[Unknown], singles: Sequence[Update]) -> Iterator[Update | Declined]:
    """Make one update of the terms of each running sum that is stored."""
    model = unknowns[0].model
    limit = model.heuristics.max_gaps
    for total in sorted(model.stored):
        terms = [x.unknown for x in singles if _is_term(x, total)]
        if (count := element_count(terms)) > limit:
            yield Declined(f"there are more than {limit} of them", terms)
        elif count > 1 and (update := Gaps(sorted(terms, key=_place), total)).sums.collected:
            singles = [x for x in singles if x.unknown not in terms]
            yield update


def _is_term(update: Update, total: str) -> bool:
    """Test whether an update slices a real term of a stored array that only adds up nodes."""
    unknown = update.unknown
    if not isinstance(update, SliceOnSums) or unknown.target.space.is_discrete:
        return False
    values = (
        at(x.value, *x.axes.indices)
        for x in unknown.model.statements
        if x.name == total and isinstance(x, Deterministic)
    )
    terms = (y.body if isinstance(y, Reduce) else y for x in values for y in operands("add", x))
    return total in unknown.changed and all(isinstance(x, Ref) for x in terms)


def _place(unknown: Unknown) -> tuple[bool, int]:
    """Return a key that puts the first term of the sum first: the one with no bound, or no loop."""
    return unknown.model.facts.support(unknown.target.law).lower > -math.inf, unknown.table.size
