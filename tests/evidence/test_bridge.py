"""The bridge on draws from NumPy: that its error is honest, and when it gives no figure."""

import numpy as np
import pytest
from scipy import signal, stats

from gibbous.evidence.bridge import Untrusted, bridge, bridge_sampling

pytestmark = pytest.mark.quick


def autoregression(rng, correlation, shape):
    noise = rng.normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise)


def test_the_error_allows_for_autocorrelation():
    """The sd of 100 scores is in this range 999 times in 1,000. Ignoring the lags fails."""
    rng, scores = np.random.default_rng(1), []
    for _ in range(100):
        drawn, proposed = autoregression(rng, 0.9, (8, 1000)), rng.normal(1, size=200)
        value, error = bridge(7 + 0.5 - drawn, 7 + 0.5 - proposed)  # N(0, 1) over N(1, 1).
        scores.append((value - 7) / error)
    assert abs(np.mean(scores)) < 0.4 and 0.75 < np.std(scores) < 1.25


def test_modes_counts_and_categories_are_fitted_together():
    rng = np.random.default_rng(2)
    side = rng.random((300, 8)) < 0.3
    points = np.stack([side, rng.normal(30 * side), rng.poisson(100, side.shape)], axis=-1)

    def log_density(x):
        side, real, count = x.T
        normal = stats.norm.logpdf(real, 30 * side)
        return 2 + stats.bernoulli.logpmf(side, 0.3) + normal + stats.poisson.logpmf(count, 100)

    value, error = bridge_sampling(log_density, points, np.array([True, False, True]), 8, rng)
    assert abs(value - 2) < 4 * error < 0.04


def test_densities_that_hardly_overlap_have_no_error():
    rng = np.random.default_rng(3)
    assert (
        bridge(32 - 8 * rng.normal(size=(8, 200)), 32 - 8 * rng.normal(8, size=3000)).error
        == np.inf
    )


def test_weight_that_only_the_proposal_finds_is_reported():
    rng = np.random.default_rng(4)
    with pytest.raises(Untrusted, match="the chains never reach"):
        bridge(rng.normal(0, 0.1, (8, 200)), np.r_[rng.normal(0, 0.1, 3000), 20])
