"""Every kind of plan against brute-force enumeration, on small networks with zeros.

Tolerances are six of the reported Monte Carlo errors, so they test those too.
"""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support.lane_targets import HOST_WIDTHS
from support.small_nets import POND, joint, marginals, parities, random_net

import gibbous as gb
from gibbous.heuristics import Heuristics
from gibbous.lanes import jit
from gibbous.model.nets.zeros import Zeros
from gibbous.plan.networks import plan_net
from gibbous.run.kernels.tables import TableKernel
from gibbous.run.sampler import Sampler

QUIET = {"seed": 1, "progress": False}
USUAL = Heuristics()
# So that even these networks do not fit.
NARROW = Heuristics(max_net_entries=1, max_net_summed_clique=6, max_net_block_clique=12)
PLANS = {
    "exact": ("auto", None, USUAL),
    "textbook": ("textbook", None, USUAL),
    "random scan": ("textbook", "random", USUAL),
    "collapsed": ("auto", None, NARROW),
}


def sampler_of(tables, evidence, method="auto", order=None, heuristics=USUAL, target=None):
    posterior = gb.Model.from_network(tables, evidence)._source.posterior
    return Sampler(TableKernel(plan_net(posterior, method, order, heuristics), target))


def assert_right(fit, tables, evidence):
    table = gb.summary(fit)
    for name, truth in marginals(tables, evidence).items():
        if name not in evidence:
            found, errors = (table[x][name].to_numpy() for x in ("probability", "mcse"))
            assert (abs(found - truth) <= 6 * errors + 1e-3 * (truth > 0) + 1e-12).all()
            draws = fit["posterior"][name].values.ravel()
            shares = np.bincount(draws, minlength=len(truth)) / draws.size
            np.testing.assert_allclose(shares, truth, atol=0.025 + 6 * errors.max())
            assert errors.max() < 0.02


def states(fit, tables, evidence):
    own = fit["posterior"]
    columns = [
        node["states"].index(evidence[x]) if x in evidence else own[x].values.ravel()
        for x, node in tables.items()
    ]
    return tuple(np.broadcast_arrays(*columns))


@pytest.mark.parametrize("kind", PLANS)
def test_random_networks(kind):
    chains = blocks = 0
    for seed in range(16):
        tables, evidence = random_net(np.random.default_rng(seed), size=9)
        sampler = sampler_of(tables, evidence, *PLANS[kind])
        fit = sampler.sample(2000, warmup=100, **QUIET)
        assert_right(fit, tables, evidence)
        assert joint(tables, evidence)[states(fit, tables, evidence)].all()
        chains += not sampler.plan.is_independent
        blocks += bool(sampler.plan.tied)
    assert (chains, blocks) == (0, 0) if kind == "exact" else min(chains, blocks) >= 3


@pytest.mark.parametrize("seed", range(5))
def test_a_network_that_fits_gives_independent_draws_of_the_joint(seed):
    """A false alarm once in a million."""
    tables, evidence = random_net(np.random.default_rng(seed), size=6, zeros=0.2)
    fit = gb.Model.from_network(tables, evidence).sample(3000, **QUIET)
    whole = joint(tables, evidence)
    drawn = np.ravel_multi_index(states(fit, tables, evidence), whole.shape)
    pairs = drawn[::2] * whole.size + drawn[1::2]
    due = len(pairs) * np.outer(whole, whole).ravel() / whole.sum() ** 2
    seen, common = np.bincount(pairs, minlength=len(due)), due > 20
    seen, due = (np.append(x[common], x[~common].sum()) for x in (seen, due))
    assert ((seen - due) ** 2 / np.maximum(due, 20)).sum() < stats.chi2(len(due)).isf(1e-6)


def test_single_updates_would_fail_where_zeros_tie(monkeypatch):
    tables, evidence = parities(np.random.default_rng(0), bits=7, checks=5, width=3)
    assert_right(sampler_of(tables, evidence, "textbook").sample(2000, **QUIET), tables, evidence)
    monkeypatch.setattr(Zeros, "tied_groups", lambda *_: [])
    stuck = sampler_of(tables, evidence, "textbook").sample(2000, **QUIET)
    assert gb.summary(stuck)["r_hat"].max() > 2
    with pytest.raises(AssertionError):
        assert_right(stuck, tables, evidence)


def test_zeros_that_keep_no_states_apart_need_no_block():
    tables = {
        "a": {"states": [0, 1], "table": [0.5, 0.5]},
        "b": {"states": [0, 1], "parents": "a", "table": [[1, 0], [0.3, 0.7]]},
        "c": {"states": [0, 1], "parents": "b", "table": [[0.6, 0.4], [0.1, 0.9]]},
    }
    sampler = gb.Model.from_network(tables, {"c": 1}).compile("textbook")
    assert "joint" not in str(sampler.plan)
    assert_right(sampler.sample(2000, **QUIET), tables, {"c": 1})


def test_a_way_around_zeros_that_is_too_unlikely_gets_a_block():
    """The parent can change only when all its children are in their first state."""
    tables = {"parent": {"states": [0, 1], "table": [0.5, 0.5]}}
    child = {"states": [0, 1], "parents": ["parent"], "table": [[1, 0], [0.1, 0.9]]}
    sign = {"states": [0, 1], "table": [[0.5, 0.5], [0.4, 0.6]]}
    for k in range(6):
        tables |= {f"child {k}": child, f"sign {k}": sign | {"parents": [f"child {k}"]}}
    evidence = {f"sign {k}": 1 for k in range(6)}
    assert_right(sampler_of(tables, evidence, "textbook").sample(20_000, **QUIET), tables, evidence)


