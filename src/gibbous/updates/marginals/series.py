"""Summing out counts with no useful upper bound, such as a latent abundance.

Each term of the sum is the last times a ratio of polynomials. So the factors are computed with the
count at its least value, and the series of ratios is added up until the rest is lost in rounding.
If the mode is far above that, the series skips to a *start* below which all is lost too.
A `LongSeries` takes over where that would still leave thousands of terms.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gibbous.algebra.expressions import (
    INFINITY,
    ONE,
    ZERO,
    Call,
    Expr,
    add,
    exp,
    multiply,
    operands,
    split_number,
)
from gibbous.algebra.sums import spread, tidy
from gibbous.derive.collect import Collector
from gibbous.distributions.declaration import Space
from gibbous.lanes import elementary, random
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Value, Variable, maximum
from gibbous.lower.frame import Frame
from gibbous.lower.limits import NEAR
from gibbous.lower.state import count_work
from gibbous.lower.tape import Tape
from gibbous.updates.marginals.long_series import LongSeries
from gibbous.updates.marginals.marginal import Evaluation, Marginal
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined

_MAX_TERMS = 100_000  # A series that needs more counts as a failed evaluation, and is rejected.
_MANY_TERMS = _MAX_TERMS / 8  # From here, a chain counts as near that limit.
_ROUNDING = 50.0  # For each unit of a large count n, in terms such as n log n.
_NEGLIGIBLE, _RESCALE = 1e-17, 1e-200
_FAR = 256.0  # Above the least value. A mode that is nearer is not worth looking for.
_MAX_DOUBLINGS = 40
_SHORT, _TERM_WORK = 100, 12.0  # The meter stands for a series of up to so many terms.


class _Sum(NamedTuple):
    """Relative to the first term, and times `_RESCALE` to the power `rescalings`."""

    total: Value
    moment: Value  # Of the excess over the start.
    rescalings: Value
    terms: Value  # How many there were.

    @property
    def log_total(self) -> Value:
        return elementary.log(self.total) - self.rescalings * math.log(_RESCALE)


class CountSeries(Marginal):
    how = "summed out by its series"
    is_latent_data = True
    follows_a_ridge = True  # A larger count, less often detected, may fit as well.

    def __init__(self, unknown: Unknown) -> None:
        target, facts = unknown.target, unknown.model.facts
        if target.space is not Space.INTEGER:
            raise Declined
        if (conditional := unknown.conditional).nonsymbolic or conditional.support.restrictions:
            raise Declined
        super().__init__(unknown.model, [unknown], unknown.factors)
        self._unknown, self.replaced = unknown, ()
        self.limit = f"{unknown} is too large to be summed out"
        self._lower, self._upper = conditional.support.bounds
        value, sides, rest = target.value(), (list[Expr](), list[Expr]()), []
        self._gammas: Expr = ZERO  # The terms of the log density that are not linear.
        for term in conditional.terms:
            steps = [
                (part, _step(part, value))
                for part in operands("add", conditional.varying_part(term))
            ]
            for side, k in zip(sides, range(2), strict=True):
                body = multiply(*(step[k] for _, step in steps if step))
                side.append(tidy("multiply", term.domain, body, target.scope, facts.decide))
            self._gammas += conditional.summed(term, add(*(part for part, step in steps if step)))
            others = add(*(part for part, step in steps if not step))
            rest.append(tidy("add", term.domain, others, target.scope, facts.decide))
        kernel = Collector(target, facts).kernel(add(*rest), target.scope)
        if (
            kernel.keys() != {value}
            or self._lower.unknowns
            or self._upper.unknowns
            or self._lower == -INFINITY
        ):
            raise Declined
        self._slope, self._above, self._below = kernel[value], *(multiply(*side) for side in sides)
        if any(unknown.name in term.log_density.unknowns for term in conditional.terms):
            raise Declined  # Its elements depend on each other.

    def _saved(self, frame: Frame) -> Memory:
        saved = self.fields.scratch("saved_counts", self._unknown.table.size)
        return frame.code.field(saved) + frame.row.number

    def prepare(self, root: Frame) -> None:
        for frame in self._unknown.each(root.inner(), ()):
            self._saved(frame)[0] = frame.real(self._unknown.target.element)
            frame.write(self._unknown.target.element, frame.real(self._lower))

    def restore(self, root: Frame) -> None:
        for frame in self._unknown.each(root.inner(), ()):
            frame.write(self._unknown.target.element, self._saved(frame)[0])

    def _at(self, frame: Frame, count: Value) -> Frame:
        return frame.given(self._unknown.target.value(), count)

    def _ratio(self, frame: Frame, count: Value) -> Value:
        """Of the next term to this one."""
        growth, inner = frame.real(exp(self._slope)), self._at(frame, count)
        above, below = inner.reals(self._above, self._below)
        return inner.test(self._unknown.target.value() < self._upper).select(
            growth * (above / below), 0.0
        )

    def _hoist(self, frame: Frame) -> None:
        frame.real(exp(self._slope))
        frame.hoist([self._above, self._below], frozenset(), [self._unknown.target.name])

    def _long(self, frame: Frame) -> LongSeries:
        """Its terms are relative to the first, but for the `_gammas` of that."""
        self._hoist(frame)
        lower, upper, slope = frame.reals(self._lower, self._upper, self._slope)
        return LongSeries(
            frame.code,
            (lower, upper),
            lambda count: self._ratio(frame.inner(), count),
            lambda count: slope * (count - lower) + self._at(frame, count).real(self._gammas),
        )

    def _start(self, frame: Frame, lanes: Value) -> Value:
        """A far mode is found by bisection, and the terms are followed down from there."""
        code, lower = frame.code, frame.real(self._lower).varying()
        self._hoist(frame)
        start, is_far = Variable(lower), lanes & (self._ratio(frame, lower + _FAR) > 1.0)
        with code.when(is_far.any(), likely=False), code.meter.repeated(0):
            step, waiting = Variable(code.real(_FAR)), Variable(is_far)
            with code.while_any(waiting, _MAX_DOUBLINGS):
                step.set(2.0 * step.value, where=waiting.value)
                waiting.set(waiting.value & (self._ratio(frame, lower + step.value) > 1.0))
            waiting.set(is_far)
            with code.while_any(waiting, 2 * _MAX_DOUBLINGS):
                step.set(0.5 * step.value)
                rises = self._ratio(frame, further := start.value + step.value) > 1.0
                start.set(further, where=waiting.value & rises)
                waiting.set(waiting.value & (step.value > 1.0))
            term = Variable(code.real(1))
            waiting.set(is_far)
            with code.while_any(waiting, _MAX_TERMS):
                count_work(code, waiting.value.select(_TERM_WORK, 0.0))
                start.set(start.value - 1.0, where=waiting.value)
                term.set(term.value / self._ratio(frame, start.value), where=waiting.value)
                waiting.set(waiting.value & (term.value > _NEGLIGIBLE) & (start.value > lower))
            start.set(math.nan, where=waiting.value)
        return start.value

    def _sum(self, frame: Frame, lanes: Value, start: Value) -> _Sum:
        code = frame.code
        self._hoist(frame)
        term, total, moment, rescalings, terms = (Variable(code.real(x)) for x in (1, 1, 0, 0, 0))
        waiting = Variable(lanes)
        with code.while_any(waiting, _MAX_TERMS, typical=8) as k:
            ratio = self._ratio(frame, start + k.to_real())
            term.set(waiting.value.select(term.value * ratio, 0.0))
            total.add(term.value)
            moment.add(term.value * (k + 1))
            terms.add(waiting.value.to_real())
            is_large = total.value > 1 / _RESCALE
            with code.when(is_large.any(), likely=False):
                for variable in (term, total, moment):
                    variable.set(variable.value * _RESCALE, where=is_large)
                rescalings.add(is_large.to_real())
            goes_on = term.value > _NEGLIGIBLE * total.value * (1 - ratio)
            waiting.set(waiting.value & goes_on & (term.value > 0.0) & total.value.is_finite())
        count_work(code, _TERM_WORK * maximum(terms.value - _SHORT, 0.0))
        whole = waiting.value.select(math.nan, total.value)
        return _Sum(whole, moment.value, rescalings.value, terms.value)

    def log_total(self, frame: Frame) -> Value:
        """Of the series in one row, relative to its first term."""
        return self._summed(Tape(frame, {}), frame.code.mask(True))[0]

    def _summed(self, row: Tape, lanes: Value) -> tuple[Value, Value]:
        """The log of one row's series over its first term, and its rounding.

        It pushes the gradient of that logarithm.
        """
        frame = row.frame
        long = self._long(frame)
        start = self._start(frame, is_short := lanes & ~long.lanes)
        found, lower = self._sum(frame, is_short, start), frame.real(self._lower)
        log_total = Variable(found.log_total + self._skipped(row, start))
        excess = Variable(start - lower + found.moment / found.total)
        if row.is_active(self._above) or row.is_active(self._below):
            self._push_ratios(row, start, found, is_short & found.total.is_finite())
        with long.where_any():
            first = row.beside(self._at(frame, lower))
            log_total.set(long.log_total - first.frame.real(self._gammas), where=long.lanes)
            first.push(self._gammas, long.lanes.select(-1.0, 0.0))
            first.flush()
            with long.nodes() as (count, chance):
                excess.add(chance * (count := long.lanes.select(count, lower)) - chance * lower)
                inner = row.beside(self._at(frame, count))
                inner.push(self._gammas, chance)
                inner.flush()
        row.push(self._slope, excess.value)
        rounding = _ROUNDING * long.lanes.select(long.peak, start)
        return log_total.value, maximum(rounding, (found.terms > _MANY_TERMS).select(NEAR, 0.0))

    def _skipped(self, row: Tape, start: Value) -> Value:
        """The logarithm of the term at the start over the first. It pushes that of `_gammas`."""
        code, lower = row.frame.code, row.frame.real(self._lower)
        rise, is_far = Variable(code.real(0)), start > lower
        with code.when(is_far.any(), likely=False), code.meter.repeated(0):
            rise.add(row.frame.inner().real(self._slope) * (start - lower))
            for count, sign in ((start, 1.0), (lower, -1.0)):
                inner = row.beside(self._at(row.frame, count))
                rise.add(sign * inner.frame.real(self._gammas))
                inner.push(self._gammas, is_far.select(sign, 0.0))
                inner.flush()
        return is_far.select(rise.value, 0.0)

    @contextmanager
    def _tail(
        self, frame: Frame, start: Value, found: _Sum, waiting: Variable
    ) -> Iterator[tuple[Value, Value]]:
        """Loop over the count, with the chance that it is passed. The block clears `waiting`."""
        code = frame.code
        # In logarithms, since the first probability may be far below the smallest double.
        log_chance, left = Variable(-found.log_total), Variable(code.real(1))
        with code.while_any(waiting, _MAX_TERMS, typical=8) as k:
            left.add(-elementary.exp(log_chance.value))
            log_chance.add(
                elementary.log(ratio := self._ratio(frame, count := start + k.to_real()))
            )
            is_over = (ratio < 1.0) & ~(log_chance.value > math.log(_NEGLIGIBLE))
            yield count, is_over.select(0.0, left.value)

    def _push_ratios(self, row: Tape, start: Value, found: _Sum, lanes: Value) -> None:
        """Each ratio is a factor of all the terms after it."""
        waiting = Variable(lanes)
        with self._tail(row.frame, start, found, waiting) as (count, chance):
            waiting.set(waiting.value & (chance > 1e-9))
            inner = row.beside(self._at(row.frame, count))
            for side, sign in ((self._above, 1.0), (self._below, -1.0)):
                inner.push(side, waiting.value.select(sign * chance / inner.frame.real(side), 0.0))
            inner.flush()

    def log_density(self, tape: Tape) -> Evaluation:
        whole, worst = (Variable(tape.frame.code.real(0)) for _ in range(2))
        for row in tape.each(self._unknown.target.domain, [self._slope]):
            log_total, rounding = self._summed(row, whole.value.is_finite())
            whole.add(log_total)
            worst.set(maximum(worst.value, rounding))
        return Evaluation(whole.value, worst.value)

    def redraw(self, root: Frame, stream: Stream) -> None:
        """Where the sum fails, the block has not moved the chain, so its count is still fresh."""
        element = self._unknown.target.element
        for frame in self._unknown.each(root.inner(), [self._slope]):
            long = self._long(frame)
            drawn = Variable(start := self._start(frame, is_short := stream.active & ~long.lanes))
            found, u = self._sum(frame, is_short, start), random.uniform(stream)
            waiting = Variable(is_short & found.total.is_finite())
            with self._tail(frame, start, found, waiting) as (count, chance):
                waiting.set(waiting.value & (chance > u))
                drawn.set(count + 1.0, where=waiting.value)
            with long.where_any():
                drawn.set(long.draw(stream), where=long.lanes)
            frame.write(element, found.total.is_finite().select(drawn.value, frame.real(element)))


def _step(term: Expr, value: Expr) -> tuple[Expr, Expr] | None:
    """For a term n log Γ(s ± v): what its exponential is multiplied and divided by as v rises."""
    weight, rest = split_number(term)
    if not (isinstance(rest, Call) and rest.function == "lgamma" and weight.is_integer()):
        return None
    (argument,) = rest.arguments
    for sign in (1, -1):
        if value.unknowns.isdisjoint(spread(argument - sign * value).unknowns):
            factor = (argument if sign > 0 else argument - 1) ** abs(weight)
            return (factor, ONE) if sign * weight > 0 else (ONE, factor)
    return None
