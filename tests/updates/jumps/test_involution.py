"""Flips of signs, and swaps of components whose priors differ."""

import numpy as np
import pytest
from scipy import special
from support.jumps import jumps_alone
from support.oracles import _assert_average, model_of, run

import gibbous as gb
from gibbous.model.signs import sign_flips
from gibbous.verify.invariance import exact_draws, invariance

Y = np.array([[0.5, -1.0], [1.5, 0.2], [-0.3, 0.8]])
LOADINGS = "for (j in 1:2) { for (k in 1:2) { l[j,k] ~ dnorm(0.5, 1) } }"
ROWS = "for (i in 1:3) { %s; for (j in 1:2) { y[i,j] ~ dnorm(%s, 0.3) } }"
TWO = "for (k in 1:2) { f[i,k] ~ dnorm(0, 1) }"
EACH_FACTOR = [{"l": [0, 2], "f": [0, 2, 4]}, {"l": [1, 3], "f": [1, 3, 5]}]
FLIPS = {
    "inner product": (LOADINGS + ROWS % (TWO, "inprod(l[j,], f[i,])"), EACH_FACTOR),
    "term by term": (LOADINGS + ROWS % (TWO, "l[j,1] * f[i,1] + f[i,2] * l[j,2]"), EACH_FACTOR),
    "correlated": (
        LOADINGS
        + "; W[1:2,1:2] ~ dwish(R[,], 3)"
        + ROWS % ("f[i,1:2] ~ dmnorm(c(0, 0), W[,])", "inprod(l[j,], f[i,])"),
        [x | {"W": [1, 2]} for x in EACH_FACTOR],
    ),
    "regressed": (
        LOADINGS
        + "; r ~ dunif(-1, 1)"
        + ROWS % ("f[i,1] ~ dnorm(0, 1); f[i,2] ~ dnorm(r * f[i,1], 1)", "inprod(l[j,], f[i,])"),
        [x | {"r": [0]} for x in EACH_FACTOR],
    ),
    "items": (
        "m ~ dnorm(0, 1); for (j in 1:2) { a[j] ~ dnorm(1, 1); b[j] ~ dnorm(m, 1) }"
        + ROWS % ("f[i] ~ dnorm(0, 1)", "a[j] * (f[i] - b[j])"),
        [
            {"m": [0], "a": [0, 1], "b": [0, 1], "f": [0, 1, 2]},
            *({"a": [j], "b": [j]} for j in (0, 1)),
        ],
    ),
    "anchored": (
        "a[1] ~ dnorm(0, 1) T(0,); a[2] ~ dnorm(0, 1); m ~ dnorm(0, 1)"
        + ROWS % ("f[i] ~ dnorm(0, 1)", "m + a[j] * f[i]"),
        [{"a": [1], "f": [0, 1, 2]}],
    ),
    "positive": ("a ~ dgamma(1, 1)" + ROWS % ("f[i] ~ dnorm(0, 1)", "a * f[i]"), []),
    "shifted by data": ("a ~ dnorm(0, 1)" + ROWS % ("f[i] ~ dnorm(0, 1)", "a * (j - f[i])"), []),
    "autoregression": (
        "a ~ dnorm(0, 1); f[1] ~ dnorm(0, 1)" + ROWS % ("f[i+1] ~ dnorm(a * f[i], 1)", "f[i+1]"),
        [],
    ),
}


def flipped(name):
    text = FLIPS[name][0].replace(")for", "); for")
    return model_of(text, y=Y, **({"R": np.eye(2)} if "R[" in text else {}))


@pytest.mark.parametrize("name", FLIPS)
def test_flips_are_found_from_the_products(name):
    found = [{k: x.tolist() for k, x in flip.items()} for flip in sign_flips(flipped(name)._bound)]
    assert len(found) == len(FLIPS[name][1]) and all(x in found for x in FLIPS[name][1])


REGIMES = """mu[1] ~ dnorm(-0.3, 1); mu[2] ~ dnorm(0.5, 0.5); z[1] ~ dbern(0.3)
for (k in 1:2) { p[k] ~ dbeta(k, 2) }; for (t in 2:3) { z[t] ~ dbern(p[z[t-1] + 1]) }
for (t in 1:3) { y[t] ~ dnorm(mu[z[t] + 1], 1) }"""


SCALARS = """a ~ dnorm(-0.3, 1); b ~ dunif(-1, 3); w ~ dbeta(1, 2)
for (i in 1:3) { g[i] ~ dbern(w); y[i] ~ dnorm(g[i] * a + (1 - g[i]) * b, 1) }"""


@pytest.mark.parametrize("name", ["items", "regressed", "regimes", "scalars"])
def test_jumps_alone_leave_exact_draws_exact(name):
    text = {"regimes": REGIMES, "scalars": SCALARS}.get(name)
    model = model_of(text, y=Y[:, 0]) if text else flipped(name)
    chains = jumps_alone(model).start(chains=32, seed=1)
    exact = exact_draws(model._joint, 4000, 5e6, np.random.default_rng(1))
    assert invariance(model._joint, chains, exact).p_value > 1e-4


