"""Multimodal posteriors of many kinds, beside answers that owe nothing to gibbous.

    python benchmarks/modes.py [--seed 1] [--seconds 40] [--exact] [NAME ...]

Each function returns a model, the weight of one of its modes, and some exact means and standard
deviations, from a closed form, an enumeration or quadrature. Its data are the first that put that
weight between 0.1 and 0.9, unless it is a trap, whose second mode has no weight. `--exact` prints
these and samples nothing.

Each model is sampled with the default settings, in a process whose CPU time is capped. A converged
fit is right if each mean is within 5 Monte Carlo errors plus 0.03 sd, and each sd within 25%.
"""

import argparse
import itertools
import resource
import subprocess
import sys
import time
import warnings
from collections import Counter

import numpy as np
from scipy import stats
from scipy.special import betaln, expit, gammaln, logsumexp

import gibbous as gb
from gibbous import fields

MODELS = {}


def case(make):
    MODELS[make.__name__] = make
    return make


def bugs(text, **data):
    return lambda: gb.Model.from_bugs(f"model {{ {text} }}", data)


def density(formula, data=None, **variables):
    return lambda: gb.Model.from_density(formula, variables, data=data)


def grid(*ranges, points=400):
    """The midpoints of equal cells, as an open grid."""
    return np.ix_(*(a + (b - a) * (np.arange(points) + 0.5) / points for a, b in ranges))


def exact(log_density, mode, **scalars):
    """The weight of `mode`, and the mean and sd of each scalar, where `b_2` means b[2].

    A scalar is its value at each point, or its mean and variance given that point.
    """
    weights = np.exp(log_density - logsumexp(log_density))
    answers = {}
    for name, value in scalars.items():
        given, variance = value if isinstance(value, tuple) else (value, 0)
        mean = np.sum(weights * given)
        answers[name] = mean, np.sqrt(np.sum(weights * ((given - mean) ** 2 + variance)))
    return np.sum(weights * mode), answers


def normal(x, mean, sd):
    return -0.5 * ((x - mean) / sd) ** 2 - np.log(sd)


def student(x, mean, sd, df):
    return -(df + 1) / 2 * np.log1p(((x - mean) / sd) ** 2 / df)


def unknown_precision(squares, n, shape, rate):
    """A normal likelihood, integrated over a gamma precision."""
    return -(shape + n / 2) * np.log(rate + squares / 2)


def regression(x, y, sd, prior_sd):
    """The log evidence of a linear model, and the means and variances of its coefficients."""
    prior_sd = np.broadcast_to(prior_sd, x.shape[1])
    covariance = np.linalg.inv(x.T @ x / sd**2 + np.diag(prior_sd**-2.0))
    mean = covariance @ x.T @ y / sd**2
    volume = np.linalg.slogdet(covariance)[1] / 2 - np.log(prior_sd).sum() - len(y) * np.log(sd)
    return volume - y @ (y - x @ mean) / sd**2 / 2, mean, np.diag(covariance)


def regressions(fits):
    """The log evidences, and for each coefficient its means and variances."""
    evidence, means, variances = map(np.array, zip(*fits, strict=True))
    return evidence, list(zip(means.T, variances.T, strict=True))


def gamma_poisson(total, exposure, shape, rate):
    """The log integral of r^total exp(-r exposure) over a gamma prior, and the moments of r."""
    a, b = shape + total, rate + exposure
    return gammaln(a) - gammaln(shape) + shape * np.log(rate) - a * np.log(b), (a / b, a / b**2)


# Roots and aliases


@case
def quadratic_calibration(rng):
    y = rng.normal(2.2, 0.05, 8)
    text = """dose ~ dlnorm(0.5, 1); tau ~ dgamma(2, 0.01)
        for (i in 1:8) { y[i] ~ dnorm(0.5 + 2 * dose - 0.4 * dose^2, tau) }"""
    (dose,) = grid((0, 8), points=20000)
    squares = sum((v - 0.5 - 2 * dose + 0.4 * dose**2) ** 2 for v in y)
    log_p = unknown_precision(squares, 8, 2, 0.01) + normal(np.log(dose), 0.5, 1) - np.log(dose)
    return bugs(text, y=y), *exact(log_p, dose > 2.5, dose=dose)


@case
def aliased_frequency(rng):
    t = np.arange(30) + rng.normal(0, 0.01, 30)
    y = 1.5 * np.cos(1.1 * t + 0.4) + rng.normal(0, 0.5, 30)
    text = """w ~ dunif(0, 6.28); a ~ dnorm(0, 0.25); b ~ dnorm(0, 0.25)
        for (i in 1:30) { y[i] ~ dnorm(a * cos(w * t[i]) + b * sin(w * t[i]), 4) }"""
    (w,) = grid((0, 6.28), points=3000)
    log_p, (a, b) = regressions(
        regression(np.c_[np.cos(v * t), np.sin(v * t)], y, 0.5, 2) for v in w
    )
    return bugs(text, t=t, y=y), *exact(log_p, w > np.pi, w=w, a=a, b=b)


