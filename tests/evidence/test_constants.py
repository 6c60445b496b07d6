"""Each constant of the evidence, against closed forms, enumeration and quadrature.

A model is tried as algebra leaves it, and some again with nothing integrated out, which tests the
Jacobians. An estimate must be within 4 errors: a false alarm for one seed in 16,000.
"""

import itertools

import numpy as np
import pytest
from scipy import integrate, special, stats
from support.oracles import model_of

import gibbous as gb
from gibbous.evidence.reduction import Reduction

Y = np.array([0.3, -1.2, 2.0, 0.7])
PAIRS = np.array([[0.3, 1.0], [-1.0, 0.2], [2.0, 1.1]])


def log_integral(density, lower, upper):
    return np.log(integrate.quad(density, lower, upper, epsabs=0, epsrel=1e-9)[0])


def normal(y, covariance):
    return stats.multivariate_normal(np.zeros(len(y)), covariance).logpdf(y)


def wishart_normal():
    (n, p), rate = PAIRS.shape, 2 * np.eye(2)
    gammas = special.multigammaln((3 + n) / 2, p) - special.multigammaln(3 / 2, p)
    prior, posterior = (np.linalg.slogdet(x)[1] for x in (rate, rate + PAIRS.T @ PAIRS))
    return gammas - n * p / 2 * np.log(np.pi) + 3 / 2 * prior - (3 + n) / 2 * posterior


def hidden_chain():
    paths = itertools.product((0, 1), repeat=4)
    steps = (
        np.where(np.diff(z) == 0, 0.8, 0.2).prod() * stats.norm.pdf(Y, z).prod() for z in paths
    )
    return np.log(sum(steps) / 2)


def walk():
    spread = np.tril(np.ones((4, 3)), -1)
    spread -= spread.mean(axis=0)
    return normal(Y, spread @ spread.T / 2 + np.eye(4))


# For each: the statements, the data, and the log evidence.
CASES = {
    "nothing unknown": ("y ~ dpois(2); next ~ dpois(y)", {"y": 3}, stats.poisson.logpmf(3, 2)),
    "normal, with a gap and a prediction": (
        "m ~ dnorm(0, 0.25); for (i in 1:5) { y[i] ~ dnorm(m, 1) }; new ~ dt(m, 1, 3)",
        {"y": [*Y, np.nan]},
        normal(Y, 4 + np.eye(4)),
    ),
    "a vector seen in part": (
        "y[1:3] ~ dmnorm(zero[], P[, ])",
        {"y": [1, np.nan, -1], "zero": np.zeros(3), "P": np.linalg.inv(1 + np.eye(3))},
        normal([1, -1], 1 + np.eye(2)),
    ),
    "uniform and binomial": ("p ~ dunif(0, 1); y ~ dbin(p, 9)", {"y": 2}, -np.log(10)),
    "a truncated prior": (
        "r ~ dgamma(2, 1) T(1, 4); y ~ dpois(r)",
        {"y": 5},
        log_integral(lambda r: stats.gamma.pdf(r, 2) * stats.poisson.pmf(5, r), 1, 4)
        - np.log(np.diff(stats.gamma.cdf([1, 4], 2))[0]),
    ),
    "a variance": (
        "v ~ dpar(1, 0.5); y ~ dunif(0, v); t ~ dgamma(2, 3); w ~ dnorm(0, t)",
        {"y": 2, "w": 1},
        np.log(0.5 / 8) + stats.t.logpdf(1, 4, scale=np.sqrt(1.5)),
    ),
    "a Weibull prior": (
        "s ~ dweib(2, 3); y ~ dexp(s^2)",
        {"y": 2},
        np.log(3 / 25),
    ),
    "a simplex with a pinned share": (
        "p[1:4] ~ ddirch(a[]); y[1:4] ~ dmulti(p[], 7)",
        {"a": [1, 2, 0, 0.5], "y": [4, 1, 0, 2]},
        stats.dirichlet_multinomial.logpmf([4, 1, 2], [1, 2, 0.5], 7),
    ),
    "a matrix": (
        "P[1:2, 1:2] ~ dwish(R[, ], 3); for (i in 1:3) { y[i, 1:2] ~ dmnorm(zero[], P[, ]) }",
        {"y": PAIRS, "R": 2 * np.eye(2), "zero": [0, 0]},
        wishart_normal(),
    ),
    "labels in a chain": (
        "z[1] ~ dbern(0.5); for (t in 2:4) { z[t] ~ dbern(0.2 + 0.6 * z[t - 1]) }"
        "for (t in 1:4) { y[t] ~ dnorm(z[t], 1) }",
        {"y": Y},
        hidden_chain(),
    ),
    "a count": (
        "n ~ dpois(30); for (j in 1:2) { y[j] ~ dbin(0.4, n) }",
        {"y": [9, 14]},
        np.log(
            stats.poisson.pmf(N := np.arange(200), 30)
            @ stats.binom.pmf([[9], [14]], N, 0.4).prod(0)
        ),
    ),
    "labels beside a conjugate rate": (
        "r ~ dgamma(2, 1); for (i in 1:2) { z[i] ~ dbern(0.3); y[i] ~ dpois(r * (1 + z[i])) }",
        {"y": [1, 4]},
        log_integral(
            lambda r: (
                stats.gamma.pdf(r, 2)
                * ([0.7, 0.3] @ stats.poisson.pmf([1, 4], [[r], [2 * r]])).prod()
            ),
            0,
            50,
        ),
    ),
    "a censored value": (
        "t ~ dweib(2, 0.5); late ~ dinterval(t, 1.5)",
        {"late": 1},
        -0.5 * 1.5**2,
    ),
}

