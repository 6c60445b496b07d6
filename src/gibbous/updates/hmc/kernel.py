"""The code of a Hamiltonian move.

In coordinates that the metric whitens, the posterior is near a standard normal, whose paths are
circles. The integrator follows those exactly, and only the difference from that normal kicks it:
Shahbaba, Lan, Johnson and Neal, "Split Hamiltonian Monte Carlo" (2014). A skewed coordinate, such
as the logarithm of a variance near 0, is slow on such paths, so a few are also slice sampled.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gibbous.lanes import elementary, random
from gibbous.lanes.program import Function
from gibbous.lanes.values import Memory, Value, Variable, minimum, sqrt
from gibbous.lower.sparse import SparseMatrix
from gibbous.lower.state import State
from gibbous.lower.tape import adjoint_key
from gibbous.model.sparse.sparsity import Sparsity
from gibbous.updates.hmc.coordinates import FREE
from gibbous.updates.hmc.target import HEIGHT
from gibbous.updates.slices.step import SliceTuning, slice_step
from gibbous.updates.update import Sweep, statistic_key

# Workspaces that the tuner reads and writes.
METRIC, CENTRE = "metric", "centre of the metric"
# For each coordinate, the sums of: its distance from the centre, that at which its gradient puts
# the mode, the squares of both, and the square of its path's jump.
MOMENTS, MOMENT_COUNT = "moments", 5
STEP = "step"  # The log step, the steps, its largest, the sweeps so far, and its mean.
SLICED = "sliced"  # How many coordinates are, and then their places.

MAX_SLICED = 3
STATISTICS = ("acceptance_rate", "diverging")
_ACCEPTANCE = 0.8
# A path with a large error in its energy has met a stiff tail, where a chain could stick for
# hundreds of sweeps. So in tuning it counts as several rejections.
_HOPELESS, _PENALTY = 2.0, 3.0
_DIVERGENCE = 1000.0  # An error in the energy past which a path counts as lost.
_CAUTIOUS_SHARE = 0.1  # Steps of any shorter length, now and then, get out of a stiff corner.


class Links(NamedTuple):
    """Functions that connect the coordinates with the state."""

    unconstrain: Function
    evaluate: Function
    keep: Function  # The state, in the lanes where the workspace `KEPT` is 1, and else the old one.
    # With the argument 1, the latest point is the state's own, even where it is not kept.


KEPT = "kept"


class Hamiltonian:
    """The point *at rest* is that of the state. Its coordinates, kick and height are kept."""

    def __init__(self, state: State, code: Function, pattern: Sparsity) -> None:
        self._state, self._code, self._pattern = state, code, pattern
        self._metric = SparseMatrix(code, pattern, pattern.size, METRIC)
        self._free, self._found = state.array(code, FREE), code.workspace(1, HEIGHT)
        self._gradient, self._centre, self._point, self._rest, self._kick, self._free_at_rest = (
            code.workspace(pattern.size, key)
            for key in (adjoint_key(FREE), CENTRE, "point", "rest", "kick", "free at rest")
        )
        self._height = code.workspace(1, "height at rest")

    @contextmanager
    def _each(self) -> Iterator[Value]:
        with self._code.loop(self._code.number(self._pattern.size)) as k:
            yield k

    def _emit_visit(self, links: Links) -> None:
        """Go to the point, and whiten the gradient there. The argument is as for `evaluate`."""
        self._metric.solve_upper(self._point, self._free)
        with self._each() as k:
            self._free[k] += self._centre[k]
        self._code.call(links.evaluate, self._code.arguments[0])
        self._metric.solve_lower(self._gradient)

    def _emit_settle(self, links: Links) -> None:
        """Make the point last visited the one at rest, in the lanes that are `KEPT`."""
        kept = self._code.workspace(1, KEPT)[0] > 0.0
        self._height[0] = kept.select(self._found[0], self._height[0])
        with self._each() as k:
            self._kick[k] = kept.select(self._gradient[k] + self._point[k], self._kick[k])
            self._rest[k] = kept.select(self._point[k], self._rest[k])
            self._free_at_rest[k] = kept.select(self._free[k], self._free_at_rest[k])
        self._code.call(links.keep, self._code.arguments[0])

    def _settle(self, lanes: Value, is_at_state: bool = False) -> None:
        self._code.workspace(1, KEPT)[0] = lanes
        self._code.call(self._settler, int(is_at_state))

    def emit(self, sweep: Sweep, links: Links) -> list[float]:
        """Returns the work of a step, and of slicing one coordinate."""
        code, program, works = self._code, self._state.program, list[float]()
        with program.function() as self._visitor:
            Hamiltonian(self._state, self._visitor, self._pattern)._emit_visit(links)
        with program.function() as self._settler:
            Hamiltonian(self._state, self._settler, self._pattern)._emit_settle(links)
        with code.when(sweep.is_stale, likely=not sweep.is_alone):
            code.call(links.unconstrain)
            with self._each() as k:
                self._free[k] -= self._centre[k]
            self._metric.multiply_upper(self._free, self._point)
            code.call(self._visitor, 1)
            self._height[0] = -math.inf
            self._settle(self._found[0].is_finite(), is_at_state=True)
        moments, before = (
            code.workspace(MOMENT_COUNT * self._pattern.size, MOMENTS),
            code.workspace(self._pattern.size),
        )
        with code.when(sweep.adaptation > 0.0, likely=False), self._each() as k:
            before[k] = self._free_at_rest[k]
        self._follow_path(sweep, works)
        with code.when(sweep.adaptation > 0.0, likely=False):
            self._metric.solve_upper(self._kick, self._point)
            with self._each() as k:
                now, aim = self._free_at_rest[k], self._point[k]
                gap, jump = now - self._centre[k], now - before[k]
                for offset, value in enumerate((gap, aim, gap * gap, aim * aim, jump * jump)):
                    moments[MOMENT_COUNT * k + offset] += value
        sliced = code.workspace(1 + MAX_SLICED, SLICED)
        tuning = code.workspace(2 * MAX_SLICED)
        with code.meter.apart(works), code.loop(sliced.first_lane().to_integer()) as j:
            self._slice(sweep, (sliced + j + 1).first_lane().to_integer(), tuning + 2 * j)
        return works

    def _follow_path(self, sweep: Sweep, works: list[float]) -> None:
        code, point, tuned = self._code, self._point, self._code.workspace(5, STEP)
        momentum, squares = code.workspace(self._pattern.size), Variable(code.real(0))
        is_cautious = (jitter := random.uniform(sweep.stream)) < _CAUTIOUS_SHARE
        step = elementary.exp(tuned[0]) * is_cautious.select(
            jitter * (0.7 / _CAUTIOUS_SHARE), 0.78 + 0.4 * jitter
        )
        cos, sin, half = elementary.cos(step), elementary.sin(step), 0.5 * step
        code.is_hot = self._pattern.size > 100
        with self._each() as k:
            drawn = random.normal(sweep.stream)
            squares.add(drawn * drawn)
            point[k], momentum[k] = self._rest[k], drawn + half * self._kick[k]
        code.is_hot, count = False, (tuned + 1).first_lane().to_integer()
        with code.meter.apart(works), code.loop(count) as done:
            with self._each() as k:
                z, p = point[k], momentum[k]
                point[k], momentum[k] = cos * z + sin * p, cos * p - sin * z
            code.call(self._visitor, (is_last := done.equals(count - 1)).to_integer())
            with self._each() as k:
                momentum[k] += is_last.select(half, step) * (self._gradient[k] + point[k])
        with self._each() as k:
            squares.add(-momentum[k] * momentum[k])
        gain = self._found[0] - self._height[0] + 0.5 * squares.value
        # No path leads to a point that cannot be computed, so after warm-up none may leave one.
        may_leave = self._height[0].is_finite() | (sweep.adaptation > 0.0)
        gain = (may_leave & self._found[0].is_finite() & ~gain.is_nan()).select(gain, -math.inf)
        self._settle(gain > -random.exponential(sweep.stream))
        chance = elementary.exp(minimum(gain, 0.0))
        for name, value in zip(STATISTICS, (chance, ~(gain > -_DIVERGENCE)), strict=True):
            code.workspace(1, statistic_key(name))[0] = value
        with code.when(sweep.adaptation > 0.0, likely=False):
            tuned[3] += 1.0
            is_hopeless = (gain < -_HOPELESS) & gain.is_finite()
            score = is_hopeless.select(-_PENALTY, chance)
            change = (score - _ACCEPTANCE) * 2.0 / sqrt(tuned[3] + 6.0)
            tuned[0] = minimum(tuned[0] + change, tuned[2])
            tuned[4] += (tuned[0] - tuned[4]) * (2.0 / (tuned[3] + 1.0))

    def _slice(self, sweep: Sweep, place: Value, tuning: Memory) -> None:
        """Along the line on which the metric expects the others to follow one coordinate."""
        code, direction = self._code, self._code.workspace(self._pattern.size)
        with self._each() as k:
            direction[k] = k.equals(place)
        self._metric.solve_lower(direction)
        squares, along = Variable(code.real(0)), Variable(code.real(0))
        with self._each() as k:
            squares.add(direction[k] * direction[k])
            along.add(direction[k] * self._rest[k])
        scale = 1.0 / sqrt(squares.value)
        start = along.value * scale

        def log_density(t: Value) -> Value:
            with self._each() as k:
                self._point[k] = self._rest[k] + (t - start) * scale * direction[k]
            code.call(self._visitor, 1)
            return self._found[0]

        is_valid = self._height[0].is_finite()
        line = SliceTuning(tuning, tuning + 1)
        slice_step(sweep.stream.only(is_valid), line, sweep.adaptation, start, log_density)
        self._settle(is_valid & self._found[0].is_finite())