@case
def position_from_ranges(rng):
    sx, sy = np.array([0, 4, 10]), np.array([0, 0.05, 0])
    r = np.hypot(3 - sx, 4 - sy) + rng.normal(0, 0.08, 3)
    text = """east ~ dnorm(0, 0.01); north ~ dnorm(0, 0.01)
        for (i in 1:3) { r[i] ~ dnorm(sqrt((east - sx[i])^2 + (north - sy[i])^2), 1 / 0.08^2) }"""
    east, north = grid((2, 4), (-6, 6), points=600)
    log_p = normal(east, 0, 10) + normal(north, 0, 10)
    log_p += sum(normal(r[i], np.hypot(east - sx[i], north - sy[i]), 0.08) for i in range(3))
    return bugs(text, r=r, sx=sx, sy=sy), *exact(log_p, north > 0, east=east, north=north)


@case
def flip_flop_kinetics(rng):
    t = np.array([0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 16])

    def curve(ka, ke, t):
        return np.log(ka * (np.exp(-ke * t) - np.exp(-ka * t)) / (ka - ke))

    y = curve(1.5, 0.2, t) - 1 + rng.normal(0, 0.1, 10)
    text = """lka ~ dnorm(-0.3, 1); lke ~ dnorm(-0.7, 1); lv ~ dnorm(0, 0.25)
        ka <- exp(lka); ke <- exp(lke)
        for (i in 1:10) {
            y[i] ~ dnorm(log(ka * (exp(-ke * t[i]) - exp(-ka * t[i])) / (ka - ke)) - lv, 100) }"""
    lka, lke = grid((-3, 2), (-3.001, 2.0007))
    gaps = np.array([curve(np.exp(lka), np.exp(lke), t[i]) - y[i] for i in range(10)])
    log_p = normal(lka, -0.3, 1) + normal(lke, -0.7, 1) - 50 * 10 * gaps.var(axis=0)
    log_p += normal(gaps.mean(axis=0), 0, np.sqrt(4.001))
    return bugs(text, y=y, t=t), *exact(log_p, lka > lke, lka=lka, lke=lke)


@case
def three_imperfect_raters(rng):
    p = 0.3 * stats.binom.pmf(range(4), 3, 0.85) + 0.7 * stats.binom.pmf(range(4), 3, 0.1)
    counts = rng.multinomial(400, p)
    text = """prev ~ dbeta(2, 3); se ~ dunif(0, 1); fp ~ dunif(0, 1)
        for (k in 1:4) {
            p[k] <- ways[k] * (prev * se^(k - 1) * (1 - se)^(4 - k)
                + (1 - prev) * fp^(k - 1) * (1 - fp)^(4 - k)) }
        counts[1:4] ~ dmulti(p[1:4], 400)"""
    prev, se, fp = grid((0, 1), (0, 1), (0, 1), points=120)
    log_p = stats.beta.logpdf(prev, 2, 3) + sum(
        n * np.log(prev * stats.binom.pmf(k, 3, se) + (1 - prev) * stats.binom.pmf(k, 3, fp))
        for k, n in enumerate(counts)
    )
    return bugs(text, counts=counts, ways=[1, 3, 3, 1]), *exact(log_p, se > fp, prev=prev, se=se)


# Heavy tails and conflict


@case
def cauchy_laboratories(rng):
    y = np.r_[rng.normal(9.8, 0.1, 6), rng.normal(14.1, 0.1, 6)]
    text = "mu ~ dnorm(0, 1.0E-6); for (i in 1:12) { y[i] ~ dt(mu, 100, 1) }"
    (mu,) = grid((5, 20), points=10000)
    log_p = normal(mu, 0, 1000) + sum(student(v, mu, 0.1, 1) for v in y)
    return bugs(text, y=y), *exact(log_p, mu > 12, mu=mu)


@case
def robust_line_through_two_clouds(rng):
    x = np.tile(np.linspace(-2, 2, 10), 2)
    y = np.r_[1 + 2 * x[:10], -1 - 2 * x[10:]] + rng.normal(0, 0.1, 20)
    text = """a ~ dnorm(0, 0.001); b ~ dnorm(0, 0.001)
        for (i in 1:20) { w[i] ~ dgamma(1, 1); y[i] ~ dnorm(a + b * x[i], 100 * w[i]) }"""
    a, b = grid((-3, 3), (-3, 3), points=500)
    log_p = sum(student(y[i], a + b * x[i], 0.1, 2) for i in range(20)) - (a**2 + b**2) / 2000
    return bugs(text, x=x, y=y), *exact(log_p, b > 0, a=a, b=b)