def test_each_sign_of_a_factor_gets_its_weight_even_with_thinning():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(40, 1)) + rng.normal(0, 0.3, (40, 3))
    text = """for (j in 1:3) { l[j] ~ dnorm(1, 0.1) }
    for (i in 1:40) { f[i] ~ dnorm(0, 1); for (j in 1:3) { y[i,j] ~ dnorm(l[j] * f[i], 10) } }"""
    fit = model_of(text, y=y).sample(500, thin=2, chains=16, seed=1, monitor="l", progress=False)
    total = fit["posterior"]["l"].values.sum(axis=2)
    assert "arbitrary_signs" not in fit.attrs
    _assert_average(total > 0, special.expit(0.2 * abs(total)).mean(), "P(l > 0)")


def test_a_summary_turns_arbitrary_signs_one_way():
    rng, loadings = np.random.default_rng(0), np.array([[1, 1, -1], [2, -2, 2]])
    y = rng.normal(size=(60, 2, 1)) * loadings + rng.normal(0, 0.3, (60, 2, 3))
    text = """for (k in 1:2) { for (j in 1:3) { l[k,j] ~ dnorm(0, 0.1); twice[k,j] <- 2 * l[k,j] }
      for (i in 1:60) { f[i,k] ~ dnorm(0, 1)
        for (j in 1:3) { y[i,k,j] ~ dnorm(l[k,j] * f[i,k], 10) } } }
    up <- step(l[1,1])"""
    monitor = ["l", "twice", "up"]
    fit = model_of(text, y=y).sample(500, seed=1, monitor=monitor, progress=False)
    assert abs(fit["posterior"]["l"].mean(("chain", "draw"))).max() < 0.3
    with pytest.warns(gb.GibbousWarning, match="rows of l and twice, marked.*rows of up depend"):
        table = gb.summary(fit)
    expected = [*loadings.ravel(), *2 * loadings.ravel(), 0.5]
    assert np.allclose(table["mean"], expected, rtol=0.25)
    assert table["relabelled"].tolist() == [True] * 12 + [False]


def regimes(second_mean):
    y = np.random.default_rng(0).normal(np.repeat([0, 5, 0, 5], 10), 1)
    text = f"""mu[1] ~ dnorm(0, 0.02); mu[2] ~ dnorm({second_mean}, 0.02); z[1] ~ dcat(c(1, 1))
    for (k in 1:2) {{ P[k,1:2] ~ ddirch(c(1, 1)) }}; for (t in 2:40) {{ z[t] ~ dcat(P[z[t-1],]) }}
    for (t in 1:40) {{ y[t] ~ dnorm(mu[z[t]], 1) }}"""
    return np.diff(run(model_of(text, y=y).compile(), chains=16, monitor="mu")["mu"])[..., 0]


def test_each_numbering_of_regimes_gets_its_weight():
    gap = regimes(8)
    _assert_average(gap > 0, special.expit(0.16 * abs(gap)).mean(), "P(mu[1] < mu[2])")


def test_separate_scalars_change_places():
    y = np.random.default_rng(0).normal(np.repeat([0, 6], 15), 1)
    text = """a ~ dnorm(0, 0.02); b ~ dnorm(4, 0.02); w ~ dunif(0, 1)
    for (i in 1:30) { g[i] ~ dbern(w); y[i] ~ dnorm(ifelse(g[i], a, b), 1) }"""
    draws = run(model_of(text, y=y).compile(), chains=16, monitor=["a", "b"])
    gap = draws["b"] - draws["a"]
    _assert_average(gap > 0, special.expit(0.08 * abs(gap)).mean(), "P(a < b)")


def test_components_that_start_in_the_wrong_order_are_sorted_by_their_priors():
    centres = np.array([-4.0, 0, 4])
    y = np.repeat(centres, [10, 20, 30]) + np.random.default_rng(1).normal(0, 0.2, 60)
    text = """for (i in 1:60) { z[i] ~ dcat(w[]); y[i] ~ dnorm(mu[z[i]], tau[z[i]]) }
    for (k in 1:3) { mu[k] ~ dnorm(4 * k - 8, 1); tau[k] ~ dgamma(20, 1) }
    w[1:3] ~ ddirch(c(1, 1, 1))"""
    orders = [[0, 1, 2], [1, 0, 2], [2, 0, 1]]
    inits = [{"mu": centres[x], "z": np.repeat(np.argsort(x) + 1, [10, 20, 30])} for x in orders]
    draws = run(model_of(text, y=y).compile(), 100, chains=3, inits=inits, warmup=500)
    assert np.allclose(draws["mu"].mean(axis=1), centres, atol=0.2)


def test_exchangeable_regimes_keep_their_labels():
    assert not np.diff(regimes(0) > 0).any()
