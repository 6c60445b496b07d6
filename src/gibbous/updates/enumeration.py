"""An exact draw of an unknown with few values, from the weight of each."""

from __future__ import annotations

import math

from gibbous.algebra.expressions import ONE, ZERO, Domain, Expr, Loop, Number, Reduce
from gibbous.algebra.rewrite import fresh_counter, substitute, walk
from gibbous.distributions.declaration import Space
from gibbous.distributions.discrete import categorical_draw
from gibbous.lanes import random
from gibbous.lanes.elementary import exp
from gibbous.lanes.values import Value, Variable, maximum
from gibbous.lower.frame import Frame
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined, Sweep, Update

_MOST_COUNTS = 24  # Past this, slice sampling a count takes fewer evaluations.


class Enumeration(Update):
    method = "enumeration"

    def __init__(self, unknown: Unknown) -> None:
        super().__init__(unknown)
        subject = unknown.subject
        if subject.space not in (Space.CATEGORY, Space.INTEGER):
            raise Declined
        values = unknown.model.facts.support(subject.law)
        first, last = (
            Number(end) if bound.unknowns else bound
            for bound, end in zip(subject.law.bounds, (values.lowest, values.highest), strict=True)
        )
        count = unknown.table.evaluate(last - first + 1).max()
        if count > (_MOST_COUNTS if subject.space is Space.INTEGER else 1e7):
            raise Declined
        self.reason = f"it has {'at most ' * bool((last - first).counters)}{count:.0f} values"
        self._log_density = unknown.conditional.log_density
        self._is_binary = (first, last) == (ZERO, ONE) and not unknown.conditional.opaque
        taken = subject.domain.counters.union(*(x.counters for x in walk(self._log_density)))
        self._values = Loop(fresh_counter(taken, "#value"), first, last)

    def _at(self, value: Expr) -> Expr:
        return substitute(self._log_density, {self.unknown.subject.value(): value})

    def emit(self, sweep: Sweep) -> None:
        domain = Domain((self._values,))
        weights = [
            self._at(x) for x in ((ZERO, ONE) if self._is_binary else [self._values.counter])
        ]
        uses = weights if self._is_binary else [Reduce(domain, weights[0])]
        for frame in self.unknown.each(sweep.root, uses):
            value = (self._binary if self._is_binary else self._any)(frame, sweep, weights)
            cause = "no value of {} is possible, given the others"
            cure = "Look for a density that overflows, or a parameter that leaves its range."
            frame.state.fail_if(value.is_nan(), frame.row, self.unknown.subject, cause, cure)
            self.unknown.assign(frame, value)

    def _binary(self, frame: Frame, sweep: Sweep, weights: list[Expr]) -> Value:
        zero, one = map(_or_impossible, frame.reals(*weights))
        odds_against, u = exp(zero - one), random.uniform(sweep.stream)
        return odds_against.is_nan().select(math.nan, (u * (1 + odds_against) < 1.0).to_real())

    def _any(self, frame: Frame, sweep: Sweep, weights: list[Expr]) -> Value:
        code, loop, unknown = frame.code, self._values, self.unknown
        block = frame.blank(Domain((Loop(loop.counter, ONE, loop.last - loop.first + 1),)))
        largest = Variable(code.real(-math.inf))
        for inner, position in frame.entries(Domain((loop,)), weights):
            weight = inner.real(weights[0])
            if unknown.conditional.opaque:
                weight += unknown.opaque_log_density(frame.inner(), inner.real(loop.counter))
            block.memory[position] = weight = _or_impossible(weight)
            largest.set(maximum(largest.value, weight))
        with code.loop(block.length) as k:
            block.memory[k] = exp(block.memory[k] - largest.value)
        return categorical_draw(sweep.stream, block) + frame.real(loop.first - 1)


def _or_impossible(log_weight: Value) -> Value:
    return (log_weight.varying() < math.inf).select(log_weight, -math.inf)
