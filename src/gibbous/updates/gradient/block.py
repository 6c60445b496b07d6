"""A Hamiltonian move of many continuous unknowns together.

In coordinates that the metric whitens, the posterior is near a standard normal, whose paths are
circles. The integrator follows those exactly, and only the difference from that normal kicks it:
Shahbaba, Lan, Johnson and Neal, "Split Hamiltonian Monte Carlo" (2014).
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from gibbous.derive.labels import Labels
from gibbous.errors import listing
from gibbous.lanes import elementary, random
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Value, Variable, minimum, sqrt
from gibbous.lower.frame import Frame
from gibbous.lower.sparse import SparseMatrix
from gibbous.lower.state import State
from gibbous.lower.tape import adjoints
from gibbous.lower.work import DRAW
from gibbous.updates.gradient import coordinates as own
from gibbous.updates.gradient import tuning
from gibbous.updates.gradient.pattern import HessianPattern
from gibbous.updates.gradient.target import HEIGHT, Target
from gibbous.updates.joint import redraw, sum_out
from gibbous.updates.tuning import Chains, Tuner
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Sweep, Update, statistic_key

_ACCEPTANCE = 0.78
_DIVERGENCE = 1000.0  # An error in the energy past which a path counts as lost.


class GradientBlock(Update):
    needs_warmup = True
    statistics = ("acceptance_rate", "diverging")

    def __init__(
        self,
        unknowns: Sequence[Unknown],
        labels: Labels | None = None,
        summed: Sequence[Unknown] = (),
    ) -> None:
        super().__init__(*unknowns, *summed)
        model, self._labels = unknowns[0].model, labels
        moving = set().union(*(x.changed for x in unknowns))
        self._members = members = [own.coordinates_of(x, moving) for x in unknowns]
        self._pattern = HessianPattern(
            members, [x.factor for x in labels.potentials] if labels else []
        )
        self._size, store = self._pattern.sparsity.size, model.store
        for name in (own.FREE, own.CURVATURE, own.PULL, own.PRIOR_MEAN, own.PRIOR_PRECISION):
            store.own_array(name, self._size)
        ends = np.cumsum([len(x.positions) for x in unknowns])
        self._places = np.split(self._pattern.sparsity.place, ends[:-1])
        for x, places in zip(unknowns, self._places, strict=True):
            store.under_name(x.name + own.PLACE_SUFFIX, like=x.name)[x.positions] = places + 1
        self._target = Target(members, labels)
        self.method, self.reason = (
            "gradient block",
            "they have no joint family, and may be correlated",
        )
        if standardised := [x.unknown.name for x in members if x.is_standardised]:
            self.reason += (
                f"; {listing(dict.fromkeys(standardised))} rescaled as the variance moves"
            )
        if labels:
            self.summed_out = frozenset(labels.values)
            self.reason += f"; {listing(labels.values)} summed out, and redrawn when needed"

    def work(self, steps: float = 3) -> float:
        each = self._target.work + 5 * len(self._pattern.sparsity.rows) + 25 * self._size
        return steps * each + DRAW * self._size

    def tuner(self, chains: Chains) -> Tuner:
        is_standardised = np.zeros(self._size, bool)
        for member, places in zip(self._members, self._places, strict=True):
            is_standardised[places] = member.is_standardised
        tuner, steps = tuning.GradientTuner(chains, self._pattern, is_standardised), 3
        while True:
            window = yield self.work(steps)
            with np.errstate(all="ignore"):
                steps = tuner.tune(window)

    def catch_up(self, root: Frame, stream: Stream) -> None:
        if self._labels:
            redraw(root, self._labels, sum_out(root, self._labels)[0], stream)

    @contextmanager
    def _each(self, code: Function) -> Iterator[Value]:
        with code.loop(code.number(self._size)) as k:
            yield k

    def _cells(self, root: Frame) -> Iterator[tuple[Memory, Memory]]:
        """Loop over the members' elements: in the state, and where they are saved."""
        code, saved = root.code, root.code.workspace(self._size, tuning.VALUES)
        for member, places in zip(self._members, self._places, strict=True):
            array = root.state.array(code, member.unknown.name)
            with code.loop(code.number(len(places))) as k:
                yield array + code.table(member.unknown.positions)[k], saved + code.table(places)[k]

    def _metric(self, code: Function) -> SparseMatrix:
        return SparseMatrix(code, self._pattern.sparsity, self._size, tuning.METRIC)

    def _functions(self, state: State) -> tuple[Function, Function, Function]:
        """Those that the tuner calls too."""
        with state.program.function(tuning.FACTORISE) as code:
            code.workspace(1, tuning.LOG_DETERMINANT)[0] = self._metric(code).factorise()
        with state.program.function(tuning.UNCONSTRAIN) as unconstrain:
            root = Frame.root(state, unconstrain)
            for member in self._members:
                member.emit_free(root, state.stream(unconstrain))
            for cell, saved in self._cells(root):
                saved[0] = cell[0]
        with state.program.function(tuning.EVALUATE) as evaluate:
            self._target.emit(state, evaluate)
        with state.program.function(tuning.RESTORE) as restore:
            for cell, saved in self._cells(root := Frame.root(state, restore)):
                cell[0] = saved[0]
            self._target.emit_refresh(root)
        return unconstrain, evaluate, restore

    def emit(self, sweep: Sweep) -> None:
        root, code, state = sweep.root, sweep.root.code, sweep.root.state
        unconstrain, evaluate, restore = self._functions(state)
        metric, free, gradient = (
            self._metric(code),
            state.array(code, own.FREE),
            adjoints(root, own.FREE),
        )
        centre, found = code.workspace(self._size, tuning.CENTRE), code.workspace(1, HEIGHT)
        # The whitened point with its kick, and its free coordinates: at rest, and along the path.
        resting, kick, before, point, momentum = (code.workspace(self._size) for _ in range(5))
        height, steps = code.workspace(1), code.workspace(5, tuning.STEP)
        with code.when(sweep.is_stale):
            code.call(unconstrain)
            code.call(evaluate, 1)
            metric.solve_lower(gradient)
            with self._each(code) as k:
                before[k], point[k] = free[k], free[k] - centre[k]
            metric.multiply_upper(point, resting)
            with self._each(code) as k:
                kick[k] = gradient[k] + resting[k]
            height[0] = found[0]
        step = elementary.exp(steps[0]) * (0.75 + 0.5 * random.uniform(sweep.stream))
        cos, sin, half = elementary.cos(step), elementary.sin(step), 0.5 * step
        squares, code.is_hot = Variable(code.real(0)), self._size > 30
        with self._each(code) as k:
            drawn = random.normal(sweep.stream)
            squares.add(drawn * drawn)
            point[k], momentum[k] = resting[k], drawn + half * kick[k]
        code.is_hot, count = False, (steps + 1).first_lane().to_integer()
        with code.loop(count) as done:
            with self._each(code) as k:
                point[k], momentum[k] = (
                    cos * point[k] + sin * momentum[k],
                    cos * momentum[k] - sin * point[k],
                )
            metric.solve_upper(point, free)
            with self._each(code) as k:
                free[k] += centre[k]
            code.call(evaluate, (is_last := done.equals(count - 1)).to_integer())
            metric.solve_lower(gradient)
            with self._each(code) as k:
                momentum[k] += is_last.select(half, step) * (gradient[k] + point[k])
        with self._each(code) as k:
            squares.add(-momentum[k] * momentum[k])
        gain = found[0] - height[0] + 0.5 * squares.value
        gain = (found[0].is_finite() & ~gain.is_nan()).select(gain, -math.inf)
        accepted, chance = (
            gain > -random.exponential(sweep.stream),
            elementary.exp(minimum(gain, 0.0)),
        )
        with code.when(sweep.adaptation > 0.0):
            self._emit_adaptation(code, steps, chance, accepted, (before, free, centre))
        height[0] = accepted.select(found[0], height[0])
        with self._each(code) as k:
            kick[k] = accepted.select(gradient[k] + point[k], kick[k])
            resting[k], before[k] = (
                accepted.select(point[k], resting[k]),
                accepted.select(free[k], before[k]),
            )
        for cell, saved in self._cells(root):
            saved[0] = accepted.select(cell[0], saved[0])
        with code.when(~accepted.all()):
            code.call(restore)
        for name, value in zip(self.statistics, (chance, ~(gain > -_DIVERGENCE)), strict=True):
            code.workspace(1, statistic_key(name))[0] = value
        if not sweep.is_alone:
            self.catch_up(root, sweep.stream)

    def _emit_adaptation(
        self,
        code: Function,
        steps: Memory,
        chance: Value,
        accepted: Value,
        points: tuple[Memory, Memory, Memory],
    ) -> None:
        """`steps` has the log step, the steps, the log path, a count, and the mean log step."""
        (before, after, centre), moments = points, code.workspace(3 * self._size, tuning.MOMENTS)
        steps[3] += 1.0
        steps[0] = minimum(steps[0] + (chance - _ACCEPTANCE) * 2.0 / sqrt(steps[3] + 6.0), steps[2])
        steps[4] += (steps[0] - steps[4]) * (2.0 / (steps[3] + 1.0))
        with self._each(code) as k:
            now = accepted.select(after[k], before[k])
            gap, jump = now - centre[k], now - before[k]
            for j, value in enumerate((gap, gap * gap, jump * jump)):
                moments[3 * k + j] += value
