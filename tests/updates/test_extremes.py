"""Blocks where doubles strain: vanishing scales, shifted covariates and huge concentrations.

Each posterior is compared with quadrature or a closed form, under the default warm-up.
"""

import itertools

import numpy as np
import pytest
from scipy import integrate, special
from support.blocks import arrays, planned, sample
from support.oracles import _assert_average, assert_moments, model_of

import gibbous as gb

RANDOM = np.random.default_rng(14)
Y, X, OTHER = RANDOM.normal([[5], [0], [0]], 1, (3, 24))
GROUPS, YEARS, ONES = np.arange(24) % 6, 1990.0 + np.arange(24), np.ones((24, 1))
COUNTS = np.array([14, 10, 8, 11, 9, 9, 13, 11])
LOGS = np.linspace(-60, 4, 641)  # Of a scale, whose prior is `VAGUE`.
VAGUE, LOG_PRIOR = "s ~ dnorm(0, 0.01); tau <- exp(-2 * s)", -(LOGS**2) / 200


def draws_of(text, phrase, **data):
    fit = sample(planned(model_of(text, **data), phrase), 600, warmup=1000, chains=16)
    assert fit.attrs["sweep"] == "blocks" and "verdict" not in fit.attrs
    return arrays(fit)


def assert_on_grid(draws, grid, log_density):
    cdf = integrate.cumulative_trapezoid(np.exp(log_density - np.max(log_density)), initial=0)
    for k in cdf.searchsorted(np.array([0.02, 0.2, 0.6, 0.95]) * cdf[-1]):
        _assert_average(draws <= grid[k], cdf[k] / cdf[-1], f"P(<= {grid[k]:.3g})", 0.002, 0.02)


def normal_log_likelihood(covariance, design):
    """Of `Y`, with flat priors on the coefficients of a design."""
    root = np.linalg.cholesky(covariance)
    r = np.linalg.qr(np.linalg.solve(root, np.c_[design, Y]), "r").diagonal()
    return -np.log(root.diagonal()).sum() - np.log(abs(r[:-1])).sum() - r[-1] ** 2 / 2


INDICATORS, STEPS = np.eye(6)[GROUPS], np.tri(24)[:, 1:]
# For each model of `mean[i]`: the loadings of its standardised effects, and its fixed design.
FUNNELS = {
    "meta-regression": (
        "a ~ dflat(); b ~ dflat(); for (i in 1:24) { mean[i] ~ dnorm(a + b * year[i], tau) }",
        np.eye(24),
        np.c_[ONES, YEARS],
    ),
    "nested": (
        """a ~ dflat(); for (j in 1:6) { c[j] ~ dnorm(a, sqrt(tau)) }
        for (i in 1:24) { mean[i] ~ dnorm(c[g[i]], tau) }""",
        lambda s: np.c_[np.exp(s) * np.eye(24), np.exp(s / 2) * INDICATORS],
        ONES,
    ),
    "second-order walk": (
        """for (i in 1:2) { mean[i] ~ dflat() }
        for (i in 3:24) { mean[i] ~ dnorm(2 * mean[i - 1] - mean[i - 2], tau) }""",
        (np.tri(24) @ STEPS)[:, 1:],
        np.c_[ONES, YEARS],
    ),
    "correlated slopes": (
        """for (k in 1:2) { m[k] ~ dflat(); for (l in 1:2) { P[k, l] <- tau * (1 + (k == l)) } }
        for (j in 1:6) { c[j, 1:2] ~ dmnorm(m[], P[, ]) }
        for (i in 1:24) { mean[i] <- c[g[i], 1] + c[g[i], 2] * x[i] }""",
        np.c_[INDICATORS, INDICATORS * X[:, None]]
        @ np.kron(np.linalg.cholesky(np.linalg.inv([[2, 1], [1, 2]])), np.eye(6)),
        np.c_[ONES, X],
    ),
}


@pytest.mark.parametrize("name", FUNNELS)
def test_a_gaussian_block_reaches_the_neck_of_a_funnel(name):
    text, loadings, design = FUNNELS[name]
    data = {k: x for k, x in {"year": YEARS, "g": GROUPS + 1, "x": X}.items() if f"{k}[i]" in text}
    text = f"{VAGUE}; {text}\n for (i in 1:24) {{ y[i] ~ dnorm(mean[i], 1) }}"
    scaled = (loadings(s) if callable(loadings) else np.exp(s) * loadings for s in LOGS)
    heights = [normal_log_likelihood(np.eye(24) + x @ x.T, design) for x in scaled]
    assert_on_grid(draws_of(text, "Gaussian block", y=Y, **data)["s"], LOGS, heights + LOG_PRIOR)


