"""Exact draws among a few values, most of which need only a few random bits and no exponential.

A draw is the place of a uniform among the cumulative weights. Its leading bits put it in a *cell*.
Unless a boundary may cross that cell, neither its other bits nor the weights' last digits matter,
so they are computed about once in a thousand times. This is a squeeze: Marsaglia, "The squeeze
method for generating gamma variates" (1977).
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray

from gibbous.lanes import random
from gibbous.lanes.elementary import ROUGH_EXP_ERROR, exp, rough_exp
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.values import INTEGER, Value, Variable, maximum, minimum

_BITS_OF_TWO, _BITS_OF_MORE = 10, 16  # The first sets the size of a table, which must stay cached.
_NEGLIGIBLE = -40.0  # A log weight, below the largest.


@functools.cache
def _log_odds_of_cells() -> NDArray[np.float64]:
    """Bounds on log((1 - u) / u) in each cell, such that one load gets both.

    The leading half of each real is that of the upper bound, and its other half is the leading half
    of the lower. Both are first moved outwards, by more than that can cost them.
    """
    ends = np.maximum(np.arange(2**_BITS_OF_TWO + 1.0), 1e-40)
    log_odds = np.log(ends[::-1] / ends)
    upper, lower = (x.view(np.uint64) >> 32 for x in (log_odds[:-1] + 1e-4, log_odds[1:] - 1e-4))
    return np.asarray(upper << 32 | lower).view(np.float64)


def or_impossible(log_weight: Value) -> Value:
    return (log_weight.varying() < math.inf).select(log_weight, -math.inf)


class Chooser:
    """Made before a loop of draws among some values, so that they can share a random word."""

    def __init__(self, stream: Stream, values: Sequence[float], are_finite: bool = False) -> None:
        """Unless log weights `are_finite`, one that is NaN or +inf makes its value impossible."""
        self._stream, self._values, self._are_finite = stream, values, are_finite
        self._code = code = cast(Function, stream.active.code)
        self._bits = _BITS_OF_TWO if len(values) == 2 else _BITS_OF_MORE
        self._word = Variable(code.convert(0, code.type_of(INTEGER, True)))
        self._cells_left = Variable(code.integer(0))

    def draw(self, log_weights: Sequence[Value], check: Callable[[Value], None]) -> Value:
        """`check` is given each draw that may be NaN, which means that no value is possible."""
        code, log_weights = self._code, [x.varying() for x in log_weights]
        if not code.is_hot:
            check(value := self._exactly(random.uniform(self._stream), log_weights))
            return value
        cell = self._next_cell()
        roughly = self._of_two if len(log_weights) == 2 else self._of_more
        value, is_clear = roughly(cell, log_weights)
        result, doubtful = Variable(value), self._stream.only(~is_clear)
        with code.when(doubtful.active.any(), likely=False):
            code.is_hot = False
            u = self._middle(cell) + (random.uniform(doubtful) - 0.5) * 2.0**-self._bits
            result.set(self._exactly(u, log_weights), where=doubtful.active)
            check(result.value)
        code.is_hot = True
        return result.value

    def _next_cell(self) -> Value:
        code, count = self._code, 64 // self._bits
        with code.meter.repeated(1 / count), code.when(self._cells_left.value < 1):
            self._word.set(random.next_word(self._stream))
            self._cells_left.set(count)
        word = self._word.value
        self._word.set(word >> self._bits)
        self._cells_left.add(-1)
        return word & ((1 << self._bits) - 1)

    def _middle(self, cell: Value) -> Value:
        exponent = 52 - self._bits  # From this power of 2, a step in the last place is one cell.
        first = math.ldexp(1, exponent) - math.ldexp(0.5, -self._bits)
        return (cell | ((1023 + exponent) << 52)).from_bits() - first

    def _of_two(self, cell: Value, log_weights: Sequence[Value]) -> tuple[Value, Value]:
        """The cell's ends are looked up as log odds, which need not wait for the weights."""
        (first, second), upper = log_weights, self._code.table(_log_odds_of_cells())[cell]
        log_odds, lower = second - first, (upper.bits() << 32).from_bits()
        is_second = log_odds > upper
        is_clear = is_second | (log_odds < lower)
        if not self._are_finite:
            is_clear &= first + second < math.inf
        return is_second.select(self._values[1], self._values[0]), is_clear

    def _of_more(self, cell: Value, log_weights: Sequence[Value]) -> tuple[Value, Value]:
        """A share F is out by at most 2 F (1 - F) times the relative error of the weights."""
        largest = functools.reduce(maximum, log_weights)
        weights = [rough_exp(maximum(x - largest, _NEGLIGIBLE)) for x in log_weights]
        gaps, total = _gaps(self._middle(cell), weights)
        margin = (2.0**-self._bits + ROUGH_EXP_ERROR) / 2
        return self._picked(gaps), functools.reduce(minimum, map(abs, gaps)) > total * margin

    def _exactly(self, u: Value, log_weights: Sequence[Value]) -> Value:
        possible = [or_impossible(x) for x in log_weights]
        largest = functools.reduce(maximum, possible)
        gaps, total = _gaps(u, [exp(x - largest) for x in possible])
        return total.is_nan().select(math.nan, self._picked(gaps))

    def _picked(self, gaps: Sequence[Value]) -> Value:
        value = self._code.real(self._values[0])
        for later, gap in zip(self._values[1:], gaps, strict=True):
            value = (gap > 0.0).select(later, value)
        return value


def _gaps(u: Value, weights: Sequence[Value]) -> tuple[list[Value], Value]:
    """How far u is past the end of each weight but the last, on the scale of their total."""
    *ends, total = itertools.accumulate(weights)
    return [u * total - end for end in ends], total