def test_it_says_so_when_it_cannot_show_that_every_state_is_reached():
    tables, evidence = parities(np.random.default_rng(0), bits=160, checks=100, width=4)
    sampler = gb.Model.from_network(tables, evidence).compile()
    with pytest.warns(gb.GibbousWarning, match=r"zeros tie b\d+, .* may not reach every state"):
        fit = sampler.sample(2, warmup=0, chains=1, **QUIET)
    assert not gb.diagnose(fit)
    assert "may not reach" in str(sampler.plan)


def test_a_start_is_found_where_luck_would_not_find_one():
    """One forward sample in 2⁴⁰ would agree with this evidence."""
    tables, evidence = parities(np.random.default_rng(0), bits=70, checks=40, width=3)
    with warnings.catch_warnings(action="ignore"):
        tight = replace(
            NARROW, max_net_summed_clique=1, max_net_tied_clique=1, max_net_block_clique=8
        )
        sampler = sampler_of(tables, evidence, heuristics=tight)
        own = sampler.sample(1, warmup=0, **QUIET)["posterior"]
    for name, parity in evidence.items():
        assert (sum(own[bit].values for bit in tables[name]["parents"]) % 2 == parity).all()


def test_a_slow_chain_runs_until_its_tables_are_accurate():
    tables, evidence = parities(np.random.default_rng(1), bits=5, checks=3, width=2, noise=0.02)
    fit = gb.Model.from_network(tables, evidence).sample(method="textbook", **QUIET)
    assert fit.attrs["converged"]
    assert fit.attrs["thin"] > 1
    for name, truth in list(marginals(tables, evidence).items())[:5]:
        assert abs(fit["posterior"][name].values.mean() - truth[1]) < 0.01


def test_a_chain_that_is_too_slow_says_so():
    tables, evidence = parities(np.random.default_rng(1), bits=5, checks=3, width=2, noise=1e-7)
    with pytest.warns(gb.GibbousWarning, match=r"Monte Carlo error of b\d"):
        fit = gb.Model.from_network(tables, evidence).sample(
            method="textbook", effort=0.01, **QUIET
        )
    assert not fit.attrs["converged"]


def test_evidence_too_unlikely_for_floating_point():
    tables = {"cause": {"states": ["a", "b"], "table": [0.5, 0.5]}}
    sign = {"states": ["a", "b"], "parents": ["cause"], "table": [[0.9, 0.1], [0.1, 0.9]]}
    tables |= {f"sign {k}": sign for k in range(1001)}
    model = gb.Model.from_network(tables, {f"sign {k}": "ab"[k > 500] for k in range(1001)})
    for method in "auto", "textbook":
        table = gb.summary(model.sample(10, method=method, **QUIET))
        np.testing.assert_allclose(table["probability"], [0.9, 0.1])


def test_other_evidence_and_other_networks_need_no_new_code():
    model = gb.Model.from_network(POND, {"fish": "gasping"})
    model.compile(), model.compile("textbook")
    compiled = jit.object_code.cache_info().misses
    other = model.with_evidence({"water": "green"}).sample(500, method="textbook", **QUIET)
    expected = gb.Model.from_network(POND, {"water": "green"}).sample(
        500, method="textbook", **QUIET
    )
    assert other["posterior"].equals(expected["posterior"])
    sampler_of(*random_net(np.random.default_rng(0), size=60), "textbook").sample(5, **QUIET)
    assert jit.object_code.cache_info().misses == compiled


def test_draws_depend_on_the_seed_alone():
    tables, evidence = parities(np.random.default_rng(0), bits=7, checks=4, width=3)
    samplers = [sampler_of(tables, evidence, "textbook", target=x) for x in HOST_WIDTHS[1:3]]
    first = samplers[0].sample(60, chains=5, threads=1, **QUIET)
    shorter = samplers[1].sample(25, chains=5, threads=2, monitor=["b3", "b1"], **QUIET)
    other = samplers[0].resume(shorter, 35, progress=False)
    assert first["posterior"]["b1"].equals(other["posterior"]["b1"])
    np.testing.assert_allclose(gb.summary(first, ["b3", "b1"]), gb.summary(other))


def test_initial_values():
    tables, evidence = parities(np.random.default_rng(1), bits=2, checks=1, width=2, noise=1e-12)
    sampler = gb.Model.from_network(tables, evidence).compile("textbook")
    inits = [{"b0": 0, "b1": evidence["c0"]}, {"b0": "1", "b1": 1 - evidence["c0"]}]
    fit = sampler.sample(3, chains=2, warmup=0, inits=inits, **QUIET)
    assert fit["posterior"]["b0"].values.tolist() == [[0] * 3, [1] * 3]
    pond = gb.Model.from_network(POND, {"fish": "gasping"}).compile("textbook")
    with pytest.raises(gb.GibbousError, match="initial values pump = broken and oxygen = enough"):
        pond.check({"pump": "broken", "oxygen": "enough"})
