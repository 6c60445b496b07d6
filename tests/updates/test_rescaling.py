"""An indicator that picks the variance of many effects. The oracle integrates those out."""

import numpy as np
import pytest
from scipy import special, stats
from support.oracles import _assert_average, assert_posterior, model_of, run

from gibbous.updates import rescaling

Y = np.random.default_rng(0).normal(0, 0.3, 40)
PRECISIONS = np.array([1e6, 100, 30])


def assert_indicator_is_right(outcome, log_likelihoods, y):
    text = f"g ~ dcat(c(8, 1, 1)); for (i in 1:40) {{ b[i] ~ dnorm(0, tau[g]); y[i] ~ {outcome} }}"
    sampler = model_of(text, tau=PRECISIONS, y=y).compile()
    assert "jump with rescaling" in str(sampler.plan)
    draws = run(sampler, 4000, monitor="g")["g"]
    for value, chance in enumerate(special.softmax(log_likelihoods + np.log([8, 1, 1])), 1):
        _assert_average(draws == value, chance, f"P(g = {value})", largest_error=0.03)


def assert_right_with_normal_data():
    marginals = stats.norm.logpdf(Y[:, None], 0, (0.3**2 + 1 / PRECISIONS) ** 0.5)
    assert_indicator_is_right("dnorm(b[i], 1 / 0.3^2)", marginals.sum(axis=0), Y)


def test_with_normal_data():
    assert_right_with_normal_data()


def test_with_counts():
    y = np.arange(40) % 4
    scores, weights = np.polynomial.hermite_e.hermegauss(30)
    chances = stats.poisson.pmf(y[:, None, None], np.exp(scores * PRECISIONS[:, None] ** -0.5))
    assert_indicator_is_right("dpois(exp(b[i]))", np.log(chances @ weights).sum(axis=0), y)


def test_a_lost_jacobian_is_caught(monkeypatch):
    monkeypatch.setattr(rescaling, "log", lambda x: 0 * x)
    with pytest.raises(AssertionError, match="should be"):
        assert_right_with_normal_data()


def test_effects_that_read_each_other_are_left_out():
    text = """g ~ dbern(0.5); b[1] ~ dnorm(0, 1 + g)
    for (t in 2:3) { b[t] ~ dnorm(b[t-1], 1 + 3 * g) }; y ~ dnorm(b[3], 1)"""
    assert "rescaling" not in str(model_of(text, y=2).compile().plan)
    assert_posterior(text, {"y": 2})
