"""Predictive draws against SciPy. Each comparison has a false-alarm rate of 1 in 100,000."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support.pumps import COUNTS, pumps

import gibbous as gb

NA = np.nan
LINE = """
for (i in 1:N) { y[i] ~ dnorm(a + b * (x[i] - mean(x[])), 4) }
a ~ dnorm(1, 1); b ~ dnorm(0, 1)
"""
GROUPS = """
for (i in 1:length(y)) { e[i] ~ dnorm(0, 1); y[i] ~ dnorm(u[g[i]] + e[i] + x[i], 1) }
for (j in 1:J) { u[j] ~ dnorm(mu, 1) }
mu ~ dflat()
"""
GROUPED = {"y": [1, 2, 3], "g": [1, 2, 2], "x": [0, 0, 0], "J": 2}
SERIES = "y[1] ~ dnorm(0, 1); for (t in 2:T) { y[t] ~ dnorm(rho * y[t - 1], 1) }; rho ~ dunif(0, 1)"
CENSORED = """
for (i in 1:3) { over[i] ~ dinterval(t[i], limit[i]); t[i] ~ dexp(rate) }
rate ~ dgamma(1, 1)
"""
TIMES = {"t": [0.5, NA, NA], "over": [0, 1, 1], "limit": [1, 1, 9]}


def model(text, dialect=None, **data):
    text = text if "model" in text else f"model {{ {text}\n}}"
    return gb.Model.from_bugs(text, data, dialect=dialect)


def assert_follows(draws, law):
    draws = np.ravel(draws)
    below, above = law.cdf(draws - 1e-9), law.cdf(draws)
    ranks = np.random.default_rng(0).uniform(below, above)
    assert stats.kstest(ranks, "uniform").pvalue > 1e-5


def replicates(fitted, fit, **options):
    return fitted.sample_posterior_predictive(fit, seed=1, **options)["posterior_predictive"]


def predictions(fitted, fit, data, **options):
    return fitted.predict(fit, data, seed=1, **options)["predictions"]


def test_each_replicate_comes_from_its_own_draw():
    fit = (fitted := pumps()).sample(400, seed=1, chains=5)
    both = fitted.sample_posterior_predictive(fit, seed=1)
    x, theta = both["posterior_predictive"]["x"], fit["posterior"]["theta"].values
    assert x.dims[2:] == both["observed_data"]["x"].dims and x.shape == theta.shape
    assert "posterior_predictive" not in fit.children
    assert_follows(x, stats.poisson(theta.ravel()))
    with pytest.raises(AssertionError):
        assert_follows(x, stats.poisson(np.roll(theta, 1, axis=1).ravel()))
    part = replicates(fitted, fit.isel(draw=slice(0, None, 4), missing_dims="ignore"))
    assert part["draw"].values.tolist() == list(range(0, 400, 4))


def test_fresh_effects_give_the_marginal(fit_at):
    found = replicates(pumps(), fit_at(beta=0.25), fresh="theta")
    assert_follows(found["x"], stats.nbinom(1.8, 0.2))


def test_the_prior_predictive():
    fitted = model(LINE, N=2, x=[0, 2], y=[9, 9])
    found = fitted.sample_prior_predictive(3001, seed=1)
    assert found["prior"]["a"].shape == (1, 3001)
    assert found["observed_data"]["y"].values.tolist() == [9, 9]
    assert_follows(found["prior"]["a"], stats.norm(1, 1))
    y, prior = found["prior_predictive"]["y"], found["prior"]
    assert_follows(y[..., 1] - prior["a"] - prior["b"], stats.norm(0, 0.5))


def test_a_series_is_replicated_whole_and_forecast_from_its_end(fit_at):
    fitted, fit = model(SERIES, T=3, y=[5, NA, 8]), fit_at(rho=0.5, y=[5, 6, 8])
    assert_follows(replicates(fitted, fit)["y"][..., 2], stats.norm(0, 1.3125**0.5))
    ahead = predictions(fitted, fit, {"T": 5, "y": [5, NA, 8, NA, NA]})["y"]
    assert (ahead[..., :3] == [5, 6, 8]).all()
    assert_follows(ahead[..., 4], stats.norm(2, 1.25**0.5))


def test_a_first_value_with_no_law_stays(fit_at):
    fitted = model(SERIES.removeprefix("y[1] ~ dnorm(0, 1);"), T=2, y=[6, 0])
    assert_follows(replicates(fitted, fit_at(rho=0.5))["y"][..., 1], stats.norm(3, 1))


def test_latent_states_go_on_from_the_last(fit_at):
    text = "s[1] ~ dnorm(0, 1); for (t in 2:T) { s[t] ~ dnorm(s[t - 1], 1) }\n"
    fitted = model(text + "for (t in 1:T) { y[t] ~ dnorm(s[t], 1) }", T=2, y=[1, 2])
    ahead = predictions(fitted, fit_at(s=[3, 7]), {"T": 4})["y"]
    assert_follows(ahead[..., 3], stats.norm(7, 3**0.5))


def test_covariates_with_gaps_and_fixed_coefficients_are_held(fit_at):
    text = "for (i in 1:2) { x[i] ~ dnorm(0, 1); b[i] ~ dnorm(0, 1e-6); "
    fitted = model(text + "y[i] ~ dnorm(b[i] + x[i], 1) }", x=[NA, 5], b=[0, NA], y=[1, 2])
    found = replicates(fitted, fit_at(x=[2, 5], b=[0, 3]))
    assert list(found.data_vars) == ["y"]
    assert_follows(found["y"] - [2, 8], stats.norm())


def test_truncation_stays_and_censoring_goes(fit_at):
    fit, prior = fit_at(rate=2.0), "; rate ~ dgamma(1, 1)"
    truncated = model("t ~ dexp(rate) T(3, )" + prior, t=4)
    assert_follows(replicates(truncated, fit)["t"], stats.expon(3, 0.5))
    censored = model("for (i in 1:2) { t[i] ~ dexp(rate) C(c[i], ) }" + prior, c=[3, 4])
    assert_follows(replicates(censored, fit)["t"], stats.expon(0, 0.5))
    found = replicates(model(CENSORED, **TIMES), fit)
    assert_follows(found["t"], stats.expon(0, 0.5))
    assert (found["over"].values == (found["t"].values > TIMES["limit"])).all()


def test_bounds_on_a_prior_truncate_it():
    fitted = model("s ~ dnorm(0, 1) I(0, ); y ~ dnorm(s, 1)", "bugs", y=1)
    assert_follows(fitted.sample_prior_predictive(seed=1)["prior"]["s"], stats.halfnorm())


@pytest.mark.parametrize(
    "text",
    [
        "for (i in 1:2) { z[i] <- sqrt(y[i]); z[i] ~ dnorm(b * x[i], 1) }; b ~ dnorm(0, 1)",
        "data { n <- length(y); for (i in 1:n) { z[i] <- (y[i] - mean(y)) / sd(y) } }\n"
        "model { for (i in 1:n) { z[i] ~ dnorm(b * x[i], 1) }; b ~ dnorm(0, 1) }",
    ],
)
def test_transformed_data_are_drawn_on_their_new_scale(text, fit_at):
    fitted, fit = model(text, y=[4, 9], x=[1, 2]), fit_at(b=3)
    assert_follows(replicates(fitted, fit)["z"] - [3, 6], stats.norm())
    assert_follows(predictions(fitted, fit, {"x": [5, 7]})["z"] - [15, 21], stats.norm())
    with pytest.warns(gb.GibbousWarning, match="computes z from other data"):
        fitted.simulate()


def test_a_vector_keeps_a_size_that_was_computed_from_it(fit_at):
    fitted = model("y ~ dmulti(p, n); n <- sum(y); p ~ ddirch(c(1, 1))", y=[3, 4])
    found = replicates(fitted, fit_at(p=[0.3, 0.7]))["y"]
    assert (found.values.sum(axis=-1) == 7).all()
    assert_follows(found[..., 0], stats.binom(7, 0.3))


@pytest.mark.parametrize(
    "text",
    [
        LINE,
        LINE.replace("mean(x[])", "centre") + "; total <- sum(x); centre <- total / N",
        "data { c <- x - mean(x) } model {" + LINE.replace("(x[i] - mean(x[]))", "c[i]") + "}",
    ],
)
def test_new_covariates_are_centred_on_the_old_mean(text, fit_at):
    fitted = model(text, N=2, x=[0, 2], y=[0, 0])
    new = {"N": 3, "x": pd.Series([10, 20, 30], pd.Index([*"abc"], name="case"))}
    found = predictions(fitted, fit_at(a=1, b=2), new)["y"]
    assert "data" in text or found["case"].values.tolist() == [*"abc"]
    assert_follows(found - [19, 39, 59], stats.norm(0, 0.5))


def test_old_groups_keep_their_effects_and_new_units_get_their_own(fit_at):
    fitted, fit = model(GROUPS, **GROUPED), fit_at(u=[10, 20], e=[5, 5, 5], mu=-7)
    found = predictions(fitted, fit, {"J": 3, "g": [2, 3], "x": [1, 1]})["y"]
    assert_follows(found[..., 0], stats.norm(21, 2**0.5))
    assert_follows(found[..., 1], stats.norm(-6, 3**0.5))
    found = predictions(fitted, fit, {"g": [1], "x": [1]}, fresh="u")["y"]
    assert_follows(found, stats.norm(-6, 3**0.5))
    found = predictions(fitted, fit, {"x": [1, 1, 1]}, keep="e")["y"]
    assert_follows(found - [16, 26, 26], stats.norm())
    with pytest.raises(gb.GibbousError, match='Pass keep="e" if they are the same'):
        predictions(fitted, fit, {"x": [1, 1, 1]})


def test_simulated_data_sets_keep_gaps_and_are_censored_anew():
    sets = model(CENSORED, **TIMES).simulate({"rate": 0.5}, 2000, seed=1)
    t, over = (np.array([x[name] for x in sets]) for name in ("t", "over"))
    assert (np.isnan(t) == over).all()
    assert_follows(over[:, 0], stats.bernoulli(np.exp(-0.5)))
    assert_follows(t[over[:, 1] == 0, 1], stats.truncexpon(0.5, scale=2))
    one = model(SERIES, T=3, y=[5, NA, 8]).simulate({"rho": 0.5}, seed=1)
    assert np.isnan(one["y"]).tolist() == [False, True, False]


def test_a_model_with_no_observations_simulates_its_leaves():
    sets = model(LINE, N=2, x=[0, 2]).simulate({"a": 3}, 2000, seed=1)
    assert_follows([x["y"][0] for x in sets], stats.norm(3, 1.25**0.5))


def test_tricks_are_not_replicated(fit_at):
    trick = "zero ~ dpois(10 + mu * mu); mu ~ dnorm(0, 1)"
    with pytest.raises(gb.GibbousError, match="zero can only add a factor"):
        replicates(model(trick, zero=0), fit_at(mu=1))
    fitted = model(trick + "; y ~ dnorm(mu, 1); one ~ dinterval(mu, 0)", zero=0, y=1, one=1)
    assert list(replicates(fitted, fit_at(mu=1)).data_vars) == ["y"]
    with pytest.warns(gb.GibbousWarning, match="ignore one and zero"):
        fitted.sample_prior_predictive(5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m, fit: replicates(m, fit(u=[1, 2])), "needs the draws of e, which the fit"),
        (lambda m, fit: replicates(m, fit(u=[1], e=[1, 2, 3])), "u is a vector of 1 in the fit"),
        (lambda m, fit: replicates(m, fit(u=[1, NA], e=[1, 2, 3])), r"NA for u\[2\]"),
        (lambda m, fit: replicates(m, fit(0)), "no posterior draws"),
        (lambda m, fit: replicates(m, fit(), var_names="yy"), "Did you mean y"),
        (lambda m, fit: replicates(m, fit(), fresh="y"), "y cannot be drawn afresh"),
        (lambda m, fit: predictions(m, fit(), {"gg": [1]}), "does not use gg"),
        (lambda m, fit: predictions(m, fit(), {"g": [1, 1]}), "g has 2 and x has 3|x has 3"),
        (lambda m, fit: predictions(m, fit(), {"g": [1, 1, 3]}), r"no u\[3\]"),
        (lambda m, fit: m.sample_prior_predictive(), "mu cannot be drawn: it has an improper"),
        (lambda m, fit: m.simulate({"x": 1}), "x cannot be given a value"),
        (lambda m, fit: m.simulate({"u": [1, 2, 3]}), "u is a vector of 2"),
        (lambda m, fit: m.simulate({"mu": 1}, 0), "must be a whole number"),
        (lambda m, fit: pumps().simulate({"beta": -1}), "beta = -1 is impossible"),
    ],
)
def test_refusals(call, words, fit_at):
    with pytest.raises(gb.GibbousError, match=words):
        call(model(GROUPS, **GROUPED), fit_at)


def test_a_seed_settles_the_draws():
    first, again, other = (pumps().simulate({"beta": 0.1}, seed=k)["x"] for k in (1, 1, 2))
    assert len(first) == len(COUNTS) and (first == again).all() and (first != other).any()


@pytest.mark.parametrize("language", ["bugs", "python"])
def test_categories_keep_their_codes_and_new_ones_are_new_groups(language, fit_at):
    old = pd.DataFrame({"g": pd.Categorical([*"abb"]), "x": [0, 1, 2], "y": [1, 2, 3]})
    new = pd.DataFrame({"g": pd.Categorical([*"bA"]), "x": [5, 6]}, pd.Index([*"pq"], name="row"))
    if language == "bugs":
        text = "for (i in 1:length(g)) { y[i] ~ dnorm(u[g[i]] + x[i] - mean(x), 1) }"
        fitted = model(text + "for (j in 1:max(g)) { u[j] ~ dnorm(0, 1) }", **old)
    else:
        m = gb.Builder()
        u = m.random("u", gb.dist.Normal(mean=0, sd=1), dims=m.plate("group", [*"ab"]))
        g, x = (m.data(name, old[name], dims="row") for name in "gx")
        m.random("y", gb.dist.Normal(mean=u[g] + x - x.mean(), sd=1), observed=old["y"], dims="row")
        fitted = m.build()
    fit = fit_at(u=[10, 20])
    assert_follows(replicates(fitted, fit)["y"] - [9, 20, 21], stats.norm())
    found = predictions(fitted, fit, new)["y"]
    assert_follows(found.sel(row="p"), stats.norm(24, 1))
    assert_follows(found.sel(row="q"), stats.norm(5, 2**0.5))
    refit = fitted.compile().with_data(new.assign(y=[50, -50])).sample(9, log_likelihood=True)
    assert (np.sign(refit["posterior"]["u"][..., 1:]) == [1, -1]).all()
    assert refit["log_likelihood"]["y"]["row"].values.tolist() == [*"pq"]
