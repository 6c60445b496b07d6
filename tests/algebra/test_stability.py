"""Log densities keep their tails, however they are written. The oracle is mpmath, at 3,000 bits."""

import random

import mpmath as mp
import numpy as np
import pytest
from scipy import stats
from support.oracles import assert_follows, model_of, run
from support.random_expressions import evaluate, random_expression
from support.rotation import half_of

from gibbous.algebra import stability
from gibbous.algebra.expressions import Ref, log
from gibbous.algebra.intervals import Interval, interval
from gibbous.algebra.rewrite import refs

FAR, NEAR = (-900, -60, -12, -0.3, 1.5, 12, 60, 900), (-45, -12, -0.3, 1.5, 12, 45)
E, PHI, GAMMA = mp.exp, mp.ncdf, mp.loggamma


def ilogit(x):
    return 1 / (1 + E(-x))


def negative_binomial(b, y=3, mean=4):
    r = E(b)
    ways = GAMMA(y + r) - GAMMA(r) - GAMMA(y + 1)
    return E(ways + r * mp.log(r / (r + mean)) + y * mp.log(mean / (r + mean)))


def beta_binomial(b):
    u, v = E(b) / 4, 3 * E(b) / 4
    return 10 * E(
        GAMMA(u + 2) + GAMMA(v + 3) - GAMMA(u + v + 5) + GAMMA(u + v) - GAMMA(u) - GAMMA(v)
    )


@mp.workprec(60)
def truncated_gamma(shape, rate):
    return E(-rate) / mp.quad(lambda x: x ** (shape - 1) * E(-rate * x), [0.5, 2])


def student(b):
    n = E(b)
    return E(GAMMA((n + 1) / 2) - GAMMA(n / 2)) / mp.sqrt(n * mp.pi) * (1 + 4 / n) ** (-(n + 1) / 2)


def ordinal(cdf, y):
    return lambda b: (cdf(y - b) if y < 4 else 1) - (cdf(y - 1 - b) if y > 1 else 0)


CUMULATIVE = "for (k in 1:3) { LINK(Q[k]) <- k - b }; p[1] <- Q[1]; y ~ dcat(p[]); "
MIDDLE = "for (k in 2:3) { p[k] <- Q[k] - Q[k - 1] }; "
ORDINAL = {
    "1 - Q": CUMULATIVE + MIDDLE + "p[4] <- 1 - Q[3]",
    "1 - sum": CUMULATIVE + MIDDLE + "p[4] <- 1 - sum(p[1:3])",
    "Q - sum": CUMULATIVE + "p[2] <- Q[2] - p[1]; p[3] <- Q[3] - p[1] - p[2]; p[4] <- 1 - Q[3]",
    "last Q": CUMULATIVE + "Q[4] <- 1; for (k in 2:4) { p[k] <- Q[k] - Q[k - 1] }",
    "max": CUMULATIVE + "for (k in 2:3) { p[k] <- max(0, Q[k] - Q[k - 1]) }; p[4] <- 1 - Q[3]",
}
SOFTMAX = "for (k in 1:3) { e[k] <- exp(k * b); p[k] <- e[k] / sum(e[]) }; y ~ dcat(p[])"
BY_HAND = "r <- exp(b); y ~ dloglik(loggam(3 + r) - loggam(r) - logfact(3) + TERMS)"

