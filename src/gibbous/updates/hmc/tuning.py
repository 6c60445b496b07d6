"""Tuning a gradient block between the windows of warm-up: its metric, its step and its path."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.adapt.chains import Chains, Window, remembered
from gibbous.adapt.regression import HubRegression
from gibbous.lower.state import state_key
from gibbous.lower.tape import adjoint_key
from gibbous.updates.hmc.coordinates import (
    CURVATURE,
    FREE,
    PRIOR_MEAN,
    PRIOR_PRECISION,
    PULL,
    UNANCHORED,
)
from gibbous.updates.hmc.kernel import (
    CENTRE,
    KEPT,
    MAX_SLICED,
    METRIC,
    MOMENT_COUNT,
    MOMENTS,
    SLICED,
    STEP,
)
from gibbous.updates.hmc.pattern import HessianPattern

Array = NDArray[np.float64]  # With a column for each chain, or one for all.

VALUES, LOG_DETERMINANT = "members' values", "metric's log determinant"  # Workspaces.
UNCONSTRAIN, EVALUATE, KEEP, FACTORISE = "unconstrain", "evaluate", "keep", "factorise"

_QUARTER_TURN = math.pi / 2  # After which a normal that the metric fits has forgotten its start.
_HALF_TURN, _LONGEST_PATH, _MAX_STEPS = math.pi, 12 * _QUARTER_TURN, 150
_OVERSHOOT = 1.2  # Where the steps allow it, going a little further makes up for rejections.
_DAMPINGS = np.array([0, 1e-6, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100, 1e4, 1e12])
_MAX_WIDENING = 30.0  # Of a variance under the metric, over what the last window saw.
_MIN_EXCESS = 1e-6  # A likelihood's share of an effect's curvature that differences can resolve.
_FUNNEL = 400.0  # A ratio of the chains' precisions that data which settle a scale would not allow.
_APART = 30.0  # The ratio of variance between chains to that within, for separate modes.
_FITTING = 0.9  # Of the trust in a coordinate's gradient, where the metric fits it.
_SLOW, _BRISK = 0.25, 0.65  # 1 less the autocorrelation: too little, and what the path aims for.


class _Nudging(NamedTuple):
    sizes: Array  # Of a nudge to each coordinate.
    gradient: Array  # In each chain.
    change: Callable[[Array], Array]  # In the gradient of the negative log density, for a move.

    def product(self, direction: Array) -> Array:
        """With the Hessian."""
        length = np.abs(direction / self.sizes[:, None]).max(axis=0) + 1e-300
        return self.change(direction / length) * length  # type: ignore[no-any-return]


class GradientTuner:
    """The metric is the mean Hessian of the negative log density, at the points of the chains.

    Chains in separate modes, as when their labels are in different orders, get a metric each.
    """

    def __init__(
        self,
        chains: Chains,
        pattern: HessianPattern,
        is_standardised: NDArray[np.bool_],
        is_anchored: NDArray[np.bool_],
        is_relative: NDArray[np.bool_],
    ) -> None:
        self._chains, self._pattern, self._is_standardised = chains, pattern, is_standardised
        self._is_anchored, self._is_relative = is_anchored[:, None], is_relative[:, None]
        # Anchors need long windows, or their noise would be scaled too.
        self._standardising_windows = 5 if is_anchored.any() else 3
        self._diagonal = pattern.sparsity.starts[:-1]
        self._hessian, self._weight = np.zeros((len(pattern.sparsity.rows), 1)), 0.0
        self._path, self._step = _QUARTER_TURN, 0.3
        self._sliced: list[int] = []
        self._are_apart = False
        hubs = pattern.hubs
        self._regression = None if hubs is None else HubRegression(pattern.sparsity, hubs)

    def _pooled(self, x: Array) -> Array:
        is_finite = np.isfinite(x)
        x = np.where(is_finite, x, 0)
        return (
            x
            if self._are_apart
            else x.sum(1, keepdims=True) / is_finite.sum(1, keepdims=True).clip(1)
        )

    def tune(self, window: Window, most_steps: float) -> tuple[int, int]:
        """Returns the number of steps in a path, and of coordinates that are sliced."""
        with remembered(self._chains, self, self._regression):
            return self._tune(window, most_steps)

    def _tune(self, window: Window, most_steps: float) -> tuple[int, int]:
        chains = self._chains
        chains.call(UNCONSTRAIN)
        if window.number:
            mean, variance = self._learn_from(window)
        else:
            mean = self._pooled(chains.read(state_key(FREE)))
            variance = np.full_like(mean, np.inf)
        if window.left:
            is_early = window.number < min(self._standardising_windows, window.left)
            is_fresh = is_early or (window.left > 1 and self._must_drop_anchors())
            if is_fresh and self._is_standardised.any():
                self._standardise(mean)
                mean[self._is_standardised], variance[self._is_standardised] = 0, np.inf
            is_kept = window.number >= self._standardising_windows and not is_fresh
            self._weight = self._weight * 0.7 * is_kept + 1
            self._hessian = self._hessian + (self._metric() - self._hessian) / self._weight
            self._factorise(1 / (_MAX_WIDENING * variance + 1e-200))
            chains.write(CENTRE, mean)
        most = min(_MAX_STEPS, 8 * 2**window.number, max(most_steps, 2))
        steps = int(min(most, math.ceil(0.85 * self._path / self._step)))
        step = self._step if window.left else min(self._step * 1.1, _OVERSHOOT * self._path / steps)
        age = 0 if window.left else 1e30  # The step adapts less with age, and at last not at all.
        longest = _OVERSHOOT * _QUARTER_TURN
        chains.write(STEP, np.c_[[math.log(step), steps, math.log(longest), age, 0]])
        chains.write(
            SLICED, np.c_[[len(self._sliced), *self._sliced, *[0] * MAX_SLICED]][: MAX_SLICED + 1]
        )
        chains.write(MOMENTS, 0.0)
        return steps, len(self._sliced)

    def _learn_from(self, window: Window) -> tuple[Array, Array]:
        """Set the step and the path. Returns the mean and the variance of the coordinates."""
        _, steps, _, count, log_step = self._chains.read(STEP)
        self._step = max(math.exp(np.median(log_step)), 1e-6)
        gaps, aims, squares, aim_squares, jumps = (
            self._chains.read(MOMENTS, slice(k, None, MOMENT_COUNT)) / count
            for k in range(MOMENT_COUNT)
        )
        means, within = self._chains.read(CENTRE) + gaps, self._pooled(squares - gaps**2).clip(0)
        between = means.var(axis=1, keepdims=True)
        self._are_apart = bool((between > _APART * within.mean(axis=1, keepdims=True)).any())
        variance = within + between * (not self._are_apart)
        moved = jumps.mean(axis=1) / (2 * variance.mean(axis=1) + 1e-300)
        if self._are_apart:  # One that is still on its way must not set the path of them all.
            moved = np.median(jumps / (2 * variance + 1e-300), axis=1)
        moved = np.nan_to_num(moved, nan=_BRISK)  # The sums overflow if a chain runs away.
        # The gradient has mean 0, so the aims estimate the mean too: with no noise, for a normal.
        noise = self._pooled(aim_squares) - self._pooled(aims) ** 2
        variance = variance.mean(axis=1, keepdims=True)
        trust = np.nan_to_num(variance / (variance + noise.clip(0)))
        if self._path > _HALF_TURN:  # What the metric fits is slow only by coming full circle.
            moved[np.median(trust, axis=1) > _FITTING] = 4 * _BRISK
        if window.left:  # A coordinate may have seemed slow only while the chains were settling.
            self._sliced = [k for k in self._sliced if moved[k] < _BRISK]
        moved[self._sliced] = 1
        is_few = np.count_nonzero(moved < _SLOW) <= max(MAX_SLICED, 0.1 * len(moved))
        slowest = int(np.argmin(moved + self._is_standardised))
        if (
            window.number > 2
            and window.left
            and moved[slowest] < _SLOW
            and is_few
            and len(self._sliced) < MAX_SLICED
        ):
            self._sliced.append(slowest)
        elif window.number > 2:  # In the slowest direction, jumps grow as the path does.
            taken = min(steps[0] * self._step, 2 * self._path)
            factor = np.clip(math.sqrt(_BRISK / max(np.quantile(moved, 0.01), 1e-9)), 0.5, 2)
            self._path = float(np.clip(taken * factor, _QUARTER_TURN, _LONGEST_PATH))
        return self._pooled(means) + trust * self._pooled(aims - gaps), variance

    @contextmanager
    def _nudging(self) -> Iterator[_Nudging]:
        """About the points of the chains, to which the state is put back afterwards."""
        chains = self._chains
        point = chains.read(state_key(FREE))
        curvature = np.abs(self._hessian[self._diagonal]).max(axis=1)
        nudges = np.minimum(1e-6, 1e-3 / np.sqrt(curvature + 1)).clip(1e-11 * np.abs(point).max(1))

        def gradient(at: Array) -> Array:
            chains.write(state_key(FREE), at)
            chains.call(EVALUATE)
            return chains.read(adjoint_key(FREE))

        here = gradient(point)
        yield _Nudging(nudges, here, lambda x: self._pooled(here - gradient(point + x)))
        chains.write(KEPT, 0.0)
        chains.call(KEEP)

    def _differenced(self, nudging: _Nudging) -> Array:
        """The Hessian, by slots."""
        pattern, nudges = self._pattern, nudging.sizes
        colours = range(pattern.colours.max() + 1)
        changes = np.array(
            [nudging.change(np.c_[nudges * (pattern.colours == k)]) for k in colours]
        )
        hessian = np.zeros((len(self._hessian), changes.shape[-1]))
        found = changes[pattern.colours[pattern.columns], pattern.rows]
        hessian[pattern.slots] = found / nudges[pattern.columns, None]
        return hessian

    def _metric(self) -> Array:
        with self._nudging() as nudging:
            hessian = self._differenced(nudging)
            if self._regression:
                return self._regression.metric(hessian, nudging.product)
            return hessian

    def _have_funnels(self) -> NDArray[np.bool_]:
        """Find the anchored nodes whose scale may be near 0.

        Their precisions differ between chains by orders of magnitude, or all the steps of the
        recursion together are smaller than the distance between chains.
        """
        precisions, own = self._chains.read(state_key(PRIOR_PRECISION)), self._is_anchored
        spreads = np.median(precisions, axis=1) * self._chains.read(VALUES).var(axis=1)
        is_flat = np.median(spreads[own[:, 0]]) > own.sum()
        are_apart = precisions.max(axis=1) > _FUNNEL * precisions.min(axis=1)
        return np.asarray(own & np.c_[are_apart | is_flat])

    def _must_drop_anchors(self) -> bool:
        if not self._is_anchored.any():
            return False
        return bool((self._have_funnels() > self._chains.read(state_key(UNANCHORED))).any())

    def _standardise(self, centre: Array) -> None:
        """Fit each effect's stand-in to the slope and the curvature of its likelihood."""
        chains, own = self._chains, self._is_standardised[:, None]
        with self._nudging() as nudging:
            hessian, slope = self._differenced(nudging), nudging.gradient
        curvature, mean, precision = (
            chains.read(state_key(name)) for name in (CURVATURE, PRIOR_MEAN, PRIOR_PRECISION)
        )
        values, whole = chains.read(VALUES), precision + curvature
        # The Hessian's diagonal is the mean of (precision + the true curvature) / whole.
        excess = hessian[self._diagonal] - self._pooled(precision / whole)
        fitted = excess * (excess > _MIN_EXCESS) / (self._pooled(1 / whole) + 1e-300)
        points = values - self._is_relative * mean
        pulls = slope * np.sqrt(whole) + precision * (values - mean) + fitted * points
        pull = self._pooled(np.where(fitted > _MIN_EXCESS * precision, pulls, np.nan))
        if self._is_anchored.any():  # What seemed the likelihood's is also the next node's prior.
            anchor = chains.read(state_key(PULL)) + centre * self._pooled(whole**-0.5)
            followed, follows = chains.read(state_key(UNANCHORED)) > 0, self._have_funnels()
            pull = np.where(
                self._is_anchored, self._pooled(np.where(followed, values, anchor)), pull
            )
            fitted = (fitted - self._is_anchored * self._pooled(precision)).clip(0)
            fitted = np.where(followed | follows, 0, fitted)
            chains.write(state_key(UNANCHORED), follows)
        chains.write(state_key(CURVATURE), np.where(own, fitted, 0))
        chains.write(state_key(PULL), np.where(own, pull, 0))
        chains.call(UNCONSTRAIN)

    def _factorise(self, least: Array) -> None:
        """With as little added to the diagonal as makes it safely positive definite."""
        diagonal = np.abs(self._hessian[self._diagonal]).clip(1e-8)

        def fails(rungs: NDArray[np.int64]) -> NDArray[np.bool_]:
            entries = self._hessian * (rungs < len(_DAMPINGS) - 1)
            entries[self._diagonal] = (
                diagonal * (1 + _DAMPINGS[rungs] * entries.any(axis=0)) + least
            )
            self._chains.write((METRIC, "entries"), entries)
            self._chains.call(FACTORISE)
            return ~np.isfinite(self._chains.read(LOG_DETERMINANT)[0, : len(rungs)])

        rungs, last = np.zeros(self._hessian.shape[1], np.int64), len(_DAMPINGS) - 1
        while (failed := fails(rungs) & (rungs < last)).any():
            rungs += failed
        if rungs.any():  # The first to succeed after a failure is near singular.
            fails(np.minimum(rungs + (rungs > 0), last))