@case
def signal_in_clutter(rng):
    y = np.r_[rng.normal(-6, 0.3, 6), rng.normal(6, 0.3, 6), rng.normal(0, 10, 8)]
    text = """mu ~ dnorm(0, 0.01)
        for (i in 1:20) { out[i] ~ dbern(0.5)
            y[i] ~ dnorm(mu * (1 - out[i]), ifelse(out[i] == 1, 0.01, 1 / 0.09)) }"""
    (mu,) = grid((-40, 40), points=20000)
    log_p = normal(mu, 0, 10) + sum(np.logaddexp(normal(v, mu, 0.3), normal(v, 0, 10)) for v in y)
    return bugs(text, y=y), *exact(log_p, mu > 0, mu=mu)


@case
def signal_or_noise_variance(rng):
    y = rng.normal(0, 5, 40)
    text = """between ~ dgamma(3, 0.03); within ~ dgamma(3, 0.04)
        for (i in 1:40) { u[i] ~ dnorm(0, between); y[i] ~ dnorm(u[i], within) }"""
    s, t = grid((-6, 8), (-6, 8))
    log_p = 3 * s - 0.03 * np.exp(s) + 3 * t - 0.04 * np.exp(t)
    log_p += sum(normal(v, 0, np.sqrt(np.exp(-s) + np.exp(-t))) for v in y)
    return bugs(text, y=y), *exact(log_p, s > t, between=np.exp(s), within=np.exp(t))


# Indices of submodels


@case
def poisson_or_geometric(rng):
    y = rng.negative_binomial(3, 0.5, 25)
    text = """m ~ dbern(0.5); rate ~ dgamma(1, 0.01); p ~ dbeta(1, 1)
        for (i in 1:25) {
            ll[i] <- m * (y[i] * log(rate) - rate - logfact(y[i]))
                + (1 - m) * (log(p) + y[i] * log(1 - p))
            zeros[i] ~ dpois(10000 - ll[i]) }"""
    poisson = gamma_poisson(y.sum(), 25, 1, 0.01)[0] - gammaln(y + 1).sum()
    m = np.arange(2)
    log_p = np.array([betaln(26, y.sum() + 1), poisson])
    return bugs(text, y=y, zeros=np.zeros(25)), *exact(log_p, m, m=m)


@case
def rival_regressors(rng):
    x = rng.normal(size=40)
    z = x + rng.normal(0, 0.2, 40)
    y = 3 + x + z + rng.normal(0, 0.5, 40)
    text = """m ~ dcat(half[]); for (k in 1:2) { a[k] ~ dnorm(0, 1.0E-4); b[k] ~ dnorm(0, 1.0E-4)
            tau[k] ~ dgamma(2, 1) }
        for (i in 1:40) { y[i] ~ dnorm(a[m] + b[m] * x[i, m], tau[m]) }"""
    (tau,) = grid((0, 12), points=200)
    log_p = stats.gamma.logpdf(tau, 2) + np.array(
        [[regression(np.c_[np.ones(40), v], y, t**-0.5, 100)[0] for t in tau] for v in (x, z)]
    )
    m = np.array([[1], [2]])
    return bugs(text, x=np.c_[x, z], y=y, half=[0.5, 0.5]), *exact(log_p, m == 1, m=m)


@case
def degree_of_polynomial(rng):
    x = np.linspace(0, 2, 40)
    y = 1 + x - 0.35 * x**2 + rng.normal(0, 0.2, 40)
    text = """k ~ dcat(p[]); for (j in 1:5) { b[j] ~ dnorm(0, 0.01); c[j] <- b[j] * step(k - j) }
        for (i in 1:40) { y[i] ~ dnorm(inprod(c[], X[i, ]), 25) }"""
    design, k = x[:, None] ** np.arange(5), np.arange(1, 6)
    log_p, b = regressions(regression(design * (k <= j), y, 0.2, 10) for j in k)
    return bugs(text, X=design, y=y, p=np.ones(5) / 5), *exact(log_p, k == 2, k=k, b_2=b[1])


@case
def logit_or_cloglog(rng):
    x = np.linspace(-2, 2, 8)
    r = rng.binomial(60, (expit(0.7 + 2 * x) - np.expm1(-np.exp(1.3 * x))) / 2)
    text = """m ~ dbern(0.5); for (k in 1:2) { a[k] ~ dnorm(0, 0.1); b[k] ~ dnorm(0, 0.1) }
        for (i in 1:8) { r[i] ~ dbin(m * ilogit(a[1] + b[1] * x[i])
            + (1 - m) * icloglog(a[2] + b[2] * x[i]), 60) }"""
    a, b = grid((-2, 3), (0, 4), points=150)
    links = (lambda e: -np.expm1(-np.exp(e)), expit)
    log_p = -(a**2 + b**2) / 20 + np.array(
        [sum(stats.binom.logpmf(r[i], 60, f(a + b * x[i])) for i in range(8)) for f in links]
    )
    m = np.arange(2)[:, None, None]
    return bugs(text, r=r, x=x), *exact(log_p, m, m=m)


