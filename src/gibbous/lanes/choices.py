"""Categorical draws, by inversion: a draw is the place of a uniform among the cumulative weights.

`pick` loops over weights, of which there may be any number. A `Chooser` is for a few values whose
log weights each have code of their own, and is several times as fast.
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
from gibbous.lanes.values import INTEGER, Memory, Value, Variable, maximum, minimum

_BITS_OF_TWO, _BITS_OF_MORE = 10, 16  # The first sets the size of a table, which must stay cached.
_NEGLIGIBLE = -40.0  # A log weight, below the largest.


@functools.cache
def _log_odds_of_cells() -> NDArray[np.float64]:
    """Tabulate bounds on log((1 - u) / u) in each cell, so that one load gets both.

    The leading half of each real is that of the upper bound, and its other half is the leading half
    of the lower. Both are first moved outwards, by more than that can cost them.
    """
    ends = np.maximum(np.arange(2**_BITS_OF_TWO + 1.0), 1e-40)
    log_odds = np.log(ends[::-1] / ends)
    upper, lower = (x.view(np.uint64) >> 32 for x in (log_odds[:-1] + 1e-4, log_odds[1:] - 1e-4))
    return np.asarray(upper << 32 | lower).view(np.float64)


def or_impossible(log_weight: Value) -> Value:
    """Replace a log weight that is NaN or +inf by -inf."""
    return (log_weight.varying() < math.inf).select(log_weight, -math.inf)


def exponentiate(weights: Memory, count: Value) -> tuple[Value, Value]:
    """Turn log weights into weights relative to the largest, in place, so that none overflows.

    Returns the largest log weight, and the sum of the weights, which is 0 if none is possible.
    """
    code = count.code
    largest, total = Variable(code.real(-1e308)), Variable(code.real(0))
    with code.loop(count) as k:
        largest.set(maximum(largest.value, weights[k]))
    with code.loop(count) as k:
        weights[k] = exp(weights[k] - largest.value)
        total.add(weights[k])
    return largest.value, total.value


def normalise(weights: Memory, count: Value) -> tuple[Value, Value]:
    """Turn log weights into probabilities, in place. Returns what `exponentiate` does."""
    largest, total = exponentiate(weights, count)
    share = 1.0 / maximum(total, 1.0)
    with count.code.loop(count) as k:
        weights[k] *= share
    return largest, total


def pick(
    stream: Stream, count: Value, weight: Callable[[Value], Value], total: Value | None = None
) -> Value:
    """Draw a position from 0, in proportion to weights that add up to `total`, or else to 1.

    `weight` is emitted once, in a loop over all the positions. The last possible position takes
    whatever rounding leaves over.
    """
    code, u = count.code, random.uniform(stream)
    left, position = Variable(u if total is None else u * total), Variable(code.real(0))
    with code.loop(count) as k:
        mass = weight(k)
        position.set(k, where=(left.value > 0.0) & (mass > 0.0))
        left.add(-mass)
    return position.value


class Chooser:
    """Draws among a few values, most of which need only a few random bits and no exponential.

    The leading bits of the uniform put it in a *cell*. Unless a boundary between two values may
    cross that cell, neither its other bits nor the weights' last digits matter, so they are
    computed about once in a thousand times. This is a squeeze: Marsaglia, "The squeeze method for
    generating gamma variates" (1977). Make a chooser before a loop, whose draws then share a word.
    """

    def __init__(self, stream: Stream, values: Sequence[float], are_finite: bool = False) -> None:
        """Prepare a draw. Unless log weights `are_finite`, one of NaN or +inf is impossible."""
        self._stream, self._values, self._are_finite = stream, values, are_finite
        self._code = code = cast(Function, stream.active.code)
        self._bits = _BITS_OF_TWO if len(values) == 2 else _BITS_OF_MORE
        self._word = Variable(code.convert(0, code.type_of(INTEGER, True)))
        self._cells_left = Variable(code.integer(0))

    def draw(self, log_weights: Sequence[Value], check: Callable[[Value], None]) -> Value:
        """Draw a value. `check` is given each draw that may be NaN, because none is possible."""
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
        """Pick one of two by looking the cell's ends up as log odds, which need no weights."""
        (first, second), upper = log_weights, self._code.table(_log_odds_of_cells())[cell]
        log_odds, lower = second - first, (upper.bits() << 32).from_bits()
        is_second = log_odds > upper
        is_clear = is_second | (log_odds < lower)
        if not self._are_finite:
            is_clear &= first + second < math.inf
        return is_second.select(self._values[1], self._values[0]), is_clear

    def _of_more(self, cell: Value, log_weights: Sequence[Value]) -> tuple[Value, Value]:
        """Pick from rough weights, and say whether the exact ones would pick the same.

        A share F is out by at most 2 F (1 - F) times the relative error of the weights.
        """
        weights = [rough_exp(maximum(x, _NEGLIGIBLE)) for x in _less_the_largest(log_weights)]
        gaps, total = _gaps(self._middle(cell), weights)
        margin = (2.0**-self._bits + ROUGH_EXP_ERROR) / 2
        return self._picked(gaps), functools.reduce(minimum, map(abs, gaps)) > total * margin

    def _exactly(self, u: Value, log_weights: Sequence[Value]) -> Value:
        possible = [or_impossible(x) for x in log_weights]
        gaps, total = _gaps(u, [exp(x) for x in _less_the_largest(possible)])
        return total.is_nan().select(math.nan, self._picked(gaps))

    def _picked(self, gaps: Sequence[Value]) -> Value:
        value = self._code.real(self._values[0])
        for later, gap in zip(self._values[1:], gaps, strict=True):
            value = (gap > 0.0).select(later, value)
        return value


def _less_the_largest(log_weights: Sequence[Value]) -> list[Value]:
    largest = functools.reduce(maximum, log_weights)
    return [x - largest for x in log_weights]


def _gaps(u: Value, weights: Sequence[Value]) -> tuple[list[Value], Value]:
    """Return how far u times the total is past each cumulative weight, and that total."""
    *ends, total = itertools.accumulate(weights)
    return [u * total - end for end in ends], total
