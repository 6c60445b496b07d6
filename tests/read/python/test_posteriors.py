"""Each feature of the API gives the posterior that algebra or quadrature does."""

import numpy as np
import pytest
from scipy import stats

import gibbous as gb
from gibbous import dist, math

GRID = np.linspace(-8, 12, 4001)


def check(m, **exact):
    """Means within 5 Monte Carlo errors."""
    fit = m.build().sample(1000, warmup=200, seed=1, progress=False)
    for name, mean in exact.items():
        table = gb.summary(fit, name).dropna(subset="mcse_mean")
        assert len(table) == np.size(mean)
        assert (abs(table["mean"] - np.ravel(mean)) < 5 * table["mcse_mean"]).all(), table


def mean_under(log_density):
    return np.average(GRID, weights=np.exp(log_density - log_density.max()))


def test_censoring_and_truncation():
    y, limit = np.array([0.5, np.nan, 1.2, np.nan]), np.array([9, 2, 0, 3])
    m = gb.Builder()
    a, b = (m.random(name, dist.Normal(sd=3)) for name in "ab")
    m.random("y", dist.Normal(mean=a, sd=1).censored(above=limit), observed=y)
    m.random("w", dist.Normal(mean=b, sd=1).truncated(lower=0), observed=y[::2])
    own = stats.norm(GRID, 1)
    shared = stats.norm(0, 3).logpdf(GRID) + own.logpdf(0.5) + own.logpdf(1.2)
    censored, truncated = shared + own.logsf(2) + own.logsf(3), shared - 2 * own.logsf(0)
    check(m, a=mean_under(censored), b=mean_under(truncated))


@dist.custom()
def Gumbel(x, *, location, scale=1.0):
    z = (x - location) / scale
    return -z - math.exp(-z) - math.log(scale)


def test_a_custom_distribution_with_a_missing_value():
    m = gb.Builder()
    mu = m.random("mu", Gumbel(location=0))
    m.random("y", Gumbel(location=mu, scale=2), observed=[3, 1, np.nan])
    own = stats.gumbel_r(GRID, 2)
    mean = mean_under(stats.gumbel_r.logpdf(GRID) + own.logpdf(3) + own.logpdf(1))
    check(m, mu=mean, y=mean + 2 * np.euler_gamma)


def test_supports_and_factors_alone():
    m = gb.Builder()
    x = m.random("x", dist.Flat(lower=0))
    m.factor("gamma", 2 * math.log(x) - x)
    spins = m.random("spins", dist.Flat(lower=0, upper=1, integer=True), shape=2)
    m.factor("coupling", spins[m.data("left", [0])] * spins[1:] + spins[0])
    weights = np.exp([0, 0, 1, 2])  # Of 00, 01, 10 and 11.
    check(m, x=3, spins=weights @ [[0, 0], [0, 1], [1, 0], [1, 1]] / weights.sum())


def test_recursions():
    y = np.array([0.3, 1.1, 0.4, 2.0])
    m = gb.Builder()
    steps, path = m.random("steps", dist.Normal(sd=1), shape=4), m.array("path", shape=4)
    path[1:] = 0.5 * path[:-1] + steps[1:]
    path[0] = steps[0]
    m.random("y", dist.Normal(mean=path, sd=1), observed=y)
    phi, series = m.random("phi", dist.Normal(sd=1)), m.array("series", observed=y)
    for t in (3, 1, 2):
        series[t] = dist.Normal(mean=phi * series[t - 1], sd=1)
    psi, lagged = m.random("psi", dist.Normal(sd=1)), m.data("lagged", y)
    m.random("next", dist.Normal(mean=psi * lagged[:-1], sd=1), observed=lagged[1:])
    root = np.linalg.inv(np.eye(4) - 0.5 * np.eye(4, k=-1))
    prior, slope = root @ root.T, y[1:] @ y[:-1] / (1 + y[:-1] @ y[:-1])
    check(m, path=prior @ np.linalg.solve(prior + np.eye(4), y), phi=slope, psi=slope)


def test_observed_categories_and_a_conjugate_variance():
    m = gb.Builder()
    shares = m.random("shares", dist.Dirichlet(concentration=1), shape=(2, 3))
    m.random("z", dist.Categorical(weights=shares[[0, 0, 1]]), observed=[0, 0, 2])
    v = m.random("v", dist.InverseGamma(shape=4, scale=2))
    m.random("y", dist.Normal(sd=math.sqrt(v)), observed=[1, -3])
    model = m.build()
    assert [model.conditional(x).family for x in ("shares", "v")] == ["Dirichlet", "InverseGamma"]
    check(m, shares=[[0.6, 0.2, 0.2], [0.25, 0.25, 0.5]], v=7 / 4)


@pytest.mark.parametrize("size", [2, 3])
def test_an_unknown_index(size):
    m, means = gb.Builder(), np.arange(size) * 1.5
    z = m.random("z", dist.Categorical(weights=1 + np.arange(size)))
    m.random("y", dist.Normal(mean=math.constant(means)[z], sd=1), observed=0.4)
    weights = (1 + np.arange(size)) * stats.norm.pdf(0.4 - means)
    check(m, z=np.average(range(size), weights=weights))


@dist.custom(lower=0)
def Rayleigh(x, *, variance):
    return math.log(x / variance) - x**2 / (2 * variance)


def test_a_custom_outcome_is_never_left_out_of_predictions_in_silence():
    m = gb.Builder()
    v = m.random("v", dist.Gamma(shape=3, rate=1))
    m.random("speed", Rayleigh(variance=v), observed=[1.2, 0.4])
    m.random("count", dist.Poisson(rate=v), observed=[2, 1])
    model = m.build()
    with pytest.warns(gb.GibbousWarning, match="speed cannot be drawn: dist.custom") as heard:
        prior = model.sample_prior_predictive(4000, seed=1)
    assert len(heard) == 1 and float(prior["prior"]["v"].mean()) == pytest.approx(3, abs=0.15)
    fit = model.sample(5, seed=1, progress=False)
    with pytest.warns(gb.GibbousWarning, match="speed cannot be drawn"):
        assert [*model.sample_posterior_predictive(fit)["posterior_predictive"].data_vars] == [
            "count"
        ]
    with pytest.raises(gb.GibbousError, match="speed cannot be drawn"):
        model.sample_prior_predictive(var_names="speed")
