"""One pass that draws each indicator and its coefficient, with later coefficients integrated out.

Going backwards, each effect that is in the model is eliminated: a rank-one update of the precision
of those before it. Going forwards, each member then has a likelihood exp(h t - a t² / 2) for its
effect t, given the earlier members and with the later ones integrated out. That is a partially
collapsed Gibbs sampler (van Dyk and Park, 2008), since whatever was integrated out is redrawn
before anything conditions on it. With k of n effects in the model it costs about k² n / 4.

Under an option with the prior N(m, 1 / p) and the effect t = s β, integrating β out gives

    prior × √(p / d) × exp(h s m - a (s m)² / 2 + z² / 2),

where d = p + s² a and z = s (h - a s m) / √d. Its conditional is then N(m + z / √d, 1 / d). See
Geweke, "Variable selection and model comparison in regression" (1996).

A *local* pass holds the later effects where they are, and costs about 2 k n.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from gibbous.lanes import random
from gibbous.lanes.elementary import exp
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Value, Variable, maximum, sqrt
from gibbous.lower.limits import LIMIT, NEAR
from gibbous.updates.selection.gram import Gram


class Option(NamedTuple):
    """What one value of an indicator means for its coefficient."""

    log_weight: Value  # Its log prior, plus half the log of the precision.
    mean: Value
    precision: Value
    scale: Value


class Members:
    """The working copy of each member, and its options, which are numbered from 0."""

    def __init__(self, code: Function, count: int, options: int, effects: Memory) -> None:
        self.count, self.options, self.effects = count, options, effects
        self.choices, self.coefficients = code.scratch(count + 1), code.scratch(count + 1)
        self.table = code.scratch(count * options * len(Option._fields))

    def field(self, member: Value, option: int, name: str) -> Memory:
        """Return the cell of one part of an `Option`."""
        first = (member * self.options + option) * len(Option._fields)
        return self.table + (first + Option._fields.index(name))

    def option(self, member: Value, number: int) -> Option:
        """Load one option of a member."""
        return Option(*(self.field(member, number, name)[0] for name in Option._fields))

    def chosen(self, member: Value) -> Option:
        """Load the option that each lane has for a member."""
        options = [self.option(member, k) for k in range(self.options)]
        return Option(*(_picked(self.choices[member], x) for x in zip(*options, strict=True)))


def _picked(choice: Value, values: tuple[Value, ...] | list[Value]) -> Value:
    result = values[0]
    for k, value in enumerate(values[1:]):
        result = (choice > float(k)).select(value, result)
    return result


class ScanPass:
    """One pass over the members, forwards or reversed.

    Its vectors are in the order of the pass, in which members with no indicator come last.
    A step is skipped only where it would add 0 in every lane, so no chain depends on another.
    """

    def __init__(
        self, code: Function, gram: Gram, members: Members, weights: Memory, is_reversed: Value
    ) -> None:
        self._code, self._gram, self._members, self._weights = code, gram, members, weights
        n = gram.count
        switched, rest = np.flatnonzero(~gram.is_plain), [*np.flatnonzero(gram.is_plain), n]
        orders = np.array([[*switched, *rest], [*reversed(switched), *rest]])
        self._order, self._places = (
            code.table(x) + is_reversed * code.number(n + 1) for x in (orders, orders.argsort())
        )
        self._n, self._stride = code.number(n), code.number(n + 1)
        self._a, self._h, self._diagonal, self._held = (code.scratch(n + 1) for _ in range(4))
        # A stack with, for each eliminated effect: its column, its variance, and a running sum.
        self._columns = code.scratch(n * (n + 1))
        self._variances, self._sums = code.scratch(n), code.scratch(n)
        self._depth = Variable(code.integer(0))
        self.is_safe, self.is_near_limit = Variable(code.mask(True)), Variable(code.mask(False))

    def _add_row(self, row: Value, times: Value, to: Memory) -> None:
        self._gram.add_row(self._code, row, self._weights, times, to, self._places)

    def _column(self, level: Value) -> Memory:
        return self._columns + level * self._stride

    def emit(self, stream: Stream, is_local: Value) -> None:
        """Eliminate the effects backwards, unless the pass is local, and draw them forwards."""
        code, n = self._code, self._n
        with code.loop(self._stride) as p:
            self._a[p] = self._h[p] = 0.0
        self._add_row(n, code.real(-1), self._h)
        self._add_row(n + 1, code.real(1), self._a)
        code.copy(self._a, self._diagonal, n)
        with code.loop(n) as done:
            member = self._order[p := n - 1 - done]
            option = self._members.chosen(member)
            self._held[p] = is_local.select(option.scale * self._members.coefficients[member], 0.0)
            self._subtract(member, self._held[p])
            with code.meter.repeated(0), code.when(~is_local & is_ever_on(option.scale)):
                self._eliminate(p, member, option)
        with code.loop(n) as p:
            member = self._order[p]
            with code.when(~is_local & is_ever_on(self._members.chosen(member).scale)):
                self._depth.add(-1)
            h = Variable(self._h[p] + self._a[p] * self._held[p])
            with code.meter.repeated(0), code.loop(self._depth.value) as level:
                h.add(self._variances[level] * self._column(level)[p] * self._sums[level])
            effect = self._draw(stream, member, p, h.value)
            self._subtract(member, effect - self._held[p])
            with code.meter.repeated(0), code.loop(self._depth.value) as level:
                self._sums[level] += self._column(level)[p] * effect

    def _subtract(self, member: Value, effect: Value) -> None:
        with self._code.meter.repeated(0), self._code.when(is_ever_on(effect)):
            self._add_row(member, -effect, self._h)

    def _eliminate(self, p: Value, member: Value, option: Option) -> None:
        code, depth = self._code, self._depth.value
        column = self._column(depth)
        code.clear(column, self._stride)
        self._add_row(member, code.real(1), column)
        with code.loop(depth) as level:
            other = self._column(level)
            factor = self._variances[level] * other[p]
            with code.loop(p) as i:
                column[i] -= factor * other[i]
        a, square = self._a[p], option.scale * option.scale
        variance = square / (option.precision + square * a)
        centre = option.scale * option.mean
        mean = centre + variance * (self._h[p] - a * centre)
        with code.loop(p) as i:
            self._a[i] -= variance * column[i] * column[i]
            self._h[i] -= mean * column[i]
        self._variances[depth], self._sums[depth] = variance, 0.0
        self._depth.add(1)

    def _draw(self, stream: Stream, member: Value, p: Value, h: Value) -> Value:
        """Draw an indicator with its coefficient integrated out too, and then the coefficient."""
        members, a = self._members, self._a[p]
        options = [members.option(member, k) for k in range(members.options)]
        exponents, sds, means = [], [], []
        for log_weight, mean, precision, scale in options:
            centre, pivot = scale * mean, precision + scale * scale * a
            whole = scale * scale * self._diagonal[p]  # The pivot, had nothing cancelled.
            self.is_safe.set(self.is_safe.value & (LIMIT * pivot > whole))
            self.is_near_limit.set(self.is_near_limit.value | (NEAR * pivot < whole))
            sds.append(sd := 1.0 / sqrt(pivot))
            z = scale * (h - a * centre) * sd
            exponents.append(log_weight + centre * (h - 0.5 * a * centre) + 0.5 * z * z)
            means.append(mean + sd * z)
        self._code.is_hot = True
        # The draw is written out, which among so few options is faster than the loop of `pick`.
        top, totals = functools.reduce(maximum, exponents), [self._code.real(0)]
        for term, sd in zip(exponents, sds, strict=True):
            totals.append(totals[-1] + exp(term - top) * sd)
        level = random.uniform(stream) * totals[-1]
        choice = sum(((level > x).to_real() for x in totals[1:-1]), totals[0])
        value = _picked(choice, means) + _picked(choice, sds) * random.normal(stream)
        self._code.is_hot = False
        self.is_safe.set(self.is_safe.value & (totals[-1] > 0.0) & value.is_finite())
        members.choices[member], members.coefficients[member] = choice, value
        members.effects[member] = effect = _picked(choice, [x.scale for x in options]) * value
        return effect


def is_ever_on(x: Value) -> Value:
    """Test whether a value is other than 0 in any lane."""
    return (~x.equals(0.0)).any()
