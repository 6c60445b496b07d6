"""Blocks on models that likelihood weighting cannot reach: vague, improper or constrained ones."""

import itertools

import numpy as np
import pytest
from scipy import special, stats
from support.blocks import planned, run_blocks
from support.oracles import _assert_average, assert_follows, assert_moments, model_of

import gibbous as gb

pytestmark = pytest.mark.usefixtures("blocks_alone")
REGRESSION = "for (i in 1:length(y)) { y[i] ~ dnorm(inprod(x[i,], b[]), tau) }"
# Three areas in a row, and one with no neighbours.
MAP = "u[1:4] ~ car.normal(c(2, 1, 3, 2), rep(1, 4), c(1, 2, 1, 0), tau)"


def test_a_regression_on_data_near_a_million():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(30), 2000 + np.arange(30), rng.normal(size=30)]
    y = x @ [1e6, 3, 1] + rng.normal(size=30) / 10
    text = "for (j in 1:3) { b[j] ~ dflat() }; tau ~ dgamma(1, 0.01);" + REGRESSION
    found = run_blocks(planned(model_of(text, x=x, y=y), "to move tau"))
    best, (squares,), *_ = np.linalg.lstsq(x, y)
    shape, rate = 1 + 27 / 2, 0.01 + squares / 2
    assert_follows(found["tau"], stats.gamma(shape, scale=1 / rate))
    scales = np.sqrt(np.diag(np.linalg.inv(x.T @ x)) * rate / shape)
    for j in range(3):
        assert_follows(found["b"][..., j], stats.t(2 * shape, best[j], scales[j]))


def test_collinear_columns_with_vague_priors():
    rng = np.random.default_rng(0)
    x = np.c_[np.ones(20), np.arange(20) % 2, 1 - np.arange(20) % 2]
    y, text = rng.normal(size=20), "for (j in 1:3) { b[j] ~ dnorm(0, 1e-6) };" + REGRESSION
    b = run_blocks(planned(model_of(text, x=x, y=y, tau=4), "Gaussian block"))["b"]
    covariance = np.linalg.inv(4 * x.T @ x + 1e-6 * np.eye(3))
    for contrast in np.array([[1, 0, 0], [1, 1, 0], [0, 1, -1]]):
        mean, variance = contrast @ covariance @ x.T @ y * 4, contrast @ covariance @ contrast
        assert_moments(b @ contrast, mean, variance**0.5)


def test_a_long_state_space_model():
    y = np.cumsum(np.random.default_rng(0).normal(size=60))
    y[20:30] = np.nan
    text = """q ~ dgamma(2, 2); x[1] ~ dnorm(0, q); for (t in 2:60) { x[t] ~ dnorm(x[t-1], q) }
    for (t in 1:60) { y[t] ~ dnorm(x[t], 1) }"""
    found = run_blocks(planned(model_of(text, y=y), "to move q"))
    times, grid = np.flatnonzero(y == y) + 1, np.linspace(0.05, 8, 200)
    covariances = np.minimum.outer(times, times) / grid[:, None, None] + np.eye(50)
    solved = np.linalg.solve(covariances, y[times - 1])
    heights = -(solved @ y[times - 1] + np.linalg.slogdet(covariances)[1]) / 2
    weights = special.softmax(heights + stats.gamma(2, scale=0.5).logpdf(grid))
    mean = weights @ grid
    assert_moments(found["q"], mean, (weights @ (grid - mean) ** 2) ** 0.5)
    in_the_gap = weights @ (solved @ np.minimum(times, 25) / grid)
    _assert_average(found["x"][..., 24], in_the_gap, "the mean of x[25]")


def test_effects_that_sum_to_zero_with_an_area_pinned():
    text = f"tau ~ dgamma(3, 2); {MAP}; for (i in 1:4) {{ y[i] ~ dpois(2 * exp(u[i])) }}"
    y = np.array([5, 1, 2, 3])
    found = run_blocks(planned(model_of(text, y=y), "u[1:4]: gradient block"))
    assert not found["u"][..., 3].any()
    assert np.abs(found["u"].sum(axis=-1)).max() < 1e-9
    a, b = np.reshape(np.meshgrid(*[np.linspace(-4, 4, 201)] * 2), (2, -1))
    u = np.c_[a, b, -a - b]
    rate = 2 + (np.diff(u) ** 2).sum(axis=1) / 2
    weights = special.softmax((y[:3] * u - 2 * np.exp(u)).sum(axis=1) - 4 * np.log(rate))
    for k, mean in enumerate(weights @ u):
        assert_moments(found["u"][..., k], mean, (weights @ (u[:, k] - mean) ** 2) ** 0.5)
    _assert_average(found["tau"], weights @ (4 / rate), "the mean of tau")


def test_fixed_sums_beside_a_block():
    text = """m ~ dnorm(0, 1); a ~ dnorm(m, 1); b ~ dnorm(0, 1); total ~ dsum(a, b)
    for (j in 1:3) { n[j] ~ dpois(j) }; count ~ dsum(n[1], n[2], n[3])"""
    found = run_blocks(planned(model_of(text, total=3, count=7), "exchanges", "Gaussian block"))
    np.testing.assert_allclose(found["a"] + found["b"], 3, atol=2e-6)
    assert (found["n"].sum(axis=-1) == 7).all()
    assert_follows(found["a"], stats.norm(2, (2 / 3) ** 0.5))
    assert_follows(found["m"], stats.norm(1, (2 / 3) ** 0.5))
    for j in range(3):
        assert_follows(found["n"][..., j], stats.binom(7, (j + 1) / 6))


def test_each_history_of_the_redrawn_states_is_as_likely_as_enumeration_says():
    text = """p ~ dbeta(2, 1); z[1] ~ dbern(0.5)
    for (t in 2:4) { z[t] ~ dbern(ifelse(z[t-1], p, 0.3)); y[t] ~ dbern(0.1 + p * z[t] / 2) }"""
    model = model_of(text, y=[np.nan, 1, np.nan, 0])
    z = run_blocks(planned(model, "z summed out"), 2000)["z"]
    nodes, weights = special.roots_sh_legendre(4)  # Exact for these polynomials.
    histories = list(itertools.product((0, 1), repeat=4))
    heights = [[model.log_density({"p": p, "z": x}) for p in nodes] for x in histories]
    chances = np.exp(heights) @ weights
    for history, chance in zip(histories, chances / chances.sum(), strict=True):
        _assert_average((z == history).all(axis=-1), chance, f"P({history})", largest_error=0.003)


def test_a_bare_density():
    variables = {"x": "(0, y)", "y": "(0, inf)"}
    model = gb.Model.from_density("exp(-x^3 - y^3) * (x * y)^2", variables=variables)
    found = run_blocks(planned(model))
    assert_follows(found["x"] ** 3, stats.expon(scale=0.5))
    assert_follows(found["y"] ** 3 - found["x"] ** 3, stats.expon())
