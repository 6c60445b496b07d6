"""The screen passes only what the rank diagnostics would."""

import numpy as np
import pytest
from scipy.signal import lfilter

from gibbous.results.diagnostics.estimators import mixing
from gibbous.results.diagnostics.speed import clearly_converged

pytestmark = pytest.mark.quick

COUNT, CHAINS, DRAWS = 150, 8, 500
STRENGTH = np.linspace(0, 1, COUNT)[:, None, None]
IS_FIRST = (np.arange(CHAINS) == 0)[:, None]


def noise(seed):
    return np.random.default_rng(seed).normal(size=(COUNT, CHAINS, DRAWS))


def slow(seed):
    return lfilter([0.14], [1, -0.99], noise(seed))


# Each goes from independent draws to ones that fail.
FAULTS = {
    "a shifted chain": lambda: noise(0) + STRENGTH * IS_FIRST,
    "a wide chain": lambda: noise(0) * (1 + 2 * STRENGTH * IS_FIRST),
    "a trend": lambda: noise(0) + STRENGTH * np.linspace(0, 1, DRAWS),
    "a slow part": lambda: noise(0) + STRENGTH * slow(1),
    "a slow scale": lambda: noise(0) * np.exp(STRENGTH * slow(1)),
    "a sticky tail": lambda: np.where(slow(1) > 3.5 - 2 * STRENGTH, 9, noise(0)),
    "a slow indicator": lambda: 1.0 * (noise(0) + STRENGTH * slow(1) > 0.5),
    "a sticky rare event": lambda: 1.0 * (noise(0) + 2 * STRENGTH * slow(1) > 2.5 + STRENGTH),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_nothing_passes_that_the_ranks_would_fail(fault):
    draws = FAULTS[fault]()
    bulk, tail, r_hat = mixing(draws).T
    fails, passes = (r_hat >= 1.01) | (np.minimum(bulk, tail) < 400), clearly_converged(draws, 400)
    assert fails.sum() > 10 and passes[:5].any() and not (fails & passes).any()


def test_independent_draws_pass_unless_more_is_asked_than_it_can_vouch_for():
    assert clearly_converged(noise(0), 400).mean() > 0.97
    assert not clearly_converged(noise(0), 2000).any()
    assert not clearly_converged(np.zeros((2, CHAINS, DRAWS)), 400).any()
