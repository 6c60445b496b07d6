"""Adapting the metric, or mass matrix, of Hamiltonian Monte Carlo.

Stan inverts the covariance of the draws, which takes many draws. Here the metric is the mean
Hessian of the negative log density at the points of the chains. For a normal posterior the two are
the same, but the Hessian is sparse, and one point is enough to find it. Where it is not positive
definite, its diagonal is inflated: Marquardt, "An algorithm for least-squares estimation of
nonlinear parameters" (1963).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gibbous.adapt.chains import Chains
from gibbous.adapt.hessian import FiniteDifferences, HessianPattern
from gibbous.adapt.regression import HubRegression
from gibbous.lanes.schema import Field, Fields
from gibbous.model.tables import Floats, Integers

_DECAY = 0.7  # Of the weight of earlier windows, with each new one.
_MAX_WIDENING = 30.0  # Of a variance under the metric, over what the last window saw.
# The shares by which the diagonal is inflated, in turn. With the last, only the diagonal is kept.
_DAMPINGS = np.array([0, 1e-6, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 100, 1e4, 1e12])


class MeanHessian:
    """A weighted mean of the Hessians at the ends of windows, by slot of a pattern."""

    def __init__(self, fields: Fields, pattern: HessianPattern) -> None:
        self._pattern = pattern
        self._mean = fields.tuning("mean", len(pattern.sparsity.rows))
        self._weight = fields.tuning("weight")  # The sum of the weights in the mean.
        # For a thinned pattern: the last solution of the regression, from which the next starts.
        size = len(pattern.hubs) * pattern.sparsity.size if pattern.is_thinned else 1
        self._slopes = fields.tuning("slopes", size)

    def restart(self, chains: Chains) -> None:
        """Forget all that an earlier warm-up has learnt."""
        for field in (self._mean, self._weight, self._slopes):
            chains.write(field, 0.0)

    def curvature(self, chains: Chains) -> Floats:
        """Return the size of each diagonal entry, in the chain where it is largest."""
        return np.asarray(np.abs(chains.read(self._mean, self._pattern.diagonal)).max(axis=1))

    def add(self, chains: Chains, differences: FiniteDifferences, keeps_earlier: bool) -> None:
        """Add the Hessian at the points of the chains to the mean, or put it in its place."""
        pattern, hessian = self._pattern, differences.entries(self._pattern)
        if pattern.is_thinned:
            guess = chains.read(self._slopes)[:, 0].reshape(len(pattern.hubs), -1, 1)
            regression = HubRegression(pattern.sparsity, pattern.hubs)
            hessian, slopes = regression.metric(hessian, differences.product, guess)
            chains.write(self._slopes, slopes.mean(axis=2).reshape(-1, 1))
        weight = chains.read(self._weight)[0, 0] * _DECAY * keeps_earlier + 1
        mean = _read_shared(chains, self._mean)
        chains.write(self._mean, mean + (hessian - mean) / weight)
        chains.write(self._weight, weight)

    def set_metric(
        self, chains: Chains, variance: Floats, factorise: Callable[[Floats], NDArray[np.bool_]]
    ) -> None:
        """Make the mean the metric, with the least damping that leaves it safely positive definite.

        `factorise` takes the entries, and says for each chain whether they have a Cholesky factor.
        The `variance` of each coordinate in the last window puts a floor under its precision.
        """
        mean, slots, last = (
            _read_shared(chains, self._mean),
            self._pattern.diagonal,
            len(_DAMPINGS) - 1,
        )
        diagonal, floor = np.abs(mean[slots]).clip(1e-8), 1 / (_MAX_WIDENING * variance + 1e-200)

        def succeeds(rungs: Integers) -> NDArray[np.bool_]:
            entries = mean * (rungs < last)
            entries[slots] = diagonal * (1 + _DAMPINGS[rungs] * entries.any(axis=0)) + floor
            return factorise(entries)[: len(rungs)]

        rungs = np.zeros(mean.shape[1], np.int64)
        while (failed := ~succeeds(rungs) & (rungs < last)).any():
            rungs += failed
        if rungs.any():  # The first to succeed after a failure is near singular.
            succeeds(np.minimum(rungs + (rungs > 0), last))


def _read_shared(chains: Chains, field: Field) -> Floats:
    """Read a field, as one column if all the chains have the same."""
    values = chains.read(field)
    return values[:, :1] if (values == values[:, :1]).all() else values
