"""One step of slice sampling on the real line, at a cost that suits lanes.

The line is squeezed into (-1, 1) by x = centre + scale u / (1 - u²), and the slice is found by
shrinking that whole interval, so there is no stepping out. This is the quantile slice sampler of
Heiner, Johnson, Christensen and Dahl (2024). It is exact for any centre and scale, which warm-up
only makes efficient.
"""

from __future__ import annotations

from collections.abc import Callable

from gibbous.lanes import random
from gibbous.lanes.choices import or_impossible
from gibbous.lanes.elementary import log
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Operand, Value, Variable, clamp, maximum, sqrt

TUNING_SIZE = 2  # The centre, and the scale, which is 0 until the first step.
_MOST_PASSES = 100  # Then the interval has shrunk to the current point.


def fraction(stream: Stream) -> Value:
    """A whole number is sliced as itself plus this, which rounding must not carry up to 1."""
    return random.uniform(stream) * (1 - 1e-9)


def slice_step(
    stream: Stream,
    tuning: Memory,
    adaptation: Value,
    current: Value,
    log_density: Callable[[Value], Value],
    bounds: tuple[Value, Value] | None = None,
    least_scale: Operand = 0.0,
) -> Value:
    """`log_density` is emitted once. Its last call in each lane is at the value returned.

    `tuning` must last from step to step: the first takes the current value as the centre for all.
    """
    code = current.code
    is_new = tuning[1].equals(0.0)
    centre, scale = is_new.select(current, tuning[0]), is_new.select(1.0, tuning[1])

    def squeezed(x: Value) -> Value:
        z = clamp((x - centre) / scale, -1e150, 1e150)
        return z / (0.5 + sqrt(0.25 + z * z))

    start, level = squeezed(current), Variable(-random.exponential(stream))
    ends = map(squeezed, bounds) if bounds else (code.real(-1), code.real(1))
    left, right = map(Variable, ends)
    result, waiting = Variable(current.varying()), Variable(stream.active)
    with code.while_any(waiting, _MOST_PASSES, typical=5) as passes:
        is_first, is_last = passes.equals(0), passes.equals(_MOST_PASSES - 1)
        proposing = waiting.value & ~is_first & ~is_last
        u = left.value + (right.value - left.value) * random.uniform(stream.only(proposing))
        u = proposing.select(u, start)
        stretch = 1.0 / ((1.0 - u) * (1.0 + u))
        x = proposing.select(centre + scale * u * stretch, result.value)
        height = log_density(x) + log((1.0 + u * u) * stretch * stretch)
        height = or_impossible(height)
        accepted = proposing & (height > level.value)
        level.set(is_first.select(level.value + height, level.value))
        result.set(x, where=accepted)
        left.set(u, where=proposing & (u < start))
        right.set(u, where=proposing & (u >= start))
        waiting.set(waiting.value & ~accepted)
    # Twice the mean distance from the centre makes the squeezed density of a normal nearly flat.
    gap, weight = result.value - centre, stream.active.select(adaptation, 0.0)
    wanted = maximum(2.0 * abs(gap), 1e-12 * abs(centre) + least_scale + 1e-100)
    tuning[0] = stream.active.select(centre + weight * gap, tuning[0])
    tuning[1] = stream.active.select(scale + weight * (wanted - scale), tuning[1])
    return result.value
