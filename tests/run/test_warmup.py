"""What a run with blocks promises, whatever its options, and when a block cannot be computed."""

import functools

import numpy as np
import pytest
from scipy import stats
from support.blocks import arrays, planned, sample, sampler_of
from support.lane_targets import host_at
from support.oracles import assert_follows, model_of

import gibbous as gb
from gibbous.heuristics import Heuristics
from gibbous.run.warmup import watched_elements
from gibbous.updates.marginals.finite import FiniteSum

KINDS = [
    "gaussian/nested_and_crossed",
    "gradient/simplex",
    "labels/independent",
    "labels/small_groups_beside_a_count",
]
_compiled = functools.cache(lambda name, heuristics: sampler_of(name))


def compiled(name):
    return _compiled(name, Heuristics.default())


def assert_same(first, second):
    assert first
    for name, values in first.items():
        np.testing.assert_array_equal(values, second[name], name)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("is_forced", [False, True])
def test_draws_depend_on_neither_threads_nor_monitors(name, is_forced, request):
    if is_forced:
        request.getfixturevalue("blocks_alone")
    run = functools.partial(sample, compiled(name), 100, chains=9)
    whole = arrays(run())
    assert_same(arrays(run(threads=2)), whole)
    continuous = next(x for x, values in whole.items() if (values % 1).any())
    assert_same(arrays(run(monitor=continuous)), whole)


@pytest.mark.parametrize("name", KINDS)
def test_draws_do_not_depend_on_the_width(name, monkeypatch):
    monkeypatch.setattr("gibbous.run.programs.host", lambda: host_at(1))
    narrow, wide = (sample(x, 100, chains=5) for x in (sampler_of(name), compiled(name)))
    assert_same(arrays(narrow), arrays(wide))


@pytest.mark.parametrize("name", KINDS)
def test_every_chain_moves_however_few_the_chains_and_short_the_warmup(name):
    sampler = compiled(name)
    for chains in (1, 3, 9):
        for warmup in (0, 10, 45, 100):
            found = arrays(sample(sampler, 60, chains=chains, warmup=warmup))
            for x in (x for update in sampler.plan.updates for x in update.unknowns):
                values = found[x.name].reshape(chains, 60, -1)[..., x.positions]
                assert np.isfinite(values).all()
                assert x.target.space.is_discrete or np.ptp(values, axis=1).all()


def test_arviz_takes_the_sample_stats(blocks_alone):
    fit = sample(compiled("gradient/simplex"), 200, chains=3)
    rates, diverging = (fit["sample_stats"][x] for x in ("acceptance_rate", "diverging"))
    assert rates.shape == diverging.shape == (3, 200)
    assert 0.5 < rates.mean() < 1
    assert diverging.dtype == bool
    assert diverging.mean() < 0.1
    arviz = pytest.importorskip("arviz")
    data = arviz.from_datatree(fit) if arviz.__version__.startswith("0.") else fit
    assert "diverging" in data.sample_stats
    assert len(arviz.summary(data)) == len(gb.summary(fit)) == 7


@pytest.mark.parametrize(("chains", "warmup"), [(1, 300), (4, 0), (4, 45), (4, 300)])
def test_a_singular_block_does_not_leave_its_unknowns_stuck(chains, warmup):
    text = "a ~ dnorm(0, 1e-14); b ~ dnorm(0, 1e-14); y ~ dnorm(a + b, 100)"
    text += "; s ~ dnorm(0, 1) T(0, ); x ~ dnorm(s, 1)"
    sampler = planned(model_of(text, y=3, x=1), "a and b are jointly normal")
    found = arrays(sample(sampler, 400, chains=chains, warmup=warmup))
    assert np.diff(found["a"]).all()
    assert abs((found["a"] + found["b"])[:, 10:].mean() - 3) < 0.05  # 10 standard errors.


# A Gaussian block, and a gradient block that sums out some labels.
TWO_BLOCKS = """m ~ dnorm(0, 1); t ~ dnorm(m, 1); y ~ dnorm(t, 1)
p ~ dbeta(1, 1); for (s in 1:4) { z[s] ~ dbern(p); w[s] ~ dnorm(z[s], 100) }"""


@pytest.mark.parametrize("unreliable", ["m", "p"])
@pytest.mark.parametrize("checks_passed", [0, 1])
def test_an_unreliable_block_falls_back_alone(unreliable, checks_passed, use_heuristics):
    """It fails either after the burn-in or at the end of warm-up, and is then never used again."""
    use_heuristics(forced_sweep="blocks", interleaving_period=3)
    sampler = model_of(TWO_BLOCKS, y=3, w=[1, 1, 1, 0]).compile()
    dropped, kept = sorted(sampler.plan.blocks, key=lambda x: unreliable not in x.label)
    answers = iter([True] * checks_passed)
    dropped.is_reliable = lambda chains: next(answers, False)
    fit = sample(sampler, 300)
    table, reason = fit.attrs["plan"].split("\n\n")[:2]
    assert fit.attrs["sweep"] == "blocks"
    assert kept.method in table and dropped.method not in table
    assert reason.startswith(f"No {dropped.method} for ") and "cannot be computed" in reason
    assert np.isnan(fit["sample_stats"]["acceptance_rate"]).all() == (unreliable == "p")
    assert_follows(arrays(fit)["p"], stats.beta(4, 2))
    assert_follows(arrays(fit)["m"], stats.norm(1, (2 / 3) ** 0.5))

    answers = iter([True] * checks_passed)
    assert_same(arrays(sampler.resume(sample(sampler, 100), 200, progress=False)), arrays(fit))


