"""Stepping stones, on models that are small enough to have an answer and are denied a bridge."""

import numpy as np
import pytest
from scipy import special, stats
from support.oracles import model_of

import gibbous as gb


@pytest.fixture(autouse=True)
def no_bridge(use_heuristics):
    use_heuristics(max_bridge_coordinates=0, max_evidence_states=1)


def check(model, expected, start):
    evidence = model.log_evidence(seed=1, error=0.06)
    assert f"stepping stones from {start}" in evidence.method
    assert abs(evidence.value - expected) < 4 * evidence.error < 0.25


def test_a_fitted_reference_keeps_every_constant_and_both_modes():
    x, step = np.linspace(-3, 3, 6001, retstep=True)
    terms = stats.norm.logpdf(x, 0.1, 2) + stats.norm.logpdf(4, x * x, 0.2)
    model = model_of("x ~ dnorm(0.1, 0.25); y ~ dnorm(x * x, 25); c ~ dpois(2)", y=4, c=5)
    check(
        model, special.logsumexp(terms) + np.log(step) + stats.poisson.logpmf(5, 2), "a reference"
    )


def test_the_prior_as_reference_counts_both_numberings():
    text = """for (k in 1:2) { m[k] ~ dnorm(0, 0.04) }
    for (i in 1:4) { z[i] ~ dcat(w[]); y[i] ~ dnorm(m[z[i]], 1) }"""
    y = np.array([-6, -5, 5, 6.5])
    pairs = stats.multivariate_normal.logpdf(y.reshape(2, 2), None, np.eye(2) + 25)
    check(model_of(text, y=y, w=[1, 1]), pairs.sum() + np.log(2 / 16), "the prior")


def test_a_model_that_no_method_reaches_is_told_why():
    model = model_of("x[1:3] ~ ddirch(a[])", a=[2, 3, 4], x=[0.2, np.nan, np.nan])
    with pytest.raises(gb.GibbousError, match=r"only in part.* no reference density for x"):
        model.log_evidence(seed=1)