ESTIMATED = {
    "truncated data": (
        "m ~ dunif(-2, 3); for (i in 1:4) { y[i] ~ dnorm(m, 1) T(-1.5, ) }",
        {"y": Y},
        log_integral(
            lambda m: stats.norm.pdf(Y, m).prod() / stats.norm.sf(-1.5, m) ** 4 / 5, -2, 3
        ),
    ),
    "a sum of zero": (
        "x[1:4] ~ drw1(2, times[]); for (i in 1:4) { y[i] ~ dnorm(x[i], 1) }",
        {"y": Y, "times": [1, 2, 3, 4]},
        walk(),
    ),
    "a variance over normal effects": (
        "s ~ dunif(0, 3); for (i in 1:4) { x[i] ~ dnorm(0, 1 / s^2); y[i] ~ dnorm(x[i], 1) }",
        {"y": Y},
        log_integral(lambda s: stats.norm.pdf(Y, 0, np.hypot(s, 1)).prod() / 3, 0, 3),
    ),
}


def check(evidence, expected):
    assert 0 < evidence.error < 0.03
    assert abs(evidence.value - expected) < 4 * evidence.error


@pytest.mark.parametrize("name", CASES)
def test_what_algebra_can_integrate_is_exact(name):
    text, data, expected = CASES[name]
    evidence = model_of(text, **data).log_evidence(seed=1)
    assert (evidence.error, evidence.method[:11]) == (0, "It is exact")
    assert evidence.value == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("name", ESTIMATED)
def test_the_rest_is_within_its_error(name):
    text, data, expected = ESTIMATED[name]
    check(model_of(text, **data).log_evidence(seed=1, progress=False), expected)


def test_each_kind_of_coordinate_has_its_whole_jacobian(monkeypatch):
    """Independent models side by side have the sum of their log evidences."""
    monkeypatch.setattr(Reduction, "_integrate", lambda self: None)
    monkeypatch.setattr(Reduction, "_sum_latent_data", lambda self: None)
    names = "a simplex with a pinned share", "a matrix", "a count", "labels in a chain"
    texts, data = [], {}
    for k, (text, given, _) in enumerate(CASES[name] for name in names):
        texts.append(text.replace("y[", f"y{k}["))
        data |= {name.replace("y", f"y{k}"): x for name, x in given.items()}
    evidence = model_of("\n".join(texts), **data).log_evidence(seed=1, progress=False)
    check(evidence, sum(CASES[name][2] for name in names))


def test_a_bare_density_has_its_normalising_constant():
    model = gb.Model.from_density("3 * exp(-x^4 - x * y)", {"x": "(1, 2)", "y": "(1, inf)"})
    evidence = model.log_evidence(seed=1, progress=False)
    check(evidence, log_integral(lambda x: 3 * np.exp(-(x**4) - x) / x, 1, 2))
    assert str(evidence).startswith("The log normalising constant is ")


def test_an_unknown_beyond_the_range_of_a_double_is_held_as_its_logarithm():
    """With so small a shape, r^0.001 is nearly uniform from 0 to about 1."""

    def density(t):
        return np.exp(0.001 * (t + np.log(0.001)) - 0.001 * np.exp(t) - 3 * np.exp(0.001 * t))

    parts = log_integral(density, -30_000, -50), log_integral(density, -50, 15)
    model = model_of("r ~ dgamma(0.001, 0.001); y ~ dpois(3 * r^0.001)", y=0)
    evidence = model.log_evidence(seed=1, progress=False)
    assert "over log(r)" in evidence.method
    check(evidence, np.logaddexp(*parts) - special.gammaln(0.001))
