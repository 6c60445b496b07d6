"""The scale of the eight schools against quadrature, down the neck of the funnel.

The figures are those of Rubin, "Estimation in parallel randomized experiments" (1981).
"""

import functools

import numpy as np
import pytest
from scipy import integrate, special, stats
from support.blocks import planned, run_blocks
from support.oracles import _assert_average, model_of

from gibbous.adapt.trajectory import Trajectory
from gibbous.updates.hmc import kernel

EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18])
SUCCESSES = np.array([9, 5, 3, 6, 4, 4, 8, 6])
FORMS = {
    "centred": "theta[j] ~ dnorm(mu, pow(scale, -2))",
    "non-centred": "e[j] ~ dnorm(0, 1); theta[j] <- mu + scale * e[j]",
}
pytestmark = pytest.mark.usefixtures("blocks_alone")


def schools(form, unit, likelihood, **data):
    priors = f"mu ~ dnorm(0, {unit**-2}); scale ~ dt(0, {unit**-2}, 1) T(0, )"
    return model_of(f"{priors}; for (j in 1:8) {{ {FORMS[form]}; y[j] ~ {likelihood} }}", **data)


def normal_likelihood(mu, scale):
    return stats.norm.pdf(EFFECTS, mu[:, None], np.hypot(ERRORS, scale)).prod(axis=1)


def binomial_likelihood(mu, scale):
    nodes, weights = special.roots_hermitenorm(100)
    p = special.expit(mu[:, None, None] + scale * nodes)
    return ((p ** SUCCESSES[:, None] * (1 - p) ** (12 - SUCCESSES[:, None])) @ weights).prod(axis=1)


@functools.cache
def quadrature(likelihood, unit):
    """A grid of scales, and the posterior's CDF on it."""
    mu, logs = unit * np.linspace(-5, 5, 101), np.linspace(-12, 3.5, 300)
    heights = [stats.norm.pdf(mu / unit) @ likelihood(mu, unit * x) for x in np.exp(logs)]
    cdf = integrate.cumulative_simpson(heights / np.cosh(logs), initial=0)
    return unit * np.exp(logs), cdf / cdf[-1]


def assert_scale(sampler, likelihood, unit):
    draws = run_blocks(sampler, 3000, warmup=1000, monitor="scale")["scale"]
    grid, cdf = quadrature(likelihood, unit)
    for k in cdf.searchsorted([0.002, 0.01, 0.05, 0.5, 0.95]):
        _assert_average(draws <= grid[k], cdf[k], f"P(scale <= {grid[k]:.3g})", largest_error=0.005)


def binomial_schools(form):
    return planned(schools(form, 1, "dbin(ilogit(theta[j]), 12)", y=SUCCESSES), "gradient block")


@pytest.mark.parametrize("form", FORMS)
def test_a_normal_likelihood(form):
    model = schools(form, 5, "dnorm(theta[j], pow(error[j], -2))", y=EFFECTS, error=ERRORS)
    assert_scale(planned(model, "integrated out to move scale"), normal_likelihood, 5)


@pytest.mark.parametrize("form", FORMS)
def test_a_binomial_likelihood(form):
    assert_scale(binomial_schools(form), binomial_likelihood, 1)


@pytest.fixture
def with_line_slices(monkeypatch):
    """The first two coordinates and the last are sliced from the start."""
    restart = Trajectory.restart

    def sliced(self, chains):
        restart(self, chains)
        self.set_sliced(chains, [0, 1, 9])

    monkeypatch.setattr(Trajectory, "restart", sliced)


def test_line_slices(with_line_slices):
    assert_scale(binomial_schools("centred"), binomial_likelihood, 1)


def test_line_slices_on_the_wrong_density_are_caught(with_line_slices, monkeypatch):
    step = kernel.slice_step
    monkeypatch.setattr(kernel, "slice_step", lambda *x: step(*x[:-1], lambda t: 0.9 * x[-1](t)))
    with pytest.raises(AssertionError, match="should be"):
        assert_scale(binomial_schools("centred"), binomial_likelihood, 1)