# The model, y, the likelihood as a function of b, and where to try it.
CASES = {
    "logistic by hand, 1": ("y ~ dbern(exp(b) / (1 + exp(b)))", 1, ilogit, FAR),
    "logistic by hand, 0": ("y ~ dbern(exp(b) / (exp(b) + 1))", 0, lambda b: ilogit(-b), FAR),
    "reciprocal": ("y ~ dbin(1 / (1 + exp(-b)), 2)", 1, lambda b: 2 * ilogit(b) * ilogit(-b), FAR),
    "two exponentials": (
        "y ~ dbern(exp(b) / (exp(b) + exp(-b)))",
        0,
        lambda b: ilogit(-2 * b),
        FAR,
    ),
    "1 - phi": ("y ~ dbern(1 - phi(b))", 1, lambda b: PHI(-b), FAR),
    "1 - pnorm": ("y ~ dbern(1 - pnorm(b, 0, 1))", 1, lambda b: PHI(-b), FAR),
    "1 - p in dcat": (
        "p[1] <- ilogit(b); p[2] <- 1 - p[1]; y ~ dcat(p[])",
        2,
        lambda b: ilogit(-b),
        FAR,
    ),
    "cloglog": ("cloglog(p) <- b; y ~ dbern(p)", 1, lambda b: -mp.expm1(-E(b)), FAR[:5]),
    "guessing": ("y ~ dbern(0.25 + 0.75 * phi(b))", 0, lambda b: 0.75 * PHI(-b), FAR),
    "both happen": (
        "y ~ dbern(ilogit(b) * ilogit(2 * b))",
        0,
        lambda b: 1 - ilogit(b) * ilogit(2 * b),
        FAR,
    ),
    "any of five": (
        "y ~ dbern(1 - pow(1 - ilogit(b), 5.5 + step(b)))",
        1,
        lambda b: 1 - ilogit(-b) ** (5.5 + (b > 0)),
        FAR,
    ),
    "softmax": (SOFTMAX, 2, lambda b: E(2 * b) / (E(b) + E(2 * b) + E(3 * b)), FAR),
    "reference category": (
        "s <- 1 + exp(b) + exp(2 * b); p[1] <- exp(b) / s; p[2] <- exp(2 * b) / s; "
        "p[3] <- 1 - p[1] - p[2]; y ~ dcat(p[])",
        3,
        lambda b: 1 / (1 + E(b) + E(2 * b)),
        FAR,
    ),
    "mixture by the ones trick": (
        "y ~ dbern(0.3 * dnorm(b, 0, 1) + 0.7 * dnorm(b, 1, 0.25))",
        1,
        lambda b: 0.3 * mp.npdf(b) + 0.7 * mp.npdf(b, 1, 2),
        FAR,
    ),
    "interval": (
        "y ~ dbern(exp(-exp(b)) - exp(-2 * exp(b)))",
        1,
        lambda b: E(-E(b)) - E(-2 * E(b)),
        FAR[1:6],
    ),
    **{
        f"outside two limits, {f}": (
            f"y ~ dbern({f}(900 - b) - {f}(-b))",
            0,
            lambda b, cdf=cdf: cdf(b - 900) + cdf(-b),
            FAR,
        )
        for f, cdf in (("phi", PHI), ("ilogit", ilogit))
    },
    **{
        f"a difference of either sign, {f}": (
            f"y ~ dbern(0.5 + 0.4 * ({f}(b) - {f}(-b)))",
            1,
            lambda b, cdf=cdf: 0.5 + 0.4 * (cdf(b) - cdf(-b)),
            FAR,
        )
        for f, cdf in (("phi", PHI), ("ilogit", ilogit))
    },
    "1 - pweib": ("y ~ dbern(1 - pweib(2, 2, exp(b)))", 1, lambda b: E(-4 * E(b)), FAR[:6]),
    "1 - pgamma": (
        "y ~ dbern(1 - pgamma(1, 2, exp(b / 2)))",
        1,
        lambda b: (1 + E(b / 2)) * E(-E(b / 2)),
        FAR[:6],
    ),
    "1 - ppois": ("y ~ dbern(1 - ppois(0, exp(b)))", 1, lambda b: -mp.expm1(-E(b)), FAR[1:7]),
    "1 - pbeta": (
        "y ~ dbern(1 - pbeta(0.5, 1, exp(b / 2)))",
        1,
        lambda b: 2 ** -E(b / 2),
        FAR[1:6],
    ),
    "1 - pt": ("y ~ dbern(1 - pt(0, -exp(b), 1, 1))", 1, lambda b: mp.acot(E(b)) / mp.pi, NEAR[1:]),
    "between two times": (
        "y ~ dbern(pexp(2, exp(b)) - pexp(1, exp(b)))",
        1,
        lambda b: E(-E(b)) - E(-2 * E(b)),
        FAR[1:6],
    ),
    "an open end below": ("y ~ dbern(ilogit(b) - ilogit(b + log(0)))", 1, ilogit, FAR),
    "a far end above": ("y ~ dbern(ilogit(b + 1e20) - ilogit(b))", 1, lambda b: ilogit(-b), FAR),
    "a tiny gamma shape": ("y ~ dgamma(exp(b), 1)", 1, lambda b: E(-1 - GAMMA(E(b))), FAR[:6]),
    "a tiny shape, truncated": (
        "y ~ dgamma(exp(b), 1) T(0.5, 2)",
        1,
        lambda b: truncated_gamma(E(b), 1),
        FAR[:5],
    ),
    "a tiny rate, truncated": (
        "y ~ dgamma(1e-4, exp(b)) T(0.5, 2)",
        1,
        lambda b: truncated_gamma(1e-4, E(b)),
        FAR[:2],
    ),
    "the root of a precision": (
        "tau <- exp(-2 * b); y ~ dloglik(log(1 / sqrt(tau)) * exp(-pow(tau, -0.001)))",
        0,
        lambda b: E(b * E(-E(b / 500))),
        FAR,
    ),
    "negative binomial": ("r <- exp(b); y ~ dnegbin(r / (r + 4), r)", 3, negative_binomial, FAR),
    "by dispersion": (
        "a <- exp(-b); y ~ dnegbin(1 / (1 + a * 4), 1 / a)",
        3,
        negative_binomial,
        FAR,
    ),
    "by logit": ("logit(p) <- b - log(4); y ~ dnegbin(p, exp(b))", 3, negative_binomial, FAR),
    "by 1 - share": ("r <- exp(b); y ~ dnegbin(1 - 4 / (r + 4), r)", 3, negative_binomial, FAR),
    "by shares": (
        BY_HAND.replace("TERMS", "r * log(r / (r + 4)) + 3 * log(4 / (r + 4))"),
        0,
        negative_binomial,
        FAR,
    ),
    "by logarithms": (
        BY_HAND.replace("TERMS", "r * log(r) + 3 * log(4) - (r + 3) * log(r + 4)"),
        0,
        negative_binomial,
        FAR,
    ),
    "by a power": (
        "r <- exp(b); y ~ dbern(pow(r / (r + 4), r))",
        1,
        lambda b: negative_binomial(b, 0),
        FAR,
    ),
    "without zeros": (
        "r <- exp(b); y ~ dnegbin(r / (r + 4), r) T(1, )",
        3,
        lambda b: negative_binomial(b) / (1 - negative_binomial(b, 0)),
        (-3, 1, 12, 30, 60, 900),
    ),
    "beta-binomial": ("y ~ dbetabin(exp(b) / 4, 3 * exp(b) / 4, 5)", 2, beta_binomial, FAR),
    "Dirichlet-multinomial": (
        "a[1] <- exp(b) / 4; a[2] <- 3 * exp(b) / 4; n <- c(2, 3); y ~ dloglik(log(10) + "
        "loggam(sum(a)) - loggam(sum(a) + 5) + sum(loggam(a + n)) - sum(loggam(a)))",
        0,
        beta_binomial,
        FAR[1:-1],
    ),
    "by 1 + dispersion": (
        "a <- exp(-b); y ~ dloglik(loggam(3 + 1 / a) - loggam(1 / a) - logfact(3) + "
        "3 * log(4 * a) - (3 + 1 / a) * log(1 + 4 * a))",
        0,
        negative_binomial,
        FAR,
    ),
    "odds": (
        "o <- exp(b) * pow(2, b); y ~ dbern(o / (1 + o))",
        0,
        lambda b: 1 / (1 + E(b) * 2**b),
        FAR,
    ),
    "Student": ("y ~ dt(0, 1, exp(b))", 2, student, FAR),
    "truncated exponential": (
        "y ~ dexp(exp(b)) T(, 5)",
        2,
        lambda b: E(b - 2 * E(b)) / -mp.expm1(-5 * E(b)),
        FAR[:6],
    ),
    "Poisson without zeros": (
        "y ~ dpois(exp(b)) T(1, )",
        1,
        lambda b: E(b) / mp.expm1(E(b)),
        FAR[:6],
    ),
    "rate times chance": (
        "y ~ dpois(exp(b) * ilogit(-b))",
        1,
        lambda b: ilogit(b) * E(-ilogit(b)),
        FAR,
    ),
    **{
        f"ordered {link}, {name}, {y}": (text.replace("LINK", link), y, ordinal(cdf, y), NEAR)
        for link, cdf in (("probit", PHI), ("logit", ilogit))
        for name, text in ORDINAL.items()
        for y in (3, 4)
    },
}