def test_a_scale_may_go_beyond_the_range_of_a_double():
    text = """s ~ dunif(-2000, 0); a ~ dflat()
    for (i in 1:24) { mean[i] ~ dnorm(a, exp(-2 * s)); y[i] ~ dnorm(mean[i], 1) }"""
    draws = draws_of(text, "Gaussian block", y=Y)
    assert_moments(draws["s"], -1000, 2000 / 12**0.5)
    assert_moments(draws["mean"][..., 0], Y.mean(), 24**-0.5)


DESIGNS = {
    "powers of years": np.c_[ONES, YEARS, YEARS**2],
    "far from 0": np.c_[ONES, OTHER - 1e7, X + 1e9],
}
COEFFICIENTS = (
    "for (k in 1:3) { b[k] ~ dflat() }; for (i in 1:24) { eta[i] <- inprod(b[], X[i, ]) }"
)


def orthogonalised(name):
    return np.linalg.qr(np.c_[ONES, DESIGNS[name][:, 1:] - DESIGNS[name][0, 1:]])


@pytest.mark.parametrize(("name", "unit"), [*zip(DESIGNS, (1e9, 1e-9), strict=True)])
def test_a_regression_on_shifted_covariates(name, unit):
    text = f"{COEFFICIENTS}; s ~ dunif(-50, 50); for (i in 1:24) {{ y[i] ~ dnorm(eta[i], exp(s)) }}"
    slope = draws_of(text, "Gaussian block", y=Y * unit, X=DESIGNS[name])["b"][..., 2] / unit
    q, r = orthogonalised(name)
    variance = ((Y - q @ q.T @ Y) ** 2).sum() / (24 - 3 - 2)
    assert_moments(slope, q[:, 2] @ Y / r[2, 2], variance**0.5 / abs(r[2, 2]))


@pytest.mark.parametrize("name", DESIGNS)
def test_a_poisson_regression_on_shifted_covariates(name):
    y, (q, r) = np.tile(COUNTS, 3), orthogonalised(name)
    text = f"{COEFFICIENTS}; for (i in 1:24) {{ y[i] ~ dpois(exp(eta[i])) }}"
    slope = draws_of(text, "gradient block", y=y, X=DESIGNS[name])["b"][..., 2]
    points = q.T @ np.log(y) + list(itertools.product(np.linspace(-2, 2, 21), repeat=3))
    weights = special.softmax((y * (points @ q.T) - np.exp(points @ q.T)).sum(axis=1))
    mean, square = (weights @ (points[:, 2] / r[2, 2]) ** k for k in (1, 2))
    assert_moments(slope, mean, (square - mean**2) ** 0.5)


def test_selection_among_shifted_covariates():
    design, y = np.c_[X, OTHER] + 1e8, Y + 0.4 * X
    text = """a ~ dflat(); for (k in 1:2) { on[k] ~ dbern(0.5); b[k] ~ dnorm(0, 1) }
    for (i in 1:24) { y[i] ~ dnorm(a + inprod(on[] * b[], X[i, ]), 1) }"""
    draws, centred = draws_of(text, "selection block", y=y, X=design), design - design.mean(axis=0)
    models = np.array(list(itertools.product((0, 1), repeat=2)))
    covariances, gap = [np.eye(24) + centred * x @ centred.T for x in models], y - y.mean()
    heights = [-np.linalg.slogdet(x)[1] - gap @ np.linalg.solve(x, gap) for x in covariances]
    for k, chance in enumerate(special.softmax(np.array(heights) / 2) @ models):
        _assert_average(draws["on"][..., k], chance, f"P(on[{k}])")
    level = draws["a"] + (draws["on"] * draws["b"]) @ design.mean(axis=0)
    assert_moments(level, y.mean(), 24**-0.5)


# In each, a shift of the covariate changes only the intercept, whose prior is flat.
SHIFTABLE = {
    "a mean of effects": """a ~ dflat(); b ~ dnorm(0, 1); s ~ dunif(0, 1)
        for (j in 1:6) { c[j] ~ dnorm(a, pow(s, -2)) }
        for (i in 1:24) { y[i] ~ dpois(exp(c[trunc((i + 3) / 4)] + b * x[i])) }""",
    "bounded coefficients": """a ~ dunif(-1e7, 1e7); b ~ dunif(-1, 0.5)
        for (i in 1:24) { y[i] ~ dnorm(a + b * x[i], 0.2) }""",
    "a jump": """a ~ dflat(); on ~ dbern(0.9); c ~ dnorm(0, 4); b <- on * c
        for (i in 1:24) { y[i] ~ dpois(exp(a + b * x[i])) }""",
}


