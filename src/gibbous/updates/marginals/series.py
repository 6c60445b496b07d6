"""Summing out counts with no useful upper bound, such as a latent abundance.

The terms f(n) of the sum are hypergeometric: each is the last times a ratio r(n) of polynomials. So

    Σ f(n) = f(n₀) (1 + r(n₀) + r(n₀) r(n₀ + 1) + ...),

where n₀ is the least value: Meehan, Michel and Rue, "Estimating animal abundance with N-mixture
models using the R-INLA package for R" (2020). The mover computes the factors at n₀, and this adds
up the series until the rest is lost in rounding. If the mode is far above n₀, the series skips to a
*start* below which all is lost too. A `LongSeries` takes over where that still leaves thousands of
terms. A redraw is by inversion, along the same terms. No state is kept.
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
from gibbous.updates.marginals.marginal import Evaluation, Marginal, UnitsOfRows
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined

_MAX_TERMS = 100_000  # A series that needs more counts as a failed evaluation, and is rejected.
_MANY_TERMS = _MAX_TERMS / 8  # From here, a chain counts as near that limit.
_ROUNDING = 50.0  # For each unit of a large count n, in terms such as n log n.
_NEGLIGIBLE = 1e-17  # A share of the sum.
_RESCALE = 1e-200  # A sum is multiplied by this before it can overflow.
_FAR = 256.0  # Above the least value. A mode that is nearer is not worth looking for.
_MAX_DOUBLINGS = 40  # In the search for a mode, which then passes 1e14.
_SHORT, _TERM_WORK = 100, 12.0  # The meter stands for a series of up to so many terms.


class _Sum(NamedTuple):
    """A series relative to its first term, times `_RESCALE` to the power `rescalings`."""

    total: Value
    moment: Value  # Of the excess over the start.
    rescalings: Value
    terms: Value  # How many there were.

    @property
    def log_total(self) -> Value:
        """The logarithm of the sum, without the rescaling."""
        return elementary.log(self.total) - self.rescalings * math.log(_RESCALE)


class CountSeries(Marginal):
    """The counts of one statement, which must be independent given the other unknowns."""

    how = "summed out by its series"
    is_latent_data = True
    follows_a_ridge = True  # A larger count, less often detected, may fit as well.

    def __init__(self, unknown: Unknown) -> None:
        target, facts = unknown.target, unknown.model.facts
        if target.space is not Space.INTEGER:
            raise Declined
        if (conditional := unknown.conditional).nonsymbolic or conditional.support.restrictions:
            raise Declined("it enters a stored node, a subscript or a sum that is observed")
        if any(unknown.name in term.log_density.unknowns for term in conditional.terms):
            raise Declined("its elements depend on each other, and not as a chain or a tree")
        super().__init__(unknown.model, [unknown], unknown.factors)
        self._unknown, self.replaced = unknown, ()
        self.limit = f"{unknown} is too large to be summed out"
        self._lower, self._upper = conditional.support.bounds
        if self._lower.unknowns or self._upper.unknowns or self._lower == -INFINITY:
            raise Declined("its range is not fixed by the data, or has no lower end")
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
        if kernel.keys() != {value}:
            raise Declined("its probabilities are not like those of Poisson or binomial counts")
        self._slope, self._above, self._below = kernel[value], *(multiply(*side) for side in sides)
        self._saved_counts = self.fields.scratch("saved_counts", unknown.table.size)

    def _saved(self, frame: Frame) -> Memory:
        return frame.code.field(self._saved_counts) + frame.row.number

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
        """Return r(n), the next term over the one at a count."""
        growth, inner = frame.real(exp(self._slope)), self._at(frame, count)
        above, below = inner.reals(self._above, self._below)
        return inner.test(self._unknown.target.value() < self._upper).select(
            growth * (above / below), 0.0
        )

    def _hoist(self, frame: Frame) -> None:
        frame.real(exp(self._slope))
        frame.hoist([self._above, self._below], frozenset(), [self._unknown.target.name])

    def _long(self, frame: Frame) -> LongSeries:
        """Return the long series, with terms relative to the first but for its `_gammas`."""
        self._hoist(frame)
        lower, upper, slope = frame.reals(self._lower, self._upper, self._slope)
        return LongSeries(
            frame.code,
            (lower, upper),
            lambda count: self._ratio(frame.inner(), count),
            lambda count: slope * (count - lower) + self._at(frame, count).real(self._gammas),
        )

    def _start(self, frame: Frame, lanes: Value) -> Value:
        """Find the first count whose term matters: bisect for a far mode, and walk down from it."""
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

    def add_by_unit(self, root: Frame, units: UnitsOfRows, sums: Memory) -> None:
        target = self._unknown.target
        of_rows = units[target.statement].reshape(self._unknown.table.shape)
        for frame in root.inner().each(target.domain):
            log_total, _ = self._summed(Tape(frame, {}), frame.code.mask(True))
            sums[frame.row.integer(of_rows)] += log_total

    def _summed(self, row: Tape, lanes: Value) -> tuple[Value, Value]:
        """Return the log of one row's series and its rounding, and push the gradient of that."""
        frame = row.frame
        long = self._long(frame)
        start = self._start(frame, is_short := lanes & ~long.lanes)
        series, lower = self._sum(frame, is_short, start), frame.real(self._lower)
        log_total = Variable(series.log_total + self._skipped(row, start))
        excess = Variable(start - lower + series.moment / series.total)
        if row.is_active(self._above) or row.is_active(self._below):
            self._push_ratios(row, start, series, is_short & series.total.is_finite())
        with long.where_any():
            first = row.beside(self._at(frame, lower))
            log_total.set(long.log_total - first.frame.real(self._gammas), where=long.lanes)
            first.push(self._gammas, long.lanes.select(-1.0, 0.0))
            first.flush()
            with long.nodes() as (count, probability):
                excess.add(
                    probability * (count := long.lanes.select(count, lower)) - probability * lower
                )
                inner = row.beside(self._at(frame, count))
                inner.push(self._gammas, probability)
                inner.flush()
        row.push(self._slope, excess.value)
        rounding = _ROUNDING * long.lanes.select(long.peak, start)
        return log_total.value, maximum(rounding, (series.terms > _MANY_TERMS).select(NEAR, 0.0))

    def _skipped(self, row: Tape, start: Value) -> Value:
        """Return log f(start) / f(n₀), and push the gradient of the `_gammas` in it."""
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
        self, frame: Frame, start: Value, series: _Sum, waiting: Variable
    ) -> Iterator[tuple[Value, Value]]:
        """Loop over the count, with the probability of a greater one, until not `waiting`."""
        code = frame.code
        # In logarithms, since the first probability may be far below the smallest double.
        log_probability, left = Variable(-series.log_total), Variable(code.real(1))
        with code.while_any(waiting, _MAX_TERMS, typical=8) as k:
            left.add(-elementary.exp(log_probability.value))
            log_probability.add(
                elementary.log(ratio := self._ratio(frame, count := start + k.to_real()))
            )
            is_over = (ratio < 1.0) & ~(log_probability.value > math.log(_NEGLIGIBLE))
            yield count, is_over.select(0.0, left.value)

    def _push_ratios(self, row: Tape, start: Value, series: _Sum, lanes: Value) -> None:
        """Push the gradient of each log ratio, weighted by the share of the terms after it."""
        waiting = Variable(lanes)
        with self._tail(row.frame, start, series, waiting) as (count, probability):
            waiting.set(waiting.value & (probability > 1e-9))
            inner = row.beside(self._at(row.frame, count))
            for side, sign in ((self._above, 1.0), (self._below, -1.0)):
                inner.push(
                    side, waiting.value.select(sign * probability / inner.frame.real(side), 0.0)
                )
            inner.flush()

    def log_density(self, tape: Tape) -> Evaluation:
        whole, worst = (Variable(tape.frame.code.real(0)) for _ in range(2))
        for row in tape.each(self._unknown.target.domain, [self._slope]):
            log_total, rounding = self._summed(row, whole.value.is_finite())
            whole.add(log_total)
            worst.set(maximum(worst.value, rounding))
        return Evaluation(whole.value, worst.value)

    def redraw(self, root: Frame, stream: Stream) -> None:
        # Where the sum fails, no mover has moved the chain, so its count is still fresh.
        element = self._unknown.target.element
        for frame in self._unknown.each(root.inner(), [self._slope]):
            long = self._long(frame)
            drawn = Variable(start := self._start(frame, is_short := stream.active & ~long.lanes))
            series, u = self._sum(frame, is_short, start), random.uniform(stream)
            waiting = Variable(is_short & series.total.is_finite())
            with self._tail(frame, start, series, waiting) as (count, probability):
                waiting.set(waiting.value & (probability > u))
                drawn.set(count + 1.0, where=waiting.value)
            with long.where_any():
                drawn.set(long.draw(stream), where=long.lanes)
            frame.write(element, series.total.is_finite().select(drawn.value, frame.real(element)))


def _step(term: Expr, value: Expr) -> tuple[Expr, Expr] | None:
    """Return what Γ(s ± v)^n is multiplied and divided by as v rises, given its logarithm."""
    weight, rest = split_number(term)
    if not (isinstance(rest, Call) and rest.function == "lgamma" and weight.is_integer()):
        return None
    (argument,) = rest.arguments
    for sign in (1, -1):
        if value.unknowns.isdisjoint(spread(argument - sign * value).unknowns):
            factor = (argument if sign > 0 else argument - 1) ** abs(weight)
            return (factor, ONE) if sign * weight > 0 else (ONE, factor)
    return None
