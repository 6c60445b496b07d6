"""A proposal for one number that is so close to its conditional that thousands can move at once.

Newton's method finds the mode and the curvature there. The log density is then interpolated
linearly on a grid around the mode, which gives a piecewise exponential density that can be drawn
from and evaluated exactly. It is like the griddy Gibbs sampler of Ritter and Tanner, "Facilitating
the Gibbs sampler" (1992), but its error is left to the Metropolis step to correct. For a normal
conditional, the log of its ratio to the target has a variance of about 0.001.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import cast

import numpy as np

from gibbous.lanes import random
from gibbous.lanes.choices import normalise, or_impossible, pick
from gibbous.lanes.elementary import exp, expm1, log, log1p
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Value, Variable, clamp, maximum, sqrt

_HALF = np.array([0.25, 0.75, 1.25, 1.8, 2.4, 3.2, 4.4, 7.0, 14.0, 60.0])
_KNOTS = np.concatenate([-_HALF[::-1], _HALF])  # In standard deviations from the mode.
_FLOOR = -600.0  # Of a log density below the greatest, so that no exponential overflows.
_MAX_NEWTON_STEPS = 40

LogDensity = Callable[[Value], Value]


class RealGrid:
    """The interpolated density of a real number. It is 0 beyond the last knots."""

    def __init__(self, start: Value, log_density: LogDensity, lanes: Value) -> None:
        self._code = code = cast(Function, start.code)
        self.mode, self._scale = _laplace(start, log_density, lanes)
        self._knots, self._count = code.table(_KNOTS), code.integer(len(_KNOTS) - 1)
        self._heights, self._rises, self._masses = (code.scratch(len(_KNOTS)) for _ in range(3))
        heights, greatest, total = (
            self._heights,
            Variable(code.real(-1e308)),
            Variable(code.real(0)),
        )
        with code.loop(len(_KNOTS)) as k:
            heights[k] = or_impossible(log_density(self.mode + self._scale * self._knots[k]))
            greatest.set(maximum(greatest.value, heights[k]))
        with code.loop(len(_KNOTS)) as k:
            heights[k] = maximum(heights[k] - greatest.value, _FLOOR)
        with code.loop(self._count) as k:
            rise = heights[k + 1] - heights[k]
            self._rises[k] = rise = (abs(rise) < 1e-8).select(1e-8, rise)
            width = self._knots[k + 1] - self._knots[k]
            self._masses[k] = width * exp(heights[k]) * expm1(rise) / rise
            total.add(self._masses[k])
        self._total = total.value

    def draw(self, stream: Stream) -> Value:
        """Pick a segment by its mass, and invert its CDF."""
        k = pick(stream, self._count, self._masses.__getitem__, self._total).to_integer()
        part = log1p(random.uniform(stream) * expm1(self._rises[k])) / self._rises[k]
        left, right = self._knots[k], self._knots[k + 1]
        return self.mode + self._scale * (left + (right - left) * part)

    def log_density(self, x: Value) -> Value:
        """Return the normalised log density."""
        z, height = (x - self.mode) / self._scale, Variable(self._code.real(-math.inf))
        with self._code.loop(self._count) as k:
            left, right = self._knots[k], self._knots[k + 1]
            inside = self._heights[k] + self._rises[k] * ((z - left) / (right - left))
            height.set(inside, where=(z >= left) & (z <= right))
        return height.value - log(self._total * self._scale)


def _laplace(start: Value, log_density: LogDensity, lanes: Value) -> tuple[Value, Value]:
    """Return about the mode and the standard deviation, by damped Newton steps on differences."""
    code = cast(Function, start.code)
    point, step, waiting = Variable(start.varying()), Variable(code.real(1)), Variable(lanes)
    heights = code.scratch(3)
    with code.while_any(waiting, _MAX_NEWTON_STEPS, typical=3):
        h = step.value
        with code.loop(3) as k:
            heights[k] = or_impossible(log_density(point.value + h * (k.to_real() - 1.0)))
        slope, bend = (heights[2] - heights[0]) / 2, 2 * heights[1] - heights[0] - heights[2]
        is_concave, is_finite = (bend > 0.0) & bend.is_finite(), bend.is_finite()
        uphill = (heights[2] > heights[1]).to_real() - (heights[0] > heights[1]).to_real()
        shift = is_concave.select(clamp(slope / bend, -4.0, 4.0), uphill)  # In steps.
        growth = is_concave.select(clamp(1 / sqrt(bend), 1e-3, 8.0), is_finite.select(2.0, 0.3))
        growth = (abs(shift) < 4.0).select(growth, 2.0)  # The mode is still far off.
        point.set(point.value + h * shift, where=waiting.value)
        step.set(h * growth, where=waiting.value)
        has_arrived = is_concave & (abs(shift) < 0.4) & (growth > 0.7) & (growth < 1.4)
        waiting.set(waiting.value & ~has_arrived)
    return point.value, step.value


class IntegerGrid:
    """The exact distribution of an integer that has `count` values, from `first` on."""

    def __init__(self, code: Function, first: float, count: int, log_density: LogDensity) -> None:
        self._first, self._count, self._masses = first, code.number(count), code.scratch(count)
        mode, greatest = Variable(code.real(first)), Variable(code.real(-math.inf))
        with code.loop(self._count) as k:
            self._masses[k] = or_impossible(log_density(code.real(first) + k.to_real()))
            mode.set(k.to_real() + first, where=self._masses[k] > greatest.value)
            greatest.set(maximum(greatest.value, self._masses[k]))
        normalise(self._masses, self._count)
        self.mode = mode.value

    def draw(self, stream: Stream) -> Value:
        """Draw a value."""
        return pick(stream, self._count, self._masses.__getitem__) + self._first

    def log_density(self, x: Value) -> Value:
        """Return the log probability of a value."""
        place = clamp(x - self._first, 0.0, (self._count - 1).to_real())
        return log(self._masses[place.to_integer()])