@pytest.mark.parametrize("name", SHIFTABLE)
def test_a_shift_leaves_a_slope_as_it_is(name):
    """Single updates on the covariate before its shift are the reference."""
    y = np.tile(COUNTS, 3)
    model, shifted = (model_of(SHIFTABLE[name], y=y, x=X + x) for x in (0, 1e6))
    expected = arrays(sample(model.compile("textbook"), 2000, monitor="b"))["b"]
    found = arrays(sample(shifted.compile(), 1000, warmup=1000, monitor="b"))["b"]
    for point in np.quantile(expected, [0.05, 0.95]):
        _assert_average((found < point) - (expected < point).mean(axis=1, keepdims=True), 0, name)


def test_a_gradient_block_reaches_scales_below_the_rounding_of_the_mean():
    text = """s ~ dunif(-60, 4); a ~ dflat()
    for (j in 1:8) { theta[j] ~ dnorm(a, exp(-2 * s)); y[j] ~ dpois(exp(theta[j])) }"""
    nodes, weights = special.roots_hermitenorm(40)
    means = np.linspace(1, 4, 61)[:, None, None]
    heights = [
        special.logsumexp(special.logsumexp(COUNTS[:, None] * t - np.exp(t), 2, weights).sum(1))
        for t in (np.minimum(means + np.exp(s) * nodes, 50) for s in LOGS)
    ]
    assert_on_grid(draws_of(text, "gradient block", y=COUNTS)["s"], LOGS, np.array(heights))


def test_a_long_random_walk_drops_its_anchors_in_a_funnel():
    """The scale is so small that the counts say nothing of it."""
    text = """s ~ dunif(-50, -8); x[1] ~ dflat()
    for (t in 2:24) { x[t] ~ dnorm(x[t - 1], exp(-2 * s)) }
    for (t in 1:24) { y[t] ~ dpois(exp(x[t])) }"""
    draws = draws_of(text, "gradient block", y=np.tile(COUNTS, 3))
    assert_moments(draws["s"], -29, 42 / 12**0.5)
    assert_moments(np.exp(draws["x"][..., -1]), COUNTS.mean(), (3 * COUNTS.sum()) ** 0.5 / 24)


def log_rising(a, counts):
    return sum(np.log(a + k) for n in counts for k in range(n))


SIZES = np.exp(np.linspace(0, 60, 601))
LAYERS = {
    "p[j] ~ dgamma(k, k / 10); y[j, 1] ~ dpois(p[j])": log_rising(SIZES, COUNTS)
    - 8 * SIZES * np.log1p(10 / SIZES)
    - COUNTS.sum() * np.log(SIZES + 10),
    "p[j] ~ dbeta(k / 2, k / 2); y[j, 1] ~ dbin(p[j], 20)": (
        SHARES := log_rising(SIZES / 2, [*COUNTS, *(20 - COUNTS)]) - log_rising(SIZES, [20] * 8)
    ),
    "p[j, 1:2] ~ ddirch(rep(k / 2, 2)); y[j, 1:2] ~ dmulti(p[j, ], 20)": SHARES,
}


@pytest.mark.parametrize("layer", LAYERS)
def test_a_collapsed_layer_at_any_concentration(layer):
    text = f"s ~ dunif(0, 60); k <- exp(s); for (j in 1:8) {{ {layer} }}"
    y = np.c_[COUNTS, 20 - COUNTS][:, : 1 + ("dmulti" in layer)]
    draws = draws_of(text, "collapsed Metropolis", y=y)
    assert_on_grid(draws["s"], np.log(SIZES), LAYERS[layer])
    if "dmulti" in layer:
        k = np.exp(draws["s"])
        _assert_average(
            draws["p"][..., 0, 0] - (k / 2 + COUNTS[0]) / (k + 20), 0, "p less its mean"
        )


def abundance(upper):
    return f"a ~ dunif(0, {upper}); b ~ dnorm(0, 1e-3); N ~ dpois(exp(a)); y ~ dbin(ilogit(b), N)"


def test_an_abundance_of_up_to_a_hundred_million():
    a, b = np.linspace(0, 19, 381), np.linspace(-150, 150, 3001)[:, None]
    seen = np.exp(a) * special.expit(b)
    heights = special.logsumexp(3 * np.log(seen) - seen - b**2 / 2000, axis=0)
    fit = sample(model_of(abundance(19), y=3).compile(), 1000, warmup=1000, chains=16, thin=2)
    assert_on_grid(arrays(fit)["a"], a, heights)


def test_a_run_that_comes_near_a_limit_has_not_converged():
    with pytest.warns(gb.GibbousWarning, match="N is too large to be summed out"):
        fit = sample(model_of(abundance(40), y=3).compile(), 100, warmup=200, chains=8)
    assert gb.diagnose(fit).cause == "rounding"