# Change points


@case
def one_change_for_an_epidemic(rng):
    y = rng.poisson(np.repeat([4, 14, 4], 30))
    text = """k ~ dcat(p[]); early ~ dgamma(1, 0.1); late ~ dgamma(1, 0.1)
        for (i in 1:90) { y[i] ~ dpois(ifelse(i <= k, early, late)) }"""
    k, total = np.arange(1, 90), y.cumsum()[:-1]
    first, early = gamma_poisson(total, k, 1, 0.1)
    second, _ = gamma_poisson(y.sum() - total, 90 - k, 1, 0.1)
    return bugs(text, y=y, p=np.ones(89) / 89), *exact(first + second, k < 45, k=k, early=early)


@case
def hinge_on_a_zigzag(rng):
    x = np.linspace(0, 9, 60)
    y = np.interp(x, [0, 3, 6, 9], [0, 3, 0, 3]) + rng.normal(0, 0.4, 60)
    text = """knot ~ dunif(0.5, 8.5); for (j in 1:3) { b[j] ~ dnorm(0, 0.01) }
        for (i in 1:60) { y[i] ~ dnorm(b[1] + b[2] * x[i] + b[3] * max(x[i] - knot, 0), 6.25) }"""
    (knot,) = grid((0.5, 8.5), points=800)
    log_p, b = regressions(
        regression(np.c_[np.ones(60), x, np.maximum(x - k, 0)], y, 0.4, 10) for k in knot
    )
    return bugs(text, x=x, y=y), *exact(log_p, knot < 4.5, knot=knot, b_3=b[2])


@case
def change_in_volatility(rng):
    y = rng.normal(0, np.repeat([1, 5, 1], 60))
    text = """when ~ dunif(1, 180); for (j in 1:2) { tau[j] ~ dgamma(1, 1) }
        for (i in 1:180) { y[i] ~ dnorm(0, tau[1 + step(i - when)]) }"""
    k, squares = np.arange(1, 180), (y**2).cumsum()[:-1]
    first, tau = gamma_poisson(k / 2, squares / 2, 1, 1)
    second, _ = gamma_poisson(90 - k / 2, (y @ y - squares) / 2, 1, 1)
    return bugs(text, y=y), *exact(first + second, k < 90, when=(k + 0.5, 1 / 12), tau_1=tau)


@case
def two_changes_for_three_steps(rng):
    y = np.repeat([0, 3, 0, 3], 12) + rng.normal(0, 0.5, 48)
    text = """k1 ~ dcat(p[]); k2 ~ dcat(p[]); ordered ~ dbern(step(k2 - k1 - 1))
        for (j in 1:3) { mu[j] ~ dnorm(0, 0.04) }
        for (i in 1:48) { y[i] ~ dnorm(mu[1 + (i > k1) + (i > k2)], 4) }"""
    pairs, i = np.array(list(itertools.combinations(range(1, 48), 2))), np.arange(1, 49)
    log_p, mu = regressions(
        regression(np.eye(3)[1 * (i > a) + (i > b)], y, 0.5, 5) for a, b in pairs
    )
    k1, k2 = pairs.T
    model = bugs(text, y=y, p=np.ones(47) / 47, ordered=1)
    return model, *exact(log_p, k2 < 30, k1=k1, k2=k2, mu_2=mu[1])


# Signs


@case
def product_of_two_effects(rng):
    x = rng.normal(size=30)
    y = 4 * x + rng.normal(0, 1, 30)
    text = """a ~ dnorm(0.5, 1); b ~ dnorm(-0.2, 1)
        for (i in 1:30) { y[i] ~ dnorm(a * b * x[i], 1) }"""
    a, b = grid((-7, 7), (-7, 7), points=700)
    log_p = normal(a, 0.5, 1) + normal(b, -0.2, 1) + a * b * (x @ y) - (a * b) ** 2 * (x @ x) / 2
    return bugs(text, x=x, y=y), *exact(log_p, a > 0, a=a, b=b)


@case
def factor_with_a_weak_anchor(rng):
    f = rng.normal(size=150)
    y = f[:, None] * [0.05, 1, -0.8] + rng.normal(0, 0.5, (150, 3))
    text = """l[1] ~ dnorm(0, 1) T(0, ); l[2] ~ dnorm(0, 1); l[3] ~ dnorm(0, 1)
        for (i in 1:150) { f[i] ~ dnorm(0, 1); for (j in 1:3) { y[i, j] ~ dnorm(l[j] * f[i], 4) } }
        """
    loadings, cross = grid((0, 0.4), (-1.6, 1.6), (-1.6, 1.6), points=90), y.T @ y
    norm = sum(v**2 for v in loadings)
    form = sum(cross[j, k] * loadings[j] * loadings[k] for j in range(3) for k in range(3))
    log_p = -norm / 2 - 75 * np.log1p(4 * norm) + 8 * form / (1 + 4 * norm)
    return bugs(text, y=y), *exact(log_p, loadings[1] > 0, l_1=loadings[0], l_2=loadings[1])


