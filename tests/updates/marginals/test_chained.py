"""Counts that depend on each other, against sums over all their values by SciPy."""

import numpy as np
import pytest
from scipy import stats
from support.blocks import arrays, planned, run_blocks, sample
from support.lane_targets import host_at
from support.oracles import assert_agrees, model_of
from support.particles import Particles

from gibbous.lower.trees import TreeSum
from gibbous.plan.planner import plan
from gibbous.updates.marginals import chained

pytestmark = pytest.mark.usefixtures("blocks_alone")

NA, PHRASE = np.nan, "below a ceiling"
PRIORS = "a ~ dbeta(3, 3); b ~ dbeta(3, 3)\n"
OPEN = """for (i in 1:2) {
    N[i, 1] ~ dpois(3)
    for (t in 2:3) {
        S[i, t] ~ dbin(a, N[i, t - 1]); G[i, t] ~ dpois(%s); N[i, t] <- S[i, t] + G[i, t]
    }
    for (t in 1:3) { y[i, t] ~ dbin(b, N[i, t]) }
}"""
SEEN = np.array([[2, 0, 3], [1, 1, 0]])

CASES = {
    "constant recruitment, with missing counts": (
        OPEN % "i * a", {"y": [[2, NA, 3], [1, 1, NA]]}
    ),
    "a trend, with a count that is known": (
        """N[1] ~ dnegbin(a, 3); for (t in 2:4) { N[t] ~ dpois(N[t - 1] * exp(a - 0.5) + 0.5) }
        for (t in 1:4) { y[t] ~ dbin(b, N[t]) }""",
        {"y": [2, 1, 1, 2], "N": [NA, 3, NA, NA]},
    ),
    "temporary emigration": (
        """M ~ dpois(6 * a) T(1, )
        for (t in 1:3) { N[t] ~ dbin(a, M); y[t] ~ dbin(b, N[t]) }""",
        {"y": [2, 0, 1]},
    ),
    "two ages, counted with error": (
        """young[1] ~ dpois(2); old[1] ~ dpois(3 * b); N[1] <- young[1] + old[1]
        for (t in 2:3) {
            young[t] ~ dpois(b * N[t - 1]); old[t] ~ dbin(a, N[t - 1]); N[t] <- young[t] + old[t]
        }
        for (t in 1:3) { y[t] ~ dnorm(N[t], 0.5) }""",
        {"y": [3.5, 4, 2.2]},
    ),
}  # fmt: skip

CHAIN = "N[1] ~ dpois(8 * a); for (t in 1:3) { y[t] ~ dbin(b, N[t]) }\n"
NEAR_MISSES = {
    "two parents": CHAIN + "N[2] ~ dpois(N[1]); N[3] ~ dpois(N[1] / 2 + N[2] / 2)",
    "a recursion of computed nodes": CHAIN
    + "for (t in 2:3) { G[t] ~ dpois(a); N[t] <- N[t - 1] + G[t] }",
    "a term that is read elsewhere": CHAIN
    + """for (t in 2:3) { S[t] ~ dbin(a, N[t - 1]); G[t] ~ dpois(1); N[t] <- S[t] + G[t] }
    one <- 1; y[4] ~ dpois(S[2] + one)""",
    "terms with different parents": CHAIN
    + "for (t in 2:3) { S[t] ~ dbin(a, N[t - 1]); G[t] ~ dpois(N[1]); N[t] <- S[t] + G[t] }",
}


def enumerated():
    """On a grid of a and b: the posterior, and the means of the last count and its survivors."""
    grid, n = (np.arange(24) + 0.5) / 24, np.arange(32)
    a, b = grid[:, None, None, None], grid[:, None]
    before, s, after = n[:, None, None], n[:, None], n
    step = stats.binom.pmf(s, before, a) * stats.poisson.pmf(after - s, 0.5 * before)
    weights, moments = np.outer(*[stats.beta.pdf(grid, 3, 3)] * 2), []
    for y in SEEN:
        seen = [stats.binom.pmf(count, n, b) for count in y]
        second = np.einsum("bn,ansm,bm->abm", stats.poisson.pmf(n, 3) * seen[0], step, seen[1])
        last = np.einsum("abn,ansm,bm->absm", second, step, seen[2])
        weights = weights * (whole := last.sum(axis=(2, 3)))
        moments.append([(last * x).sum(axis=(2, 3)) / whole for x in (after, s)])
    return weights / weights.sum(), [grid[:, None], grid, *moments[0]]


def assert_open_population():
    sampler = planned(model_of(PRIORS + OPEN % "0.5 * N[i, t - 1]", y=SEEN), PHRASE)
    draws = run_blocks(sampler, 300, warmup=100)
    found = (
        draws["a"],
        draws["b"],
        draws["S"][..., 0, 2] + draws["G"][..., 0, 2],
        draws["S"][..., 0, 2],
    )
    weights, means = enumerated()
    for drawn, exact in zip(found, means, strict=True):
        own = drawn.mean(axis=1)  # 5 errors are a false alarm a few times in a million.
        assert abs(own.mean() - (weights * exact).sum()) < 5 * own.std(ddof=1) / 8, "wrong mean"


def test_an_open_population_agrees_with_enumeration():
    assert_open_population()


@pytest.mark.parametrize("name", CASES)
def test_the_posterior(name):
    text, data = CASES[name]
    sampler = planned(model_of(PRIORS + text, **data), PHRASE)
    assert_agrees(run_blocks(sampler, 200, warmup=100), Particles(PRIORS + text, data))


@pytest.fixture
def low_ceiling(monkeypatch):
    monkeypatch.setattr(chained, "_ceiling_for", lambda _: 7)


def test_single_updates_reach_what_lies_above_the_ceiling(low_ceiling, use_heuristics):
    use_heuristics(interleaving_period=1)
    assert_open_population()


def test_a_ceiling_that_nothing_crosses_is_caught(low_ceiling):
    with pytest.raises(AssertionError, match="wrong mean"):
        assert_open_population()


def test_sums_split_wrongly_are_caught(monkeypatch):
    split = TreeSum.split
    monkeypatch.setattr(TreeSum, "split", lambda *given: split(*given[:-2], *given[:-3:-1]))
    with pytest.raises(AssertionError, match="wrong mean"):
        assert_open_population()


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_are_declined(name):
    text = NEAR_MISSES[name]
    model = model_of(PRIORS + text, y=[1, 2, 2, 1][: 3 + ("y[4]" in text)])
    assert PHRASE not in str(plan(model._bound))


def test_draws_depend_on_neither_the_width_nor_the_monitor(monkeypatch):
    model = model_of(PRIORS + OPEN % "1", y=SEEN)
    wide = model.compile()
    monkeypatch.setattr("gibbous.run.programs.host", lambda: host_at(1))
    first = run_blocks(wide, 20, warmup=100, chains=3)
    second = run_blocks(model.compile(), 20, warmup=100, chains=3, monitor="a")
    np.testing.assert_array_equal(first["a"], second["a"])
    untuned = arrays(sample(wide, 50, warmup=10, chains=3))
    assert (untuned["S"][..., 1:] + untuned["G"][..., 1:] >= SEEN[:, 1:]).all()


def test_counts_in_the_thousands_are_left_to_other_updates():
    model = model_of(PRIORS + OPEN % "1", y=1000 * SEEN)
    assert PHRASE not in str(plan(model._bound))
