"""One step of slice sampling on the real line, at a cost that suits lanes.

A slice sampler draws a level under the density at the current point, and then a point at which the
density is above that level: Neal, "Slice sampling" (2003). Here the line is first mapped onto
(-1, 1), by

    x = centre + scale u / (1 - u²),    dx/du = scale (1 + u²) / (1 - u²)²,

and the point is found by shrinking that whole interval, so there is no stepping out. This is the
quantile slice sampler of Heiner, Johnson, Christensen and Dahl (2024). It is exact for any centre
and scale. Those are its only state, and warm-up tunes them so that few proposals are rejected.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from gibbous.lanes import random
from gibbous.lanes.choices import or_impossible
from gibbous.lanes.elementary import log
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.schema import Fields
from gibbous.lanes.values import (
    Memory,
    Operand,
    Value,
    Variable,
    clamp,
    floor,
    maximum,
    minimum,
    sqrt,
)

_MAX_PASSES = 100  # Then the interval has shrunk to the current point.


class SliceTuning(NamedTuple):
    """Where the centre and the scale of one line are kept. The scale is 0 until the first step."""

    centre: Memory
    scale: Memory

    @staticmethod
    def declare(code: Function, fields: Fields, count: int, line: Value | int) -> SliceTuning:
        """Declare the tuning fields of `count` lines, and return those of one of them."""
        centres, scales = fields.tuning("centre", count), fields.tuning("scale", count)
        return SliceTuning(code.field(centres) + line, code.field(scales) + line)


def fraction(stream: Stream) -> Value:
    """Draw what is added to an integer to slice it as a real. Rounding cannot carry it up to 1."""
    return random.uniform(stream) * (1 - 1e-9)


def slice_step(
    stream: Stream,
    tuning: SliceTuning,
    adaptation: Value,
    current: Value,
    log_density: Callable[[Value], Value],
    bounds: tuple[Value, Value] | None = None,
    min_scale: Operand = 0.0,
) -> Value:
    """Emit one step from `current`, and return the new point.

    `log_density` is emitted once, and its last call in each lane is at the point returned. Any
    `bounds` only save proposals, so it must be -inf beyond them. The tuning moves towards the new
    point by the weight `adaptation`.
    """
    code = current.code
    is_new = tuning.scale[0].equals(0.0)
    centre, scale = is_new.select(current, tuning.centre[0]), is_new.select(1.0, tuning.scale[0])

    def to_interval(x: Value) -> Value:
        z = clamp((x - centre) / scale, -1e150, 1e150)
        return z / (0.5 + sqrt(0.25 + z * z))

    start, level = to_interval(current), Variable(-random.exponential(stream))
    ends = map(to_interval, bounds) if bounds else (code.real(-1), code.real(1))
    left, right = map(Variable, ends)
    # A jump may leave a chain so far out that u rounds to an end. No step leads there, so none may
    # lead back.
    result, waiting = Variable(current.varying()), Variable(stream.active & ~(abs(start) >= 1.0))
    # The first pass evaluates the current point, which sets the level. The rest propose and shrink.
    with code.while_any(waiting, _MAX_PASSES, typical=5) as passes:
        is_first, is_last = passes.equals(0), passes.equals(_MAX_PASSES - 1)
        proposing = waiting.value & ~is_first & ~is_last
        u = left.value + (right.value - left.value) * random.uniform(stream.only(proposing))
        u = proposing.select(u, start)
        widening = 1.0 / ((1.0 - u) * (1.0 + u))
        x = proposing.select(centre + scale * u * widening, result.value)
        log_density_of_u = or_impossible(log_density(x) + log((1.0 + u * u) * widening * widening))
        accepted = proposing & (log_density_of_u > level.value)
        level.set(is_first.select(level.value + log_density_of_u, level.value))
        result.set(x, where=accepted)
        left.set(u, where=proposing & (u < start))
        right.set(u, where=proposing & (u >= start))
        waiting.set(waiting.value & ~accepted)
    # A scale of twice the mean distance from the centre makes a normal density nearly flat in u.
    gap, weight = result.value - centre, stream.active.select(adaptation, 0.0)
    wanted = maximum(2.0 * abs(gap), 1e-12 * abs(centre) + min_scale + 1e-100)
    tuning.centre[0] = stream.active.select(centre + weight * gap, tuning.centre[0])
    tuning.scale[0] = stream.active.select(scale + weight * (wanted - scale), tuning.scale[0])
    return result.value


class PairMember(NamedTuple):
    """One of two numbers that move together: the cell that holds it, and its range."""

    cell: Memory
    lower: Operand
    upper: Operand


def slice_pair(
    stream: Stream,
    tuning: SliceTuning,
    adaptation: Value,
    pair: tuple[PairMember, PairMember],
    log_density: Callable[[], Value],
    sign: int = 1,
    is_integer: bool = False,
) -> None:
    """Emit one step along the line on which x + sign y is constant, where `sign` is 1 or -1.

    `log_density` is called with a proposal in the two cells, and the new values are left there.
    """
    x, y = pair
    old_x, old_y = x.cell[0], y.cell[0]
    start = old_x + fraction(stream) if is_integer else old_x

    def along_line(t: Value) -> Value:
        new_x = t.equals(start).select(old_x, floor(t) if is_integer else t)
        new_y = old_y + (old_x - new_x) * sign
        x.cell[0], y.cell[0] = new_x, new_y
        is_inside = (new_x >= x.lower) & (new_x <= x.upper)
        is_inside &= (new_y >= y.lower) & (new_y <= y.upper)
        return is_inside.select(log_density(), -math.inf)

    # These are the values of x at which y meets its bounds, in increasing order.
    first, last = (old_x + (old_y - bound) * sign for bound in (y.upper, y.lower)[::sign])
    bounds = maximum(first, x.lower), minimum(last, x.upper) + float(is_integer)
    slice_step(stream, tuning, adaptation, start, along_line, bounds, float(is_integer))