@case
def autoregression_seen_every_other_year(rng):
    x = np.zeros(161)
    for t in range(1, 161):
        x[t] = 0.9 * x[t - 1] + rng.normal()
    seen = x[::2].copy()
    x[1::2] = np.nan
    text = "rho ~ dnorm(0.3, 2) T(-1, 1); for (t in 2:161) { x[t] ~ dnorm(rho * x[t - 1], 1) }"
    (rho,) = grid((-1, 1), points=2000)
    log_p = normal(rho, 0.3, 0.5**0.5)
    log_p += sum(normal(b, rho**2 * a, np.hypot(1, rho)) for a, b in itertools.pairwise(seen))
    return bugs(text, x=x), *exact(log_p, rho > 0, rho=rho)


# Mixtures


@case
def mixture_with_unequal_priors(rng):
    y = np.r_[rng.normal(-2, 0.6, 40), rng.normal(3, 0.6, 40)]
    text = """mu[1] ~ dnorm(0, 0.1); mu[2] ~ dnorm(1, 0.25)
        for (i in 1:80) { z[i] ~ dcat(p[]); y[i] ~ dnorm(mu[z[i]], 1 / 0.36) }"""
    a, b = grid((-4, 5), (-4, 5), points=200)
    log_p = normal(a, 0, 10**0.5) + normal(b, 1, 2)
    log_p += sum(np.logaddexp(normal(v, a, 0.6), normal(v, b, 0.6)) for v in y)
    return bugs(text, y=y, p=[0.5, 0.5]), *exact(log_p, a < b, mu_1=a, mu_2=b)


@case
def counts_with_a_lopsided_share(rng):
    y = np.r_[rng.poisson(2, 20), rng.poisson(15, 40)]
    text = """share ~ dbeta(2, 4); for (k in 1:2) { rate[k] ~ dgamma(1, 0.1) }
        for (i in 1:60) { z[i] ~ dbern(share); y[i] ~ dpois(rate[z[i] + 1]) }"""
    share, s, t = grid((0, 1), (-0.6, 3.1), (-0.6, 3.1), points=90)
    a, b = np.exp(s), np.exp(t)
    log_p = stats.beta.logpdf(share, 2, 4) + s + t - 0.1 * (a + b)
    for v, n in Counter(y).items():
        log_p += n * np.log((1 - share) * stats.poisson.pmf(v, a) + share * stats.poisson.pmf(v, b))
    return bugs(text, y=y), *exact(log_p, a < b, share=share, rate_1=a)


@case
def two_components_for_three_clusters(rng):
    y = np.repeat([-5, 0, 5], 20) + rng.normal(0, 0.3, 60)
    text = """low ~ dnorm(0, 0.01); gap ~ dexp(0.1)
        for (i in 1:60) { z[i] ~ dbern(0.5); y[i] ~ dnorm(low + gap * z[i], 1) }"""
    low, gap = grid((-7, 0), (5, 10), points=150)
    log_p = normal(low, 0, 10) - 0.1 * gap
    log_p += sum(np.logaddexp(normal(v, low, 1), normal(v, low + gap, 1)) for v in y)
    return bugs(text, y=y), *exact(log_p, low < -3.75, low=low, gap=gap)


# Hard constraints


@case
def difference_known_to_be_large(_):
    text = "a ~ dnorm(0.3, 1); b ~ dnorm(0, 1); large ~ dinterval(abs(a - b), 5)"
    (d,) = grid((-12, 12), points=24000)
    log_p = np.where(abs(d) > 5, normal(d, 0.3, 2**0.5), -np.inf)
    return bugs(text, large=1), *exact(log_p, d > 0, a=(0.15 + d / 2, 0.5))


@case
def animal_on_one_of_two_islands(rng):
    fix = rng.normal(0, 0.5, 2)
    text = """x ~ dunif(-6, 6); y ~ dunif(-6, 6); fix[1] ~ dnorm(x, 0.2); fix[2] ~ dnorm(y, 0.2)
        ashore ~ dbern(((x + 2)^2 + (y + 2)^2 < 1) || ((x - 2)^2 + (y - 1.5)^2 < 0.36))"""
    x, y = grid((-3, 3), (-3, 3), points=1000)
    ashore = ((x + 2) ** 2 + (y + 2) ** 2 < 1) | ((x - 2) ** 2 + (y - 1.5) ** 2 < 0.36)
    log_p = np.where(ashore, -0.1 * ((x - fix[0]) ** 2 + (y - fix[1]) ** 2), -np.inf)
    return bugs(text, fix=fix, ashore=1), *exact(log_p, x > 0, x=x, y=y)