def test_a_dropped_block_redraws_nothing(monkeypatch, use_heuristics):
    """Whatever needs a whole position asks the other blocks to, but it may draw wrongly."""
    use_heuristics(forced_sweep="blocks", interleaving_period=1, max_gaussian_members=0)
    monkeypatch.setattr(FiniteSum, "is_reliable", lambda *_: False)
    monkeypatch.setattr(FiniteSum, "redraw", lambda _, root, stream: spoil(root))

    def spoil(root):
        root.state.array(root.code, "p")[0] = np.nan

    text = """for (j in 1:300) { a[j] ~ dnorm(0, 1); y[j] ~ dnorm(a[j], 1) }
    p ~ dbeta(1, 1); for (s in 1:4) { z[s] ~ dbern(p); w[s] ~ dnorm(z[s], 100) }"""
    with model_of(text, y=np.zeros(300), w=[1, 1, 1, 0]).compile().start(chains=2, seed=1) as run:
        run.warm_up(100)
        assert run.sweep == "blocks" and run.state.interleaving_period == 1
        run.state.redraw()
        assert np.isfinite(run.values("p")["p"]).all()


def test_rounding_does_not_cut_off_the_posterior_of_a_precision(blocks_alone):
    """The sum of squares about 0, times the precision, is at the limit of what a block takes."""
    y = 50 + 5e-5 * np.random.default_rng(0).normal(size=10)
    text = "m ~ dflat(); tau ~ dgamma(1, 1e-12); for (i in 1:10) { y[i] ~ dnorm(m, tau) }"
    found = arrays(sample(planned(model_of(text, y=y), "to move tau"), 500, warmup=500))
    assert_follows(found["tau"], stats.gamma(5.5, scale=1 / (1e-12 + 5 * y.var())))


def test_two_gradient_blocks_keep_their_states_apart(blocks_alone, use_heuristics):
    """The normal effects are refused a Gaussian block, as large crossed ones would be."""
    text = """for (j in 1:300) { a[j] ~ dnorm(0, 1); y[j] ~ dnorm(a[j], 1) }
    p ~ dbeta(1, 1); for (s in 1:4) { z[s] ~ dbern(p); w[s] ~ dnorm(z[s], 100) }"""
    use_heuristics(max_gaussian_members=0)
    sampler = planned(model_of(text, y=np.full(300, 2), w=[1, 1, 1, 0]), "z summed out")
    assert [x.method for x in sampler.plan.updates] == ["gradient block"] * 2
    draws = arrays(fit := sample(sampler, 200, monitor=["p", "a"]))
    assert fit["sample_stats"]["diverging_2"].dtype == bool
    assert_follows(draws["p"], stats.beta(4, 2))
    assert_follows(draws["a"][..., 7], stats.norm(1, 0.5**0.5))


def test_warm_up_watches_every_statement_of_an_array():
    text = """for (t in 2:100) { x[t] ~ dnorm(x[t - 1], 1) }
    x[1] ~ dnorm(0, 1); for (t in 1:100) { y[t] ~ dpois(exp(x[t])) }"""
    plan = model_of(text, y=np.ones(100)).compile().plan
    assert len(watched_elements(plan, 40)["x"]) > 30


def test_the_length_of_a_series_counts_towards_the_cap_on_work(blocks_alone):
    def work(size):
        text = "a ~ dunif(0.4, 0.6); N ~ dbin(a, size); y ~ dbin(0.001, N)"
        with planned(model_of(text, size=size, y=1), "series").start(chains=2, seed=1) as run:
            run.warm_up(100)
            foreseen = run.sweep_work
            run.skip(20)
            return run.sweep_work - foreseen

    assert work(6000) > 1000 and work(80) == 0


def test_an_update_of_ones_own_leaves_the_other_blocks():
    text = """for (j in 1:3) { t[j] ~ dnorm(m, 1); y[j] ~ dnorm(t[j], 1) }
    m ~ dflat(); q ~ dbeta(1, 1); k ~ dbin(q, 10)"""
    model = model_of(text, y=[1, 2, 3], k=3)
    sampler = model.compile(updates="q ~ dbeta(1 + k, 11 - k)")
    assert "Gaussian block" in str(sampler.plan) and "you wrote it" in str(sampler.plan.textbook)
    draws = arrays(sample(sampler))
    assert_follows(draws["q"], stats.beta(4, 8))
    assert_follows(draws["m"], stats.norm(2, (2 / 3) ** 0.5))
    assert "block" not in str(model.compile(updates="m ~ dnorm(mean(t[]), 3)").plan)
