"""The Gibbs step for an unknown with few values: a categorical draw, from the weight of each.

    P(x = k | the rest) ∝ exp(log conditional at k)

A few fixed values each get code of their own, in which the algebra can cancel terms. Otherwise the
code loops over the values. The update has no state.
"""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gibbous.algebra.expressions import (
    INFINITY,
    ONE,
    ZERO,
    Binder,
    Domain,
    Expr,
    Loop,
    Number,
    Reduce,
    Ref,
    is_test,
    operands,
)
from gibbous.algebra.rewrite import fresh_counter, substitute, walk
from gibbous.algebra.sums import spread
from gibbous.distributions.declaration import Space
from gibbous.lanes.choices import Chooser, exponentiate, or_impossible, pick
from gibbous.lanes.values import Value
from gibbous.lower.frame import Frame
from gibbous.lower.invariants import is_costly_call
from gibbous.lower.rows import LoopSchedule
from gibbous.model.duplicates import reordered
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined, Sweep, Update


class Enumeration(Update):
    """Draws each element in turn. If it `is_staggered`, alternate elements go first."""

    method = "enumeration"
    is_staggered = False

    def __init__(self, unknown: Unknown) -> None:
        super().__init__(unknown)
        target = unknown.target
        if target.space not in (Space.CATEGORY, Space.INTEGER):
            raise Declined
        values = unknown.model.facts.support(target.law)
        first, last = (
            Number(end) if bound.unknowns else bound
            for bound, end in zip(target.law.bounds, (values.lower, values.upper), strict=True)
        )
        count = unknown.table.evaluate(last - first + 1).max()
        limit = unknown.model.heuristics.max_enumerated_categories
        if target.space is Space.INTEGER:
            limit = unknown.model.heuristics.max_enumerated_counts
        if count > limit:
            raise Declined("it has too many values to enumerate" if math.isfinite(count) else "")
        self._log_density = unknown.conditional.log_density
        taken = target.domain.counters.union(*(x.counters for x in walk(self._log_density)))
        self._values = Loop(fresh_counter(taken, "#value"), first, last)
        self._weights = self._unrolled_weights(int(count))
        count = len(self._weights) or count
        self.reason = f"it has {'at most ' * bool((last - first).counters)}{count:.0f} values"

    def _log_weight(self, value: Expr) -> Expr:
        weight = substitute(self._log_density, {self.unknown.target.value(): value})
        return self.unknown.model.stable(weight)

    def _unrolled_weights(self, count: int) -> dict[float, Expr]:
        """Return the log weight of each value that may be possible, or none if a loop is better."""
        unknown, loop, heuristics = self.unknown, self._values, self.unknown.model.heuristics
        is_fixed = not (
            loop.first.counters or loop.last.counters or unknown.conditional.nonsymbolic
        )
        if not is_fixed or count > heuristics.max_unrolled_values:
            return {}
        first = unknown.table.evaluate(loop.first).item()
        weights = {first + k: self._log_weight(Number(first + k)) for k in range(count)}
        weights = {k: x for k, x in weights.items() if -INFINITY not in operands("add", x)}
        is_small = sum(x.size for x in weights.values()) <= heuristics.max_unrolled_weights_size
        pays = len(weights) > 2 and is_small and unknown.table.size >= heuristics.min_hot_rows
        return weights if pays or len(weights) == 2 else {}

    def _is_finite(self, x: Expr) -> bool:
        """Test whether an expression only adds, multiplies and compares finite numbers."""
        model = self.unknown.model
        if isinstance(x, Number) or (isinstance(x, Ref) and x.is_known):
            values = model.facts.interval(x)
            return math.isfinite(values.upper - values.lower)
        if isinstance(x, Ref):
            return x.name not in model.stored
        is_plain = not isinstance(x, Binder) or (isinstance(x, Reduce) and x.function == "add")
        is_plain &= not is_costly_call(x)
        return is_test(x) or (is_plain and all(map(self._is_finite, x.children)))

    def emit(self, sweep: Sweep) -> None:
        everything = Reduce(Domain((self._values,)), self._log_weight(self._values.counter))
        parts = self.unknown.parts(sweep.root, [everything, self._log_density])
        with parts.drawing(sweep.stream) as (root, schedule, stream):
            self._emit_rows(replace(sweep, root=root, stream=stream), schedule)

    def _emit_rows(self, sweep: Sweep, schedule: LoopSchedule) -> None:
        if self._weights:
            weights = list(self._weights.values())
            are_finite = len(weights) == 2 and all(map(self._is_finite, weights))
            if are_finite:  # Then like terms may be subtracted by algebra.
                weights = [ZERO, spread(weights[1]) + spread(weights[0], -1)]
            chooser = Chooser(sweep.stream, list(self._weights), are_finite)
            for frame in self._each(sweep.root, weights, schedule):
                check = functools.partial(self._check, frame)
                value = chooser.draw(frame.reals(*weights), check)
                self.unknown.assign(frame, value)
            return
        weight = self._log_weight(self._values.counter)
        for frame in self._each(sweep.root, [Reduce(Domain((self._values,)), weight)], schedule):
            self._check(frame, value := self._draw_in_a_loop(frame, sweep, weight))
            self.unknown.assign(frame, value)

    def _each(self, root: Frame, uses: Sequence[Expr], schedule: LoopSchedule) -> Iterator[Frame]:
        unknown, order = self.unknown, None
        if self.is_staggered:
            rows = np.arange(unknown.table.size)
            runs = rows // unknown.model.heuristics.staggered_rows
            order = reordered(unknown.table, np.lexsort((rows % 2, runs)))
        return root.each(unknown.target.domain, uses, unknown.changed, order, schedule)

    def _check(self, frame: Frame, value: Value) -> None:
        cause = "no value of {} is possible, given the others"
        cure = "Look for a density that overflows, or a parameter that leaves its range."
        frame.state.fail_if(value.is_nan(), frame.row, self.unknown.target, cause, cure)

    def _draw_in_a_loop(self, frame: Frame, sweep: Sweep, log_weight: Expr) -> Value:
        loop, unknown = self._values, self.unknown
        block = frame.blank(Domain((Loop(loop.counter, ONE, loop.last - loop.first + 1),)))
        for inner, position in frame.entries(Domain((loop,)), [log_weight]):
            weight = inner.real(log_weight)
            if unknown.conditional.nonsymbolic:
                weight += unknown.nonsymbolic_log_density(frame.inner(), inner.real(loop.counter))
            block.memory[position] = or_impossible(weight)
        _, total = exponentiate(block.memory, block.length)
        drawn = pick(sweep.stream, block.length, block.memory.__getitem__, total)
        return (total > 0.0).select(drawn + frame.real(loop.first), math.nan)


def staggered(_: Sequence[Unknown], singles: Sequence[Update]) -> Iterator[Update]:
    """Take every other element and then the rest, for each unknown whose elements are linked.

    The next row is often a neighbour, whose draw cannot begin until this one's has ended. Rows
    further apart seldom are, so the processor overlaps them. Any fixed order is a valid sweep.
    """
    for update in singles:
        unknown = update.unknown
        is_long = unknown.table.size >= unknown.model.heuristics.staggered_rows
        # Stored nodes and non-symbolic factors find their rows by the row's number.
        if isinstance(update, Enumeration) and is_long and not unknown.feeds:
            conditional = unknown.conditional
            if not conditional.nonsymbolic and unknown.name in conditional.log_density.unknowns:
                variant = copy.copy(update)
                variant.is_staggered = True
                yield variant