@case
def packs_from_an_exact_total(_):
    text = """packs ~ dpois(14); size ~ dpois(15); total ~ dbern(equals(packs * size, 221))"""
    packs, size = np.ix_(np.arange(222), np.arange(222))
    log_p = stats.poisson.logpmf(packs, 14) + stats.poisson.logpmf(size, 15)
    log_p = np.where(packs * size == 221, log_p, -np.inf)
    return bugs(text, total=1), *exact(log_p, packs < size, packs=packs)


# Collinear variable selection


def subsets(p):
    return np.array(list(itertools.product([0, 1], repeat=p)))


@case
def twin_predictors(rng):
    x = rng.normal(size=(60, 6))
    x[:, 1] = x[:, 0] + rng.normal(0, 0.03, 60)
    y = 3 * x[:, 0] + x[:, 4] + rng.normal(0, 0.5, 60)
    text = """for (j in 1:6) { g[j] ~ dbern(0.05); b[j] ~ dnorm(0, 0.01); c[j] <- g[j] * b[j] }
        for (i in 1:60) { y[i] ~ dnorm(inprod(c[], X[i, ]), 4) }"""
    g = subsets(6)
    log_p = regressions(regression(x * s, y, 0.5, 10) for s in g)[0] - g.sum(axis=1) * np.log(19)
    return bugs(text, X=x, y=y), *exact(log_p, g[:, 0], g_1=g[:, 0], g_2=g[:, 1])


@case
def narrow_spike_and_a_total(rng):
    x = rng.normal(size=(80, 7))
    x[:, 2] = x[:, 0] + x[:, 1] + rng.normal(0, 0.08, 80)
    y = 2 * (x[:, 0] + x[:, 1]) + rng.normal(0, 0.5, 80)
    text = """for (j in 1:7) { g[j] ~ dbern(0.2); b[j] ~ dnorm(0, ifelse(g[j], 0.04, 1.0E6)) }
        for (i in 1:80) { y[i] ~ dnorm(inprod(b[], X[i, ]), 4) }"""
    g = subsets(7)
    log_p, b = regressions(regression(x, y, 0.5, np.where(s, 5, 0.001)) for s in g)
    log_p -= g.sum(axis=1) * np.log(4)
    return bugs(text, X=x, y=y), *exact(log_p, g[:, 0], g_1=g[:, 0], b_3=b[2])


@case
def linked_markers_in_a_logit(rng):
    x = rng.binomial(2, 0.4, 200)
    x = np.c_[x, np.where(rng.random(200) < 0.03, 1, x)] - 1.0
    y = rng.binomial(1, expit(1.8 * x[:, 0]))
    text = """for (j in 1:2) { g[j] ~ dbern(0.01); b[j] ~ dnorm(0, 0.1) }
        for (i in 1:200) {
            logit(p[i]) <- g[1] * b[1] * X[i, 1] + g[2] * b[2] * X[i, 2]; y[i] ~ dbern(p[i]) }"""
    g1, g2, a, b = np.ix_([0, 1], [0, 1], *[np.linspace(-16, 16, 200)] * 2)
    log_p = -(a**2 + b**2) / 20 - (g1 + g2) * np.log(99)
    for (u, v, hit), n in Counter(zip(*x.T, y, strict=True)).items():
        log_p -= n * np.logaddexp(0, (1 - 2 * hit) * (g1 * a * u + g2 * b * v))
    return bugs(text, X=x, y=y), *exact(log_p, g1, g_1=g1, g_2=g2)


# Phases of fields


def spins(sites, coupling, field):
    def build():
        m = gb.Builder()
        fields.ising(m, "s", sites(), coupling=coupling, field=field)
        return m.build()

    return build


@case
def cold_lattice_in_a_random_field(rng):
    field, rows = rng.normal(0, 0.08, (10, 40)), 2 * subsets(10) - 1
    transfer, message = np.exp(0.7 * rows @ rows.T), np.ones(len(rows))
    for column in field.T[::-1]:
        within = 0.7 * (rows[:, 1:] * rows[:, :-1]).sum(axis=1) + rows @ column
        belief = message * np.exp(within)
        message = transfer @ belief / belief.sum()
    model = spins(lambda: fields.grid((10, 40)), 0.7, field)
    return model, *exact(np.log(belief), rows.sum(axis=1) > 0, s_5_1=rows[:, 4])


