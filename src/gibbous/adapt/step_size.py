"""Adapting the step size of Hamiltonian Monte Carlo, by stochastic approximation.

After the n-th sweep of a window, whose proposal had the acceptance probability α, a chain sets

    log ε ← log ε + 2 (α - α*) / √(n + 6),

which converges to the step size ε at which α has the mean α*: Robbins and Monro, "A stochastic
approximation method" (1951). The next window starts from the median, over the chains, of an average
of the iterates in which the n-th has the weight n.
"""

from __future__ import annotations

import math

import numpy as np

from gibbous.adapt.chains import Chains
from gibbous.lanes.program import Function
from gibbous.lanes.schema import Fields
from gibbous.lanes.values import Value, minimum, sqrt

INITIAL_STEP = 0.3  # In coordinates that the metric has whitened.
_MIN_STEP = 1e-6
_GAIN, _DELAY = 2.0, 6.0  # As in the formula. The delay keeps the first changes moderate.
_FROZEN = 1e30  # A value of n at which the step size no longer changes.
# A path with a large error in its energy has met a stiff tail, where a chain could stick for
# hundreds of sweeps. So it counts as several rejections.
_LARGE_ERROR, _LARGE_ERROR_SCORE = 2.0, -3.0


class StepSize:
    """A step size for each chain, which aims at a `target` rate of acceptance."""

    def __init__(self, fields: Fields, target: float, max_step: float) -> None:
        self._target, self._max_step = target, max_step
        self.log_step = fields.tuning("log_step")
        self._mean_log_step = fields.tuning("mean_log_step")  # The average of the iterates.
        self._iteration = fields.tuning("iteration")  # n

    def emit_update(self, code: Function, log_ratio: Value, probability: Value) -> None:
        """Emit one Robbins-Monro step, given the log acceptance ratio and α."""
        log_step, mean, n = map(code.field, (self.log_step, self._mean_log_step, self._iteration))
        n[0] += 1.0
        is_stiff = (log_ratio < -_LARGE_ERROR) & log_ratio.is_finite()
        score = is_stiff.select(_LARGE_ERROR_SCORE, probability)
        change = (score - self._target) * _GAIN / sqrt(n[0] + _DELAY)
        log_step[0] = minimum(log_step[0] + change, math.log(self._max_step))
        mean[0] += (log_step[0] - mean[0]) * (2.0 / (n[0] + 1.0))

    def estimate(self, chains: Chains) -> float:
        """Return the step size on which the chains agree at the end of a window."""
        return max(math.exp(np.median(chains.read(self._mean_log_step))), _MIN_STEP)

    def restart(self, chains: Chains, step: float, is_frozen: bool) -> None:
        """Give every chain this step size, to adapt afresh or to keep."""
        chains.write(self.log_step, math.log(step))
        chains.write(self._mean_log_step, 0.0)
        chains.write(self._iteration, _FROZEN if is_frozen else 0.0)
