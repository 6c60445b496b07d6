"""The pointwise log likelihood against SciPy, at the draws that were recorded with it."""

import itertools

import numpy as np
import pytest
from scipy import special, stats
from support.pumps import COUNTS, pumps

import gibbous as gb

NA = np.nan
RATE = "; rate ~ dgamma(2, 2)"


def model(text, dialect=None, **data):
    text = text if "model" in text else f"model {{ {text}\n}}"
    return gb.Model.from_bugs(text, data, dialect=dialect)


def run(fitted, kind=True, **options):
    """The draws and the log likelihood, with chains and draws on one axis."""
    options = {"warmup": 20, "chains": 3, "seed": 1, "method": "textbook"} | options
    fit = fitted.sample(10, log_likelihood=kind, **options)
    groups = (fit[name].data_vars.items() for name in ("posterior", "log_likelihood"))
    return [{k: x.values.reshape(30, *(x.shape[2:] or [1])) for k, x in g} for g in groups]


def assert_close(found, expected):
    assert found.shape == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_it_is_the_same_in_a_run_and_afterwards_and_changes_no_draw():
    fitted = pumps()
    plain, fit = (fitted.sample(50, seed=1, log_likelihood=x) for x in (False, True))
    assert fit["posterior"].identical(plain["posterior"])
    found = fit["log_likelihood"]["x"]
    assert found.dims[2:] == fit["observed_data"]["x"].dims
    assert_close(found.values, stats.poisson.logpmf(COUNTS, fit["posterior"]["theta"]))
    assert_close(fitted.compute_log_likelihood(plain)["log_likelihood"]["x"].values, found.values)
    longer = fitted.compile().resume(fitted.sample(20, seed=1, log_likelihood=True), 30)
    assert longer["log_likelihood"].identical(fit["log_likelihood"])


def test_gaps_are_left_out_and_truncation_is_counted():
    text = "for (i in 1:2) { for (j in 1:2) { y[i, j] ~ dexp(rate * i) T(1, 4) } }"
    fitted = model(text + RATE, y=[[2, NA], [3, 1.5]])
    draws, found = run(fitted)
    rate = draws["rate"] * [1, 2, 2]
    assert_close(found["y"], stats.truncexpon.logpdf([2, 3, 1.5], 3 * rate, 1, 1 / rate))
    group = fitted.sample(2, log_likelihood=True, method="textbook")["log_likelihood"]
    assert group["y_observed"].values.tolist() == ["1,1", "2,1", "2,2"]


@pytest.mark.parametrize("method", ["textbook", "auto"])
@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("t[i] ~ dweib(2, rate); k[i] ~ dinterval(t[i], c(1, 2))", {"k": [0, 0, 1, 2]}),
        ("t[i] ~ dweib(2, rate) C(l[i], u[i])", {"l": [0, 0, 1, 2], "u": [9, 1, 2, np.inf]}),
    ],
)
def test_a_censored_case_has_the_probability_of_its_interval(text, data, method):
    fitted = model(f"for (i in 1:4) {{ {text} }}" + RATE, t=[0.5, NA, NA, NA], **data)
    draws, found = run(fitted, method=method, warmup=200, monitor="rate")
    law = stats.weibull_min(2, scale=draws["rate"] ** -0.5)
    expected = [law.logpdf(0.5), law.logcdf(1), np.log(law.sf(1) - law.sf(2)), law.logsf(2)]
    assert list(found) == ["t"]
    assert_close(found["t"], np.hstack(expected))


def test_censored_counts_rounding_and_unknown_cutpoints():
    text = """n ~ dpois(rate) T(1, ); k ~ dinterval(n, c(2, 4.5))
    v ~ dnorm(rate, 1); r ~ dround(v, 1)
    w ~ dlogis(rate, 1); cut ~ dnorm(0, 1); side ~ dinterval(w, cut)"""
    draws, found = run(model(text + RATE, k=1, r=0.7, side=1))
    rate = draws["rate"]
    count, normal = stats.poisson(rate), stats.norm(rate)
    assert_close(found["n"], np.log((count.pmf(3) + count.pmf(4)) / count.sf(0)))
    assert_close(found["v"], np.log(normal.cdf(0.75) - normal.cdf(0.65)))
    assert_close(found["w"], stats.logistic.logsf(draws["cut"], rate))