@case
def two_cliques_that_disagree(_):
    pairs = np.array(list(itertools.combinations(range(60), 2)))
    coupling = np.where(pairs[:, 0] // 30 == pairs[:, 1] // 30, 0.08, 0.0005)
    model = spins(lambda: fields.graph(pairs), coupling, np.repeat([0.02, -0.01], 30))
    j, k = np.ix_(np.arange(31), np.arange(31))
    a, b = 2 * j - 30, 2 * k - 30
    log_p = 0.04 * (a**2 + b**2) + 0.0005 * a * b + 0.02 * a - 0.01 * b
    log_p += stats.binom.logpmf(j, 30, 0.5) + stats.binom.logpmf(k, 30, 0.5)
    first, last = ((v / 30, 1 - (v / 30) ** 2) for v in (a, b))
    return model, *exact(log_p, a > 0, s_1=first, s_60=last)


@case
def herding_written_with_zeros(_):
    text = """for (i in 1:80) { z[i] ~ dbern(0.503) }
        total <- sum(z[]); zero ~ dpois(200 - 0.06 * (total - 40)^2)"""
    k = np.arange(81)
    log_p = stats.binom.logpmf(k, 80, 0.503) + 0.06 * (k - 40) ** 2
    return bugs(text, zero=0), *exact(log_p, k > 40, z_1=(k / 80, k / 80 * (1 - k / 80)))


# Bare densities


@case
def tilted_double_well(_):
    formula = "exp(-30 * (x^2 - 1)^2 + 0.5 * x - 20 * (y - 3 * x)^2)"
    (x,) = grid((-2, 2), points=4000)
    answers = exact(-30 * (x**2 - 1) ** 2 + 0.5 * x, x > 0, x=x, y=(3 * x, 1 / 40))
    return density(formula, x="real", y="real"), *answers


@case
def needle_beside_a_hill(_):
    formula = "exp(-(x^2 + y^2 + z^2) / 2) + 500 * exp(-50 * ((x - 4)^2 + (y - 4)^2 + (z + 3)^2))"
    needle, variance = np.arange(2), np.array([1, 0.01])
    answers = exact(np.log([1, 0.5]), needle, x=(4 * needle, variance), z=(-3 * needle, variance))
    return density(formula, x="real", y="real", z="real"), *answers


@case
def normal_conditionals_with_two_modes(_):
    formula = "exp(-(x^2 * y^2 + x^2 + y^2 - 20 * x - 19.9 * y) / 2)"
    (x,) = grid((-5, 20), points=10000)
    log_p = 10 * x - x**2 / 2 + 9.95**2 / (1 + x**2) / 2 - np.log1p(x**2) / 2
    answers = exact(log_p, x > 2, x=x, y=(9.95 / (1 + x**2), 1 / (1 + x**2)))
    return density(formula, x="real", y="real"), *answers


# A small multimodal part among many unknowns


@case
def root_above_1000_effects(rng):
    y = rng.normal(2, 2**0.5, 999)
    text = """theta ~ dnorm(0, 0.25)
        for (i in 1:999) { u[i] ~ dnorm(theta^2 - theta, 1); y[i] ~ dnorm(u[i], 1) }"""
    (theta,) = grid((-3, 4), points=10000)
    log_p = normal(theta, 0, 2) + normal(y.mean(), theta**2 - theta, (2 / 999) ** 0.5)
    return bugs(text, y=y), *exact(log_p, theta > 0, theta=theta)


@case
def two_assays_shift_500_rates(rng):
    assay = np.r_[rng.normal(-1, 0.05, 4), rng.normal(1, 0.05, 4)]
    y = rng.negative_binomial(3, 0.4, 500)
    text = """bias ~ dnorm(0, 0.1); level ~ dnorm(0, 0.1)
        for (j in 1:8) { assay[j] ~ dt(bias, 400, 2) }
        for (i in 1:500) { rate[i] ~ dgamma(3, 3 / exp(level + bias)); y[i] ~ dpois(rate[i]) }"""
    bias, eta = grid((-2, 2), (1.1, 1.9), points=800)
    log_p = -(bias**2 + (eta - bias) ** 2) / 20 + sum(student(v, bias, 0.05, 2) for v in assay)
    log_p += y.sum() * eta - (y.sum() + 1500) * np.log(3 + np.exp(eta))
    return bugs(text, assay=assay, y=y), *exact(log_p, bias > 0, bias=bias, level=eta - bias)


@case
def period_of_300_latent_states(rng):
    t = np.arange(300.0)
    y = 0.9 * (np.sin(0.31 * t) + np.sin(0.83 * t)) + rng.normal(0, 1, 300)
    text = """w ~ dunif(0.1, 1.5); a ~ dnorm(0, 1)
        for (i in 1:300) { x[i] ~ dnorm(a * sin(w * t[i]), 2); y[i] ~ dnorm(x[i], 2) }"""
    (w,) = grid((0.1, 1.5), points=7000)
    waves = np.sin(np.outer(w, t))
    precision = 1 + (waves**2).sum(axis=1)
    log_p = (waves @ y) ** 2 / precision / 2 - np.log(precision) / 2
    return bugs(text, t=t, y=y), *exact(log_p, w < 0.5, w=w)


@case
def frailties_or_none(rng):
    y = rng.poisson(5 * rng.gamma(10, 0.1, 300))
    text = """m ~ dbern(0.5); rate ~ dgamma(1, 0.1)
        for (i in 1:300) { u[i] ~ dgamma(5, 5); y[i] ~ dpois(rate * ifelse(m, u[i], 1)) }"""
    (rate,) = grid((3.5, 6.5))
    counts, m = y[:, None], np.arange(2)[:, None]
    either = stats.poisson.logpmf(counts, rate), stats.nbinom.logpmf(counts, 5, 5 / (5 + rate))
    return bugs(text, y=y), *exact(np.sum(either, axis=1) - 0.1 * rate, m, m=m, rate=rate)


@case
def trap_of_a_far_root(rng):
    x = np.linspace(0, 1, 200)
    y = 4 + 2 * x + rng.normal(0, 0.5, 200)
    text = """theta ~ dnorm(-1, 0.25)
        for (i in 1:200) { u[i] ~ dnorm(0, 8); y[i] ~ dnorm(theta^2 + theta * x[i] + u[i], 8) }"""
    (theta,) = grid((-4, 4), points=20000)
    log_p = normal(theta, -1, 2) + sum(
        normal(y[i], theta**2 + theta * x[i], 0.5) for i in range(200)
    )
    return bugs(text, x=x, y=y), *exact(log_p, theta < 0, theta=theta)


def prepare(name):
    for seed in range(1000):
        build, weight, answers = MODELS[name](np.random.default_rng(seed))
        if name.startswith("trap") or 0.1 < weight < 0.9:
            return build, weight, answers
    raise ValueError(f"no data give {name} two modes of weight")


def effective_size(draws):
    """Of split chains, by Geyer's initial monotone sequence."""
    n = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :n], draws[:, n : 2 * n]])
    if not np.ptp(halves, axis=1).any():
        return 0.0
    means = halves.mean(axis=1, keepdims=True)
    power = np.abs(np.fft.rfft(halves - means, 2 * n)) ** 2
    covariance = np.fft.irfft(power)[:, :n].mean(axis=0) / n
    rho = 1 - (covariance[0] - covariance) / (covariance[0] + means.var(ddof=1))
    pairs = np.minimum.accumulate(rho[: n - n % 2].reshape(-1, 2).sum(axis=1)).clip(min=0)
    return halves.size / max(2 * pairs.sum() - 1, 1)


