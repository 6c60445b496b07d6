"""Tuning a gradient block between the windows of warm-up: its metric, its step and its path."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from gibbous.lower.state import state_key
from gibbous.lower.tape import adjoint_key
from gibbous.updates.gradient.coordinates import CURVATURE, FREE, PRIOR_MEAN, PRIOR_PRECISION, PULL
from gibbous.updates.gradient.pattern import HessianPattern
from gibbous.updates.tuning import Chains, Window

Array = NDArray[np.float64]

# Workspaces, and functions of the kernel.
METRIC, CENTRE, VALUES, MOMENTS, STEP, LOG_DETERMINANT = (
    f"gradient block's {name}"
    for name in ("metric", "centre", "values", "moments", "step", "log determinant")
)
UNCONSTRAIN, EVALUATE, RESTORE, FACTORISE = "unconstrain", "evaluate", "restore", "factorise"

_QUARTER_TURN = math.pi / 2  # After which a normal that the metric fits has forgotten its start.
_LONGEST_PATH = 12 * _QUARTER_TURN
_MOST_STEPS = 200
_STANDARDISING_WINDOWS = 3
_DAMPINGS = (0, 1e-6, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100, 1e4)
_MOST_WIDENING = 30.0  # Of a variance under the metric, over what the last window saw.


class GradientTuner:
    """The metric is the mean Hessian of the negative log density, at the points of all the chains."""

    def __init__(
        self, chains: Chains, pattern: HessianPattern, is_standardised: NDArray[np.bool_]
    ) -> None:
        self._chains, self._pattern, self._is_standardised = chains, pattern, is_standardised
        self._diagonal = pattern.sparsity.starts[:-1]
        self._hessian, self._weight = np.zeros(len(pattern.sparsity.rows)), 0.0
        self._path, self._step = _QUARTER_TURN, 0.3

    def tune(self, window: Window) -> int:
        """Returns the number of steps in a path."""
        chains = self._chains
        chains.call(UNCONSTRAIN)
        mean, variance = (
            chains.read(state_key(FREE)).mean(axis=1),
            np.full(len(self._diagonal), np.inf),
        )
        if window.number:
            mean, variance = self._learn_from_window(window)
        if window.left:
            if (
                window.number < min(_STANDARDISING_WINDOWS, window.left)
                and self._is_standardised.any()
            ):
                self._standardise()
                mean[self._is_standardised], variance[self._is_standardised] = 0, np.inf
                self._weight = 0
            self._weight = self._weight * 0.7 * (window.number > 2) + 1
            self._hessian += (self._differenced()[0] - self._hessian) / self._weight
            self._factorise(1 / (_MOST_WIDENING * variance + 1e-200))
            chains.write(CENTRE, mean[:, None])
        most = min(_MOST_STEPS, 8 * 2**window.number)
        steps = min(most, math.ceil(0.85 * self._path / self._step))
        step = min(self._step * 1.1, self._path / steps) if not window.left else self._step
        chains.write(STEP, np.array([[math.log(step)], [steps], [math.log(self._path)], [0], [0]]))
        chains.write(MOMENTS, 0.0)
        return steps

    def _learn_from_window(self, window: Window) -> tuple[Array, Array]:
        """Set the step and the path. Returns the mean and the variance of the coordinates."""
        _, steps, _, count, log_step = self._chains.read(STEP)
        self._step = math.exp(np.median(log_step))
        sums = self._chains.read(MOMENTS).mean(axis=1).reshape(-1, 3).T / count[0]
        variance = np.maximum(sums[1] - sums[0] ** 2, 0)
        if window.number > 1:
            # 1 less the autocorrelation, which in the slowest direction grows as the path squared.
            moved = np.quantile(sums[2] / (2 * variance + 1e-300), 0.005)
            taken = min(steps[0] * self._step, 2 * self._path)
            wanted = taken * np.clip(math.sqrt(0.55 / max(moved, 1e-9)), 0.5, 2)
            self._path = float(np.clip(wanted, _QUARTER_TURN, _LONGEST_PATH))
        return self._chains.read(CENTRE)[:, 0] + sums[0], variance

    def _differenced(self) -> tuple[Array, Array]:
        """The mean Hessian, by slots, and the gradient in each chain."""
        chains, pattern = self._chains, self._pattern
        point = chains.read(state_key(FREE))
        nudges = np.minimum(1e-6, 1e-3 / np.sqrt(np.abs(self._hessian[self._diagonal]) + 1))
        nudges = np.maximum(nudges, 1e-11 * np.abs(point).max(axis=1))

        def gradient(at: Array) -> Array:
            chains.write(state_key(FREE), at)
            chains.call(EVALUATE)
            return chains.read(adjoint_key(FREE))

        here, changes = gradient(point), []
        for colour in range(pattern.colours.max() + 1):
            change = here - gradient(point + (nudges * (pattern.colours == colour))[:, None])
            changes.append(_finite_mean(change))
        chains.write(state_key(FREE), point)
        chains.call(RESTORE)
        hessian = np.zeros_like(self._hessian)
        found = np.array(changes)[pattern.colours[pattern.columns], pattern.rows]
        hessian[pattern.slots] = found / nudges[pattern.columns]
        return hessian, here

    def _standardise(self) -> None:
        """Fit each effect's stand-in to the slope and the curvature of its likelihood."""
        chains, own = self._chains, self._is_standardised[:, None]
        hessian, slope = self._differenced()
        curvature, mean, precision = (
            chains.read(state_key(x)) for x in (CURVATURE, PRIOR_MEAN, PRIOR_PRECISION)
        )
        values, whole = chains.read(VALUES), precision + curvature
        # The mean Hessian is the mean of (precision + the true curvature) / whole.
        excess = hessian[self._diagonal] - _finite_mean(precision / whole)
        fitted = np.maximum(excess / (_finite_mean(1 / whole) + 1e-300), 0)[:, None]
        pull = _finite_mean(slope * np.sqrt(whole) + precision * (values - mean) + fitted * values)
        chains.write(state_key(CURVATURE), np.where(own, fitted, 0))
        chains.write(state_key(PULL), np.where(own, pull[:, None], 0))
        chains.call(UNCONSTRAIN)

    def _factorise(self, least: Array) -> None:
        """With as little added to the diagonal as makes it safely positive definite."""
        diagonal = np.maximum(np.abs(self._hessian[self._diagonal]), 1e-8)
        is_trusted = True
        for damping in (*_DAMPINGS, None):
            entries = self._hessian * (damping is not None)
            entries[self._diagonal] = diagonal * (1 + (damping or 0)) + least
            self._chains.write((METRIC, "entries"), entries[:, None])
            self._chains.call(FACTORISE)
            is_definite = np.isfinite(self._chains.read(LOG_DETERMINANT)).all()
            if is_definite and is_trusted:
                return
            is_trusted = bool(
                is_definite
            )  # After a failure, the first to succeed is near singular.


def _finite_mean(by_chain: Array) -> Array:
    is_finite = np.isfinite(by_chain)
    return np.asarray(
        np.where(is_finite, by_chain, 0).sum(axis=1) / np.maximum(is_finite.sum(axis=1), 1)
    )