@pytest.mark.parametrize(
    "law", ["dmnorm(m, inverse(S))", "dmnorm.vcov(m, S)", "dmt(m, inverse(S), 4)"]
)
def test_a_partly_observed_vector_has_its_marginal(law):
    y = np.array([[1, 2, 0.5], [0.3, NA, 2], [NA, 1, NA]])
    covariance = np.array([[2, 1, 0.5], [1, 3, 1], [0.5, 1, 1]])
    text = f"for (i in 1:3) {{ y[i, 1:3] ~ {law}; m[i] <- i * rate }}"
    draws, found = run(model(text + RATE, y=y, S=covariance))
    for row, values in zip(y, found["y"].T, strict=True):
        seen = ~np.isnan(row)
        part, gaps = covariance[seen][:, seen], (row - draws["rate"] * [1, 2, 3])[:, seen]
        family = (
            stats.multivariate_t(None, part, 4)
            if "dmt" in law
            else stats.multivariate_normal(None, part)
        )
        assert_close(values, family.logpdf(gaps))


def test_missing_cells_of_counts_and_shares_merge():
    text = "y ~ dmulti(w, 9); p ~ ddirch(w); w <- c(rate, 1, 2, 3)"
    draws, found = run(model(text + RATE, y=[2, NA, 3, NA], p=[0.1, NA, 0.3, NA]))
    weights = [np.array([rate, 2, 4]) for rate in draws["rate"][:, 0]]
    assert_close(
        found["y"], [[stats.multinomial.logpmf([2, 3, 4], 9, w / w.sum())] for w in weights]
    )
    assert_close(found["p"], [[stats.dirichlet.logpdf([0.1, 0.3, 0.6], w)] for w in weights])


def test_tricks_and_transforms():
    text = """data { s <- sqrt(y); zero <- 0 } model {
    zero ~ dpois(10 - logdensity.exp(y, rate)); one ~ dbern(exp(-rate))
    any ~ dloglik(-rate * y); s ~ dexp(rate)"""
    with pytest.warns(gb.GibbousWarning, match="constant that the zeros trick adds"):
        draws, found = run(model(text + RATE + "}", y=4, one=1, any=0))
    rate = draws["rate"]
    expected = {"zero": np.log(rate) - 4 * rate - 10, "one": -rate, "any": -4 * rate}
    for name, values in (expected | {"s": np.log(rate) - 2 * rate}).items():
        assert_close(found[name], values)


def test_what_a_block_leaves_out_is_current_when_it_is_recorded():
    x = np.random.default_rng(1).poisson(3, 300)
    text = "for (i in 1:300) { theta[i] ~ dgamma(a, rate); x[i] ~ dpois(theta[i]) }; a ~ dexp(1)"
    sampler = model(text + RATE, x=x).compile()
    fits = [sampler.sample(9, seed=1, log_likelihood=True, monitor=x) for x in ("a", "theta")]
    assert fits[0].attrs["sweep"] == "blocks"
    assert_close(
        fits[0]["log_likelihood"]["x"].values,
        stats.poisson.logpmf(x, fits[1]["posterior"]["theta"]),
    )


OCCUPANCY = """for (i in 1:40) { z[i] ~ dbern(psi); for (j in 1:3) { y[i, j] ~ dbern(z[i] * p) } }
psi ~ dbeta(2, 2); p ~ dbeta(2, 2)"""


@pytest.mark.parametrize(("method", "knows"), [("auto", False), ("textbook", True)])
def test_sites_with_their_states_summed_out(method, knows):
    y = 1.0 * (np.random.default_rng(1).random((40, 3)) < 0.2)
    known = {"z": np.where(y.any(axis=1), 1, NA)} if knows else {}
    fitted, options = model(OCCUPANCY, y=y, **known), {"method": method, "warmup": 300}
    draws, found = run(fitted, "marginal", **options)
    psi, p, k = draws["psi"], draws["p"], y.sum(axis=1)
    assert list(found) == ["y"]
    assert_close(found["y"], np.log(psi * p**k * (1 - p) ** (3 - k) + (1 - psi) * (k == 0)))
    draws, found = run(fitted, **options)
    assert_close(found["y"], stats.bernoulli.logpmf(y, (draws["z"] * draws["p"])[..., None]))


def test_hidden_chains_are_summed_out_one_by_one():
    y = np.array([[0.1, 2, 1.5], [1, NA, -1]])
    text = """for (i in 1:2) { z[i, 1] ~ dbern(0.3)
      for (t in 2:3) { z[i, t] ~ dbern(ifelse(z[i, t - 1], 0.9, 0.2)) }
      for (t in 1:3) { y[i, t] ~ dnorm(rate * z[i, t], 1) } }"""
    draws, found = run(model(text + RATE, y=y), "marginal")
    paths = []
    for z in map(np.array, itertools.product((0, 1), repeat=3)):
        prior = stats.bernoulli.logpmf(z, [0.3, *np.where(z[:2], 0.9, 0.2)]).sum()
        paths.append(prior + np.nansum(stats.norm.logpdf(y, draws["rate"][..., None] * z), axis=-1))
    assert_close(found["y"], special.logsumexp(paths, axis=0))