def judge(name, seed):
    build, _, answers = prepare(name)
    warnings.simplefilter("ignore")
    try:
        fit = build().sample(seed=seed, progress=False)
    except gb.GibbousError as error:
        return f"refused: {error}"
    if not fit.attrs["converged"]:
        return "not converged"
    for scalar, (mean, sd) in answers.items():
        variable, *index = scalar.split("_")
        draws = np.asarray(fit["posterior"][variable], float)[(..., *(int(i) - 1 for i in index))]
        # The floor keeps chains that disagree from buying a wide tolerance.
        tolerance = 5 / max(effective_size(draws), 400) ** 0.5 + 0.03
        if not (abs(draws.mean() - mean) < sd * tolerance and abs(draws.std() / sd - 1) < 0.25):
            found = f"{draws.mean():.4g} +- {draws.std():.3g}"
            return f"SILENTLY WRONG: {scalar} is {found}, exactly {mean:.4g} +- {sd:.3g}"
    return "right"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=int, default=40, help="the cap on a model's CPU time")
    parser.add_argument("--exact", action="store_true", help="print the exact answers")
    parser.add_argument("--here", action="store_true", help="run one model in this process")
    options = parser.parse_args()
    if options.here:
        resource.setrlimit(resource.RLIMIT_CPU, (options.seconds, options.seconds))
        print(f"{judge(options.names[0], options.seed)} ({time.process_time():.0f} s)")
        return
    verdicts = Counter()
    for name in options.names:
        if options.exact:
            _, weight, answers = prepare(name)
            moments = (f"{k} {mean:.4g} +- {sd:.3g}" for k, (mean, sd) in answers.items())
            print(f"{name:<40}weight {weight:.3f}; {', '.join(moments)}", flush=True)
            continue
        flags = ["--here", f"--seed={options.seed}", f"--seconds={options.seconds}"]
        done = subprocess.run([sys.executable, __file__, name, *flags], capture_output=True)
        failure = "out of time" if done.returncode == -9 else f"crashed: {done.stderr[-200:]}"
        verdict = " ".join(done.stdout.decode().split()) or failure
        verdicts[verdict.split(":")[0].split(" (")[0]] += 1
        print(f"{name:<40}{verdict}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.items()))


if __name__ == "__main__":
    main()
