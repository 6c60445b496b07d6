"""Small shapes, whose draws round to a bound. The oracle integrates those draws out."""

import numpy as np
import pytest
from scipy import special, stats
from support.oracles import _assert_average, model_of, run, samplers

from gibbous.distributions.boundaries import Boundary

A = np.exp(np.linspace(-60, 6, 100_001))
VAGUE, PLAIN = stats.gamma(0.2, scale=10).logpdf(A), -A
ALL_HEADS = special.gammaln(1 + A) - special.gammaln(4 + A)
CASES = {
    "sticks": (
        """a ~ dgamma(1, 1); for (k in 1:3) { v[k] ~ dbeta(1, a) }; v[4] <- 1; p[1] <- v[1]
        for (k in 2:4) { p[k] <- v[k] * prod(1 - v[1:(k - 1)]) }
        for (i in 1:3) { y[i] ~ dcat(p[]) }""",
        [1, 1, 1],
        PLAIN + ALL_HEADS,
    ),
    "beta": (
        "a ~ dgamma(1, 1); for (k in 1:3) { v[k] ~ dbeta(1, a); y[k] ~ dbin(v[k], 3) }",
        [3, 3, 3],
        PLAIN + 3 * ALL_HEADS,
    ),
    "rescaled beta": (
        "a ~ dgamma(1, 1); v ~ dbeta(1, a); y ~ dbern(0.5 + 0.5 * v)",
        1,
        PLAIN + np.log(1 + 1 / (1 + A)),
    ),
    "gamma": (
        "a ~ dgamma(0.2, 0.1); for (k in 1:3) { r[k] ~ dgamma(a, 1); y[k] ~ dpois(r[k]) }",
        [0, 0, 0],
        VAGUE - 3 * A * np.log(2),
    ),
    "chi-square": (
        "a ~ dgamma(0.2, 0.1); for (k in 1:3) { r[k] ~ dchisqr(2 * a); y[k] ~ dpois(r[k] / 2) }",
        [0, 0, 0],
        VAGUE - 3 * A * np.log(2),
    ),
    "Dirichlet": (
        "a ~ dgamma(0.2, 0.1); w[1:3] ~ ddirch(rep(a, 3)); y[1:3] ~ dmulti(w[], 2)",
        [2, 0, 0],
        VAGUE + np.log((A + 1) / (3 * A + 1)),
    ),
}


def assert_shape_is_right(name):
    text, y, log_posterior = CASES[name]
    masses = np.cumsum(np.exp(log_posterior - log_posterior.max()) * A)
    for sampler in samplers(model_of(text, y=y)):
        draws = run(sampler, 3000, warmup=1000, monitor="a")["a"]
        for chance in 0.2, 0.5, 0.9:
            point = A[np.searchsorted(masses, chance * masses[-1])]
            _assert_average(draws <= point, chance, f"P(a <= {point:.3g})", largest_error=0.03)


@pytest.mark.parametrize("name", CASES)
def test_an_unknown_shape_has_its_posterior(name, use_heuristics):
    use_heuristics(forced_sweep="blocks")
    assert_shape_is_right(name)


@pytest.mark.parametrize("name", ["beta", "rescaled beta", "Dirichlet"])
def test_plain_rounding_is_caught(name, monkeypatch):
    monkeypatch.setattr(Boundary, "matters", lambda *_: False)
    with pytest.raises(AssertionError, match="should be"):
        assert_shape_is_right(name)


@pytest.mark.parametrize(
    ("text", "point", "chance"),
    [
        ("x ~ dbeta(1, 0.03); y ~ dnorm(sin(x), 1e-6)", 1 - 1e-12, 1 - 1e-12**0.03),
        ("x ~ dgamma(0.001, 1); y ~ dnorm(sin(x), 1e-6)", 1e-200, stats.gamma(0.001).cdf(1e-200)),
    ],
)
def test_slices_reach_the_mass_at_a_bound(text, point, chance):
    for sampler in samplers(model_of(text, y=0)):
        _assert_average(run(sampler, 2000)["x"] <= point, chance, "the share below a point")


def test_a_jump_that_draws_from_such_a_prior():
    text = "g ~ dbern(0.3); b ~ dgamma(0.001, 1); y ~ dpois(1 + g * b)"
    for sampler in samplers(model_of(text, y=0)):
        posterior = run(sampler, 2000)
        _assert_average(posterior["g"], 0.3 / (0.3 + 0.7 * 2**0.001), "P(g = 1)")
        _assert_average(posterior["b"] <= 1e-200, stats.gamma(0.001).cdf(1e-200), "P(b is tiny)")