def test_abundances_are_summed_out_and_left_as_they_were():
    y = np.array([[3, 5], [0, 0], [1, 2]])
    text = "for (i in 1:3) { N[i] ~ dpois(5 * rate); for (j in 1:2) { y[i, j] ~ dbin(0.4, N[i]) } }"
    draws, found = run(fitted := model(text + RATE, y=y), "marginal")
    n = np.arange(200)[:, None, None]
    terms = stats.poisson.logpmf(n, 5 * draws["rate"]) + stats.binom.logpmf(
        y, n[..., None], 0.4
    ).sum(-1)
    assert_close(found["y"], special.logsumexp(terms, axis=0))
    assert (draws["N"] == run(fitted)[0]["N"]).all()
    fit = fitted.sample(10, warmup=20, chains=3, seed=1, method="textbook", monitor="rate")
    later = fitted.compute_log_likelihood(fit, marginal=True)["log_likelihood"]["y"]
    assert_close(later.values.reshape(30, 3), found["y"])


def test_a_label_is_summed_out_of_a_censored_case():
    text = (
        "for (i in 1:2) { z[i] ~ dbern(0.3); t[i] ~ dexp(rate + z[i]); k[i] ~ dinterval(t[i], 2) }"
    )
    draws, found = run(model(text + RATE, t=[1, NA], k=[0, 1]), "marginal")
    laws = [stats.expon(scale=1 / (draws["rate"] + z)) for z in (0, 1)]
    each = [np.hstack([law.pdf(1), law.sf(2)]) for law in laws]
    assert_close(found["t"], np.log(0.7 * each[0] + 0.3 * each[1]))


def test_the_deviance_and_the_criteria():
    fit = pumps().sample(200, seed=1, monitor=["deviance"], log_likelihood=True)
    pointwise, deviance = (
        fit["log_likelihood"]["x"].values.reshape(-1, 10),
        fit["posterior"]["deviance"],
    )
    assert_close(deviance.values.ravel(), -2 * pointwise.sum(axis=1))
    expected = deviance.mean() + deviance.var(ddof=1) / 2
    for each in (fit, fit.drop_nodes("log_likelihood")):
        assert gb.dic(each)["dic"] == pytest.approx(float(expected))
    with pytest.warns(gb.GibbousWarning, match="WAIC is unreliable"):
        found = gb.waic(fit)
    lppd = np.log(np.exp(pointwise).mean(axis=0)).sum()
    assert found["waic"] == pytest.approx(-2 * (lppd - pointwise.var(axis=0, ddof=1).sum()))


def test_a_node_named_deviance_is_the_models_own():
    fit = model("y ~ dexp(rate); deviance <- 3 * rate" + RATE, y=1).sample(5, log_likelihood=True)
    assert_close(fit["posterior"]["deviance"].values, 3 * fit["posterior"]["rate"].values)
    assert gb.dic(fit)["mean_deviance"] == pytest.approx(
        -2 * float(fit["log_likelihood"]["y"].mean())
    )


def test_the_deviance_leaves_censored_cases_out_and_says_so():
    fitted = model("for (i in 1:2) { t[i] ~ dexp(rate) C(2, ) }" + RATE, t=[3, NA])
    with pytest.warns(gb.GibbousWarning, match="leaves out the censored values of t"):
        posterior = fitted.sample(5, monitor=["rate", "deviance"], method="textbook")["posterior"]
    assert_close(posterior["deviance"].values, -2 * stats.expon.logpdf(3, 0, 1 / posterior["rate"]))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: pumps().sample(2, log_likelihood="yes"), "cannot be 'yes'"),
        (lambda: pumps().sample(2, log_likelihood="marginal"), "no latent states"),
        (lambda: model("x ~ dexp(1)").sample(2, log_likelihood=True), "no likelihood"),
        (lambda: gb.waic(pumps().sample(2)), "has no log likelihood"),
        (lambda: gb.dic(pumps().sample(2, log_likelihood=True), "y"), "It has x"),
        (lambda: pumps().compute_log_likelihood(pumps().sample(2, monitor="beta")), "of theta"),
        (
            lambda: gb.Model.from_density("exp(-x)", {"x": "(0, inf)"}).sample(
                2, log_likelihood=True
            ),
            "not made of a prior and a likelihood",
        ),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gb.GibbousError, match=words):
        call()
