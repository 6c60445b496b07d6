"""Each kind of update: that it is chosen, and that it is right, also under vague priors."""

import numpy as np
import pytest
from scipy import special, stats
from support.oracles import assert_agrees, assert_follows, model_of, run, samplers
from support.particles import Particles

DATA = {"a": [1, 2, 1], "o": [0, 0], "R": [[2, 0.5], [0.5, 1]], "y": 1}
KINDS = {
    "x ~ dbern(0.3); y ~ dnorm(x, 1)": "enumeration",
    "x ~ dcat(a[]); y ~ dnorm(x, 1)": "enumeration",
    "x ~ dbin(0.3, 8); y ~ dt(x, 1, 3)": "enumeration",
    "x ~ dpois(30); y ~ dt(x / 20, 9, 3)": "slice sampling",
    "x ~ dnorm(0, 1); y ~ dbern(ilogit(x))": "slice sampling",
    "x ~ dgamma(2, 1); y ~ dt(x, 1, 3)": "slice sampling",
    "x ~ dbeta(2, 1); y ~ dt(x, 9, 3)": "slice sampling",
    "x[1:2] ~ dmnorm(o[], R[,]); y ~ dbern(ilogit(x[1] * x[2]))": "slice sampling",
    "x[1:3] ~ ddirch(a[]); y ~ dt(x[1], 4, 3)": "slice sampling of each share against the others",
    "x[1:3] ~ dmulti(a[], 9); y ~ dt(x[1], 1, 3)": "slice sampling of exchanges between pairs",
    "x[1:2,1:2] ~ dwish(R[,], 3); y ~ dt(x[1,2], 1, 3)": "slice sampling of its Cholesky factor",
}


@pytest.mark.parametrize("text", KINDS)
def test_a_kind_of_update_is_chosen_and_is_right(text):
    data = {name: x for name, x in DATA.items() if f"{name}[" in text or name == "y"}
    model, particles = model_of(text, **data), Particles(text, data, 100_000)
    assert {x.update.method for x in model.compile("textbook").plan.choices} == {KINDS[text]}
    for sampler in samplers(model):
        assert_agrees(run(sampler, 1000), particles)


@pytest.mark.parametrize("order", ["random", ["t", "m"]])
def test_the_order_of_a_sweep_does_not_change_the_posterior(order):
    text, data = "m ~ dnorm(0, 1); t ~ dgamma(2, 1); y ~ dt(m, t, 4); w ~ dnorm(m, t)", {"y": 2}
    sampler = model_of(text, w=1, **data).compile("textbook", order=order)
    assert_agrees(run(sampler), Particles(text, data | {"w": 1}))


class OnGrid:
    """A law by quadrature."""

    def __init__(self, points, log_density):
        weights = np.exp(log_density - log_density.max())
        self.points, self.below = points, (weights.cumsum() - weights / 2) / weights.sum()

    def cdf(self, x):
        return np.interp(x, self.points, self.below)

    def ppf(self, p):
        return np.interp(p, self.below, self.points)


# A model in x, the range of x, and its log posterior.
VAGUE = {
    "separation": (
        "x ~ dnorm(0, 1e-6); for (i in 1:3) { y[i] ~ dbern(ilogit(x * i)) }",
        (-50, 7000),
        lambda x: -x * x / 2e6 + sum(special.log_expit(x * i) for i in (1, 2, 3)),
    ),
    "separation under a probit": (
        "x ~ dnorm(0, 1e-4); for (i in 1:3) { y[i] ~ dbern(1 - phi(x * i)) }",
        (-700, 20),
        lambda x: -x * x / 2e4 + sum(special.log_ndtr(-x * i) for i in (1, 2, 3)),
    ),
    "an offset whose exponential overflows": (
        "x ~ dnorm(0, 1e-6); for (i in 1:3) { y[i] ~ dpois(exp(x + 800 + i)) }",
        (-815, -797),
        lambda x: -x * x / 2e6 + sum(x - np.exp(x + 800 + i) for i in (1, 2, 3)),
    ),
    "an overflow in a row of no weight": (
        "x ~ dnorm(0, 1); for (i in 1:3) { y[i] ~ dpois(exp(x + i));"
        "w[i] ~ dpois(e[i] * exp(x + 999 * (1 - e[i]))) }",
        (-8, 3),
        lambda x: -x * x / 2 + sum(x - np.exp(x + i) for i in (1, 2, 3)) + 6 * x - 2 * np.exp(x),
    ),
    "a narrow posterior far from the prior's centre": (
        "x ~ dnorm(0, 1e-10); for (i in 1:3) { y[i] ~ dlogis(x - 1e4, 1000) }",
        (10000.98, 10001.02),
        lambda x: 3 * stats.logistic.logpdf(1, x - 1e4, 1e-3),
    ),
    "a scale with a wide uniform prior": (
        "x ~ dunif(0, 1e6); for (i in 1:3) { y[i] ~ dlogis(0, 1 / x) }",
        (1e-3, 2000),
        lambda x: 3 * stats.logistic.logpdf(1, 0, x),
    ),
}


@pytest.mark.parametrize("name", VAGUE)
def test_a_vague_prior(name):
    text, ends, log_density = VAGUE[name]
    grid = np.linspace(*ends, 200_000)
    data = {"y": [1, 1, 1]} | ({"e": [1, 0, 1], "w": [2, 0, 4]} if "w[" in text else {})
    for sampler in samplers(model_of(text, **data)):
        assert_follows(run(sampler, 1000, warmup=500)["x"], OnGrid(grid, log_density(grid)))


def test_one_sweep_from_exact_draws_leaves_them_exact():
    """Invariance itself, which needs no mixing: each chain starts at its own posterior draw."""
    text = """p ~ dbeta(2, 2); for (k in 1:2) { r[k] ~ dgamma(2 * k, 1) }
        for (i in 1:2) { z[i] ~ dbern(p); y[i] ~ dpois(r[z[i] + 1]) }"""
    particles = Particles(text, {"y": [1, 5]})
    drawn = np.transpose(list(particles.drawn.values()))
    starts = np.random.default_rng(1).choice(drawn, 960, p=particles.weights)
    inits = [{"p": x[0], "r": x[1:3], "z": x[3:]} for x in starts]
    sampler = model_of(text, y=[1, 5]).compile("textbook")
    after = run(sampler, 1, warmup=0, chains=len(inits), inits=inits)
    assert_agrees({name: x.reshape(64, 15, *x.shape[2:]) for name, x in after.items()}, particles)
