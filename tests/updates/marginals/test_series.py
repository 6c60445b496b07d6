"""Counts summed by their series, against sums by SciPy."""

import numpy as np
import pytest
from scipy import stats
from support.blocks import planned, run_blocks, sample
from support.grid import PRIORS, A, B, assert_matches
from support.oracles import assert_follows, model_of

from gibbous.updates.marginals import series

pytestmark = pytest.mark.usefixtures("blocks_alone")

ABUNDANCES = {
    "dpois(8 * a)": lambda n: stats.poisson.pmf(n, 8 * A),
    "dpois(3000 * a)": lambda n: stats.poisson.pmf(n, 3000 * A),
    "dnegbin(0.5, 3000 * a)": lambda n: stats.nbinom.pmf(n, 3000 * A, 0.5),
    "dnegbin(0.4, 5 * a)": lambda n: stats.nbinom.pmf(n, 5 * A, 0.4),
    "dbin(a / 8, 70)": lambda n: stats.binom.pmf(n, 70, A / 8),
}


def check_abundance(prior):
    is_large = "3000" in prior
    y = np.array([[12, 9]] if is_large else [[2, 3], [0, 0], [1, 4]])
    chance = B / 100 if is_large else B
    n = np.arange(3400 if is_large else 120)[:, None, None]
    masses = ABUNDANCES[prior](n)
    joint = [masses * stats.binom.pmf(u, n, chance) * stats.binom.pmf(v, n, chance) for u, v in y]
    text = f"""for (i in 1:S) {{
        N[i] ~ {prior}
        for (j in 1:2) {{ y[i, j] ~ dbin(b / {100 if is_large else 1}, N[i]) }}
    }}"""
    first = (lambda x: x["N"][..., 0]), (n * joint[0]).sum(0) / joint[0].sum(0)
    log_likelihood = sum(np.log(x.sum(0)) for x in joint)
    assert_matches(text, {"y": y, "S": len(y)}, "by its series", log_likelihood, first)


@pytest.mark.parametrize("prior", ABUNDANCES)
def test_a_latent_abundance(prior):
    check_abundance(prior)


def test_an_abundance_in_the_tens_of_thousands():
    """The count that is seen is Poisson, and so are those that are not."""
    text = "N ~ dpois(60000 * a); y ~ dbin(b / 3000, N)"
    unseen = (lambda x: x["N"] - 6), 60000 * A * (1 - B / 3000)
    assert_matches(text, {"y": 6}, "by its series", stats.poisson.logpmf(6, 20 * A * B), unseen)


@pytest.mark.parametrize(
    ("prior", "seen", "unseen"),
    [
        ("dpois(1e8)", 100, stats.poisson(1e8 - 100)),
        ("dnegbin(1e-6, 1)", 0, stats.nbinom(1, 2e-6 - 1e-12)),
        ("dnegbin(1e-5, 0.2)", 0, stats.nbinom(0.2, 1.1e-5 - 1e-11)),
        ("dnegbin(1e-5, 3)", 4, stats.nbinom(7, 1.1e-5 - 1e-11)),
    ],
)
def test_a_long_series_is_redrawn_from_its_conditional(prior, seen, unseen):
    text = f"a ~ dunif(1, 1 + 1e-9); N ~ {prior}; y ~ dbin(a * 1e-6, N)"
    draws = run_blocks(planned(model_of(text, y=seen), "by its series"), warmup=100)
    assert_follows(draws["N"] - seen, unseen)


def test_a_series_that_cannot_be_summed_leaves_its_count_as_it_was(monkeypatch):
    monkeypatch.setattr(series, "_MAX_TERMS", 30)
    model = model_of("a ~ dunif(1, 2); N ~ dpois(100 * a); y ~ dbin(0.01, N)", y=1)
    fit = sample(model.compile(), 5, warmup=100, chains=4)
    assert fit.attrs["sweep"] == "blocks" and fit["posterior"]["N"].min() > 50


def test_a_series_cut_short_is_caught(monkeypatch):
    monkeypatch.setattr(series, "_NEGLIGIBLE", 0.05)
    with pytest.raises(AssertionError):
        check_abundance("dpois(8 * a)")


def test_counts_that_depend_on_each_other_are_not_summed():
    text = """N[1] ~ dpois(8 * a)
    for (t in 2:3) { N[t] ~ dpois(N[t - 1]) }
    for (t in 1:3) { y[t] ~ dbin(b, N[t]) }"""
    assert "series" not in str(model_of(PRIORS + text, y=[2, 3, 1]).compile().plan)
