"""Moving a few numbers on a density that is costly to compute: a block's, integrated over it.

Warm-up slices along each of them. A multivariate t fitted to those draws then proposes all of them
at once, which takes one evaluation. Slicing goes on now and then, so that no tail can trap a chain.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from gibbous.adapt.chains import Chains, Window
from gibbous.algebra.expressions import Ref
from gibbous.distributions.bijectors import for_interval
from gibbous.errors import listing
from gibbous.lanes import random
from gibbous.lanes.elementary import log1p
from gibbous.lanes.values import Memory, Value, sqrt
from gibbous.lower.blanket import Blanket
from gibbous.lower.frame import Frame
from gibbous.model.statements import Stochastic
from gibbous.updates.slices.step import SliceTuning, slice_step
from gibbous.updates.unknown import Unknown, positions_by_array
from gibbous.updates.update import Sweep

_FREEDOM = 6.0
_LONGEST_PERIOD = 48
_POINT = Ref("#point")


class Hyperparameters:
    """The costly density stands in for the `replaced` factors."""

    def __init__(self, unknowns: Sequence[Unknown], replaced: Collection[Stochastic]) -> None:
        model = unknowns[0].model
        self._cells = [
            (x.name, int(position), model.facts.support(x.target.law))
            for x in unknowns
            for position in x.positions
        ]
        self._blanket = Blanket.of_all(model, positions_by_array(unknowns).items(), replaced)
        self.count = len(self._cells)

    def __str__(self) -> str:
        return listing(dict.fromkeys(name for name, _, _ in self._cells))

    def _memory(self, root: Frame, k: int) -> Memory:
        name, position, _ = self._cells[k]
        return root.state.array(root.code, name) + root.code.number(position)

    def _free(self, root: Frame, k: int) -> Value:
        free = for_interval(self._cells[k][2]).unconstrain(_POINT)
        return root.given(_POINT, self._memory(root, k)[0]).real(free)

    def _put(self, root: Frame, values: Sequence[Value]) -> None:
        for k, value in enumerate(values):
            self._memory(root, k)[0] = value
        self._blanket.refresh(root)

    def _height(self, root: Frame, point: Sequence[Value], costly: Callable[[], Value]) -> Value:
        """The log density on the free scale. It leaves the point in the state."""
        values, jacobian = [], root.code.real(0)
        for t, (_, _, support) in zip(point, self._cells, strict=True):
            bijector = for_interval(support)
            value, own = root.given(_POINT, t).reals(
                bijector.constrain(_POINT), bijector.log_jacobian(_POINT)
            )
            is_inside = (value >= support.lower) & (value <= support.upper)
            values.append(value)
            jacobian += is_inside.select(own, -math.inf)
        self._put(root, values)
        return self._blanket.log_density(root) + jacobian + costly()

    def emit(
        self,
        sweep: Sweep,
        costly: Callable[[], Value],
        follow: Callable[[Value], None],
    ) -> None:
        """`follow(lanes)` is called just after `costly`, for the lanes that stay at that point."""
        root, code, d = sweep.root, sweep.root.code, self.count
        is_stale = sweep.is_stale
        point, status = code.workspace(d), code.workspace(3, (self, "status"))
        height, countdown, period = (status + k for k in range(3))
        with code.when(is_stale):
            for k in range(d):
                point[k] = self._free(root, k)

        def height_at(k: Value, t: Value) -> Value:
            point[k] = t
            height[0] = self._height(root, [point[j] for j in range(d)], costly)
            return height[0]

        countdown[0] += 1.0
        slices = (countdown[0] >= period[0]).any()
        with code.meter.apart(code.program.works.setdefault(self, [])), code.when(slices):
            countdown[0], tuning = 0.0, code.workspace(2 * d)
            with code.loop(code.number(d)) as j:
                along = functools.partial(height_at, j)
                slice_step(
                    sweep.stream,
                    SliceTuning(tuning + j, tuning + d + j),
                    sweep.adaptation,
                    point[j],
                    along,
                )
        with code.when(is_stale & ~slices, likely=not sweep.is_alone):
            height_at(code.integer(0), point[0])
        with code.when(is_stale | slices, likely=not sweep.is_alone):
            follow(code.mask(True))
        with code.when(~slices):
            self._propose(sweep, point, height, costly, follow)
        with code.when(sweep.adaptation > 0.0, likely=False):
            sums = code.workspace((d + 1) ** 2, (self, "sums"))
            values = [*(point[k] for k in range(d)), code.real(1)]
            for k, (a, b) in enumerate(itertools.product(values, values)):
                sums[k] += a * b

    def _propose(
        self,
        sweep: Sweep,
        point: Memory,
        height: Memory,
        costly: Callable[[], Value],
        follow: Callable[[Value], None],
    ) -> None:
        root, code, d, stream = sweep.root, sweep.root.code, self.count, sweep.stream
        fit = code.workspace(d + d * d, (self, "fit"))  # The centre, and a Cholesky factor.
        factor, old = fit + d, [self._memory(root, k)[0] for k in range(d)]
        stretch = sqrt(_FREEDOM / 2 / random.gamma(stream, code.real(_FREEDOM / 2)))
        new = [random.normal(stream) * stretch for _ in range(d)]
        proposal, current = list[Value](), list[Value]()
        for j in range(d):
            proposal.append(sum((factor[j * d + k] * new[k] for k in range(j + 1)), fit[j]))
            known = sum((factor[j * d + k] * current[k] for k in range(j)), fit[j])
            current.append((point[j] - known) / factor[j * d + j])
        tails = [log1p(sum((z * z for z in x), code.real(0)) / _FREEDOM) for x in (new, current)]
        found = self._height(root, proposal, costly)
        gain = found - height[0] + (_FREEDOM + d) / 2 * (tails[0] - tails[1])
        accepted = (gain > -random.exponential(stream)) & found.is_finite()
        height[0] = accepted.select(found, height[0])
        for k in range(d):
            point[k] = accepted.select(proposal[k], point[k])
        with code.when(accepted.any()):
            follow(accepted)
        with code.when(~accepted.all()):
            self._put(root, [accepted.select(self._memory(root, k)[0], old[k]) for k in range(d)])
        counts = code.workspace(2, (self, "acceptance"))
        counts[0] += accepted.to_real()
        counts[1] += 1.0

    def tune(self, chains: Chains, window: Window) -> float:
        """Returns the work of slicing, in a sweep."""
        d = self.count
        sums = chains.read((self, "sums")).sum(axis=1).reshape(d + 1, d + 1)
        accepted, proposed = chains.read((self, "acceptance")).sum(axis=1)
        # Early windows are forgotten, and later ones count together.
        if window.number < 2:
            chains.write((self, "sums"), 0.0)
        chains.write((self, "acceptance"), 0.0)
        period = 1
        if window.number and sums[d, d] > 30 * d:
            mean = sums[d, :d] / sums[d, d]
            covariance = sums[:d, :d] / sums[d, d] - np.outer(mean, mean)
            if np.isfinite(covariance).all() and np.linalg.eigvalsh(covariance)[0] > 0:
                fit = np.append(mean, np.linalg.cholesky(0.9 * covariance))
                chains.write((self, "fit"), fit[:, None])
                rate = accepted / proposed if proposed else 0.25
                period = max(2, int(_LONGEST_PERIOD * min(rate / 0.5, 1) ** 2))
        chains.write((self, "status"), np.array([[0.0], [0.0], [period]]))
        return chains.works(self)[0] / period
