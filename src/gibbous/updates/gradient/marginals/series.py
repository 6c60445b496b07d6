"""Summing out counts with no useful upper bound, such as a latent abundance.

Each term of the sum is the last times a ratio of polynomials. So the factors are computed with the
count at its least value, and the series of ratios is added up until the rest is lost in rounding.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gibbous.algebra.expressions import (
    INFINITY,
    ONE,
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
from gibbous.lanes.values import Value, Variable
from gibbous.lower.frame import Frame
from gibbous.lower.tape import Tape
from gibbous.updates.gradient.marginals.marginal import Marginal
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined

_MOST_TERMS = 20_000  # A series that needs more counts as a failed evaluation, and is rejected.
_NEGLIGIBLE, _RESCALE = 1e-17, 1e-200


class _Sum(NamedTuple):
    """Relative to the first term, and times `_RESCALE` to the power `rescalings`."""

    total: Value
    moment: Value  # Of the excess over the least value.
    rescalings: Value

    @property
    def log_total(self) -> Value:
        return elementary.log(self.total) - self.rescalings * math.log(_RESCALE)


class CountSeries(Marginal):
    how = "summed out by its series"

    def __init__(self, unknown: Unknown) -> None:
        subject, facts = unknown.subject, unknown.model.facts
        if subject.space is not Space.INTEGER:
            raise Declined
        if (conditional := unknown.conditional).opaque or conditional.support.restrictions:
            raise Declined
        self.unknowns, self.factors, self._unknown = [unknown], unknown.factors, unknown
        self._lowest, self._highest = conditional.support.bounds
        value, sides, rest = subject.value(), (list[Expr](), list[Expr]()), []
        for term in conditional.terms:
            steps = [
                (part, _step(part, value))
                for part in operands("add", conditional.varying_part(term))
            ]
            for side, k in zip(sides, range(2), strict=True):
                body = multiply(*(step[k] for _, step in steps if step))
                side.append(tidy("multiply", term.domain, body, subject.scope, facts.decide))
            others = add(*(part for part, step in steps if not step))
            rest.append(tidy("add", term.domain, others, subject.scope, facts.decide))
        kernel = Collector(subject, facts).kernel(add(*rest), subject.scope)
        if (
            kernel.keys() != {value}
            or self._lowest.unknowns
            or self._highest.unknowns
            or self._lowest == -INFINITY
        ):
            raise Declined
        self._slope, self._above, self._below = kernel[value], *(multiply(*side) for side in sides)
        self.inputs = frozenset().union(*(x.unknowns for x in self.factors)) - {unknown.name}
        if any(unknown.name in term.log_density.unknowns for term in conditional.terms):
            raise Declined  # Its elements depend on each other.

    def prepare(self, root: Frame) -> None:
        for frame in self._unknown.each(root.inner(), ()):
            frame.write(self._unknown.subject.element, frame.real(self._lowest))

    def _at(self, frame: Frame, excess: Value) -> Frame:
        return frame.given(self._unknown.subject.value(), frame.real(self._lowest) + excess)

    def _ratio(self, frame: Frame, excess: Value) -> Value:
        """Of the next term to this one."""
        growth, inner = frame.real(exp(self._slope)), self._at(frame, excess)
        above, below = inner.reals(self._above, self._below)
        return inner.test(self._unknown.subject.value() < self._highest).select(
            growth * (above / below), 0.0
        )

    def _sum(self, frame: Frame, lanes: Value) -> _Sum:
        code, name = frame.code, self._unknown.subject.name
        frame.reals(exp(self._slope), self._lowest)
        frame.hoist([self._above, self._below], frozenset(), [name])
        term, total, moment, rescalings = (Variable(code.real(x)) for x in (1, 1, 0, 0))
        waiting = Variable(lanes)
        with code.while_any(waiting, _MOST_TERMS, typical=8) as k:
            ratio = self._ratio(frame, k.to_real())
            term.set(waiting.value.select(term.value * ratio, 0.0))
            total.add(term.value)
            moment.add(term.value * (k + 1))
            is_large = total.value > 1 / _RESCALE
            with code.when(is_large.any(), likely=False):
                for variable in (term, total, moment):
                    variable.set(variable.value * _RESCALE, where=is_large)
                rescalings.add(is_large.to_real())
            goes_on = term.value > _NEGLIGIBLE * total.value * (1 - ratio)
            waiting.set(waiting.value & goes_on & (term.value > 0.0) & total.value.is_finite())
        return _Sum(waiting.value.select(math.nan, total.value), moment.value, rescalings.value)

    def log_total(self, frame: Frame) -> Value:
        """Of the series in one row, relative to its first term."""
        return self._sum(frame, frame.code.mask(True)).log_total

    @contextmanager
    def _tail(self, frame: Frame, found: _Sum, waiting: Variable) -> Iterator[tuple[Value, Value]]:
        """Loop over the excess, with the chance that it is passed. The block clears `waiting`."""
        code = frame.code
        # In logarithms, since the first probability may be far below the smallest double.
        log_chance, left = Variable(-found.log_total), Variable(code.real(1))
        with code.while_any(waiting, _MOST_TERMS, typical=8) as k:
            left.add(-elementary.exp(log_chance.value))
            log_chance.add(elementary.log(ratio := self._ratio(frame, k.to_real())))
            is_over = (ratio < 1.0) & ~(log_chance.value > math.log(_NEGLIGIBLE))
            yield k.to_real(), is_over.select(0.0, left.value)

    def emit(self, tape: Tape) -> Value:
        whole = Variable(tape.frame.code.real(0))
        for row in tape.each(self._unknown.subject.domain, [self._slope]):
            found = self._sum(row.frame, whole.value.is_finite())
            whole.add(found.log_total)
            row.push(self._slope, found.moment / found.total)
            if row.is_active(self._above) or row.is_active(self._below):
                waiting = Variable(found.total.is_finite())
                with self._tail(row.frame, found, waiting) as (excess, chance):
                    waiting.set(waiting.value & (chance > 1e-9))
                    inner = row.beside(self._at(row.frame, excess))
                    for side, sign in ((self._above, 1.0), (self._below, -1.0)):
                        inner.push(
                            side, waiting.value.select(sign * chance / inner.frame.real(side), 0.0)
                        )
                    inner.flush()
        return whole.value

    def redraw(self, root: Frame, stream: Stream) -> None:
        for frame in self._unknown.each(root.inner(), [self._slope]):
            found, u = self._sum(frame, stream.active), random.uniform(stream)
            drawn, waiting = Variable(frame.code.real(0)), Variable(found.total.is_finite())
            with self._tail(frame, found, waiting) as (excess, chance):
                waiting.set(waiting.value & (chance > u))
                drawn.set(excess + 1, where=waiting.value)
            frame.write(self._unknown.subject.element, frame.real(self._lowest) + drawn.value)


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