def assert_keeps_its_tails(name, in_lanes):
    text, y, likelihood, points = CASES[name]
    model = model_of(f"b ~ dflat(); {text}", y=y)
    with mp.workprec(3000):
        exact = [float(mp.log(likelihood(mp.mpf(b)))) for b in points]
    if in_lanes:
        found = model._joint.log_densities(np.array([points], float)).sum(axis=0)
    else:
        found = [model.log_density({"b": b}) for b in points]
    np.testing.assert_allclose(found, exact, rtol=1e-9, atol=1e-8)


@pytest.mark.parametrize("name", CASES)
def test_numpy_keeps_the_tails(name):
    assert_keeps_its_tails(name, in_lanes=False)


@pytest.mark.parametrize("name", half_of(x for x in CASES if "logit, " not in x))
def test_lanes_keep_the_tails(name):
    assert_keeps_its_tails(name, in_lanes=True)


@pytest.mark.parametrize(
    "name", ["logistic by hand, 1", "guessing", "negative binomial", "softmax"]
)
def test_the_plain_forms_are_caught(name, monkeypatch):
    monkeypatch.setattr(stability, "stable", lambda x, *_: x)
    with pytest.raises(AssertionError):
        assert_keeps_its_tails(name, in_lanes=True)


@pytest.mark.parametrize("seed", range(4))
def test_every_rewriting_has_the_same_value(seed):
    rng, values, changed = random.Random(seed), {"a": 0.7, "b": -1.3, "c": 2.1}, 0

    def ranges(x):
        return interval(x, lambda leaf: Interval() if leaf == Ref("b") else Interval(0))

    for _ in range(500):
        try:
            with np.errstate(all="raise"):
                x, expected = random_expression(rng, values, 5)
                if expected > 1e-6 and any(refs(x)):
                    x, expected = Ref("c") * log(x), 2.1 * np.log(expected)
        except FloatingPointError:
            continue
        rewritten = stability.stable(x, ranges, keeps_small_values=True)
        changed += rewritten != x
        with np.errstate(all="ignore"):
            assert evaluate(rewritten, values) == pytest.approx(expected, rel=1e-7, abs=1e-9), x
    assert changed > 20


@pytest.mark.parametrize(
    ("text", "y", "mean", "sd"),
    [
        ("b ~ dunif(690, 790); y ~ dbern(exp(b) / (1 + exp(b)))", 1, 740, 28.87),
        ("b ~ dunif(20, 60); r <- exp(b); y ~ dnegbin(r / (r + 4), r)", 3, 40, 11.55),
        ("b ~ dnorm(-20, 1); p[1] <- phi(-b); p[2] <- 1 - p[1]; y ~ dcat(p[])", 2, -9.951, 0.709),
    ],
)
def test_an_exported_script_keeps_the_tails(text, y, mean, sd):
    script = {"__name__": "exported"}
    exec(model_of(text, y=y).export(), script)
    draws = script["sample"](2000)["b"]
    assert abs(draws.mean() - mean) < 0.2 * sd and abs(draws.std() / sd - 1) < 0.15


def test_counts_are_predicted_at_any_size():
    text = "b ~ dunif(30, 900); r <- exp(b); y ~ dnegbin(r / (r + 4), r)"
    assert_follows(run(model_of(text).compile(), 100)["y"], stats.poisson(4))
