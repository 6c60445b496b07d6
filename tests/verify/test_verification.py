"""`verify` passes right samplers as often as it says, and fails wrong ones."""

from math import nan
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats
from support.oracles import model_of
from support.small_nets import POND

import gibbous as gb
from gibbous.cli import main
from gibbous.lanes import random
from gibbous.lower.sparse import SparseMatrix
from gibbous.verify.invariance import exact_draws

NORMAL = "mu ~ dnorm(0, 1); tau ~ dgamma(3, 3); for (i in 1:4) { y[i] ~ dnorm(mu, tau) }"
VAGUE = NORMAL.replace("dgamma(3, 3)", "dgamma(0.001, 0.001)").replace("(0, 1)", "(0, 1e-12)")
Y = [1.0, 2.0, 0.5, -0.3]
CENSORED = {"t": [1.0, nan, 0.5], "c": [0, 2, 0]}
DENSITY = "exp(-(x^2 - 1.6 * x * y + y^2) / 0.72)", {"x": "real", "y": "real"}


def verified(model, *method, **options):
    quick = {"datasets": 0, "warmup": 100, "effort": 0.5, "seed": 1, "progress": False}
    return model.verify(*method, threads=1, **quick | options)


def failures(result):
    return [check.name for check in result.failed]


def test_the_joint_density_is_that_of_the_model(use_heuristics):
    use_heuristics(max_inlined_size=0)  # So that m is stored.
    text = """p[1:2] ~ ddirch(a[]); z ~ dcat(p[]); s ~ dexp(1) T(, 2)
    for (i in 1:3) { m[i] <- z * s + i; y[i] ~ dnorm(m[i], 1); w[i] ~ dpois(1 + abs(y[i])) }"""
    model = model_of(text, a=[2, 3], y=[1.0, nan, 2.0], w=[1, 2, 0])
    joint = model._joint
    states, _ = joint.weighted_prior(5, np.random.default_rng(1))
    states[joint.watched(9)["s"], 0] = 2.5
    arrays = joint.arrays(states)
    expected = [model.log_density({x: y[k] for x, y in arrays.items()}) for k in range(5)]
    assert expected[0] == -np.inf
    np.testing.assert_allclose(joint.log_densities(states).sum(axis=0), expected)


def test_rejection_gives_the_posterior_with_censored_values():
    model = model_of("r ~ dgamma(2, 1); for (i in 1:3) { t[i] ~ dexp(r) C(c[i], ) }", **CENSORED)
    rates, times = exact_draws(model._joint, 20_000, 1e7, np.random.default_rng(1))
    assert stats.kstest(rates, stats.gamma(2 + 2, scale=1 / (1 + 3.5)).cdf).pvalue > 1e-4
    assert stats.kstest((times - 2) * rates, "expon").pvalue > 1e-4


@pytest.mark.parametrize(("text", "name"), [(NORMAL, "invariance"), (VAGUE, "balance")])
def test_false_alarms_are_no_more_common_than_stated(text, name):
    model = model_of(text, y=Y)
    results = [verified(model, seed=k, effort=0.25, false_alarm=0.1) for k in range(30)]
    assert {x.checks[0].name for x in results} == {name}
    assert sum(not x for x in results) <= stats.binom.isf(1e-3, 30, 0.1)


@pytest.mark.parametrize(("text", "name"), [(NORMAL, "invariance"), (VAGUE, "balance")])
def test_a_wrong_determinant_in_a_block_is_caught(text, name, monkeypatch, use_heuristics):
    factorise = SparseMatrix.factorise
    monkeypatch.setattr(SparseMatrix, "factorise", lambda *given: 0.5 * factorise(*given))
    use_heuristics(forced_sweep="blocks")
    model = model_of(
        text.replace("dnorm(mu, tau)", "dnorm(mu + b * i, tau)") + "; b ~ dnorm(0, 1)", y=Y
    )
    result = verified(model)
    assert (result.sweep, failures(result)) == ("blocks", [name])
    assert "tau" in result.checks[0].worst
    assert verified(model, "textbook", warmup=500)


def functions(halves):
    def mu(tau, y, rng):
        return rng.normal(tau * y.sum() / (1 + 4 * tau), (1 + 4 * tau) ** -0.5)

    def tau(mu, y, rng):
        return rng.gamma(3 + 4 * halves, 1 / (3 + ((y - mu) ** 2).sum() / 2))

    return {"mu": mu, "tau": tau}


def test_every_check_catches_functions_that_forget_to_halve_a_count():
    model, options = model_of(NORMAL, y=Y), {"warmup": 5, "datasets": 25, "false_alarm": 0.01}
    assert verified(model, conditionals=functions(0.5), **options | {"datasets": 10})
    wrong = verified(model, conditionals=functions(2), **options)
    assert failures(wrong) == ["invariance", "Geweke's test", "calibration"]
    assert "the true tau was" in wrong.checks[2].worst


def test_conditionals_as_text_are_tested_against_a_density():
    model, text = (
        gb.Model.from_density(*DENSITY),
        "x ~ dnorm(0.8 * y, {0}); y ~ dnorm(0.8 * x, {0})",
    )
    assert verified(model, conditionals=text.format("1 / 0.36"))
    assert failures(verified(model, conditionals=text.format("1 / 0.45"))) == ["balance"]


def test_a_label_that_never_moves_upsets_the_balance():
    model = model_of("m ~ dflat(); z ~ dbern(0.5); y ~ dnorm(m + z, 1)", y=0.0)
    stuck = {"m": lambda y, z, rng: rng.normal(y - z), "z": lambda: 0}
    result = verified(model, conditionals=stuck, warmup=5, effort=0.02)
    assert failures(result) == ["balance"]


def test_a_bayes_net_passes_unless_its_draws_are_biased(monkeypatch):
    def net():
        return gb.Model.from_network(POND, {"fish": "gasping"})

    assert all(x.p_value > 0.001 for x in verified(net(), "textbook", datasets=15).checks)
    uniform = random.uniform
    monkeypatch.setattr(random, "uniform", lambda stream: 0.85 * uniform(stream))
    assert failures(verified(net(), "textbook")) == ["invariance"]


def test_ranks_are_found_and_drawn():
    result = verified(model_of(NORMAL, y=Y), datasets=40)
    assert result
    assert [x.p_value is not None for x in result.checks] == [True] * 3
    assert [x.get_title() for x in result.plot().axes] == ["μ", "τ"]
    assert all(len(x) == 40 and 5 < x.mean() < 10 for x in result.ranks.values())


def test_simulated_data_are_censored_as_the_real_data_are():
    model = model_of("r ~ dgamma(2, 2); for (i in 1:3) { t[i] ~ dexp(r) C(c[i], ) }", **CENSORED)
    truth, data = model._source.prediction.cases(50, 1)
    seen = np.array([x["t"] for x in data])
    np.testing.assert_equal(seen, np.where(truth["t"] > [np.inf, 2, np.inf], nan, truth["t"]))
    assert 0 < np.isnan(seen).sum() < 50


def test_chains_that_have_not_converged_are_not_ranked():
    model = model_of("a ~ dnorm(0, 1); b ~ dnorm(0, 1); y ~ dnorm(a + b, 1e6)", y=0.0)
    result = verified(model, "textbook", datasets=10)
    assert result
    assert "had not converged on 10 of 10" in result.checks[2].how


@pytest.mark.parametrize(
    ("text", "data", "words"),
    [
        (VAGUE, {}, "so vague that tau can be"),
        (NORMAL.replace("dnorm(0, 1)", "dflat()"), {}, "improper prior"),
        (NORMAL.replace("dnorm(0, 1)", "dnorm(mean(y), 1)"), {}, "mu uses the outcomes"),
        (NORMAL + "; zero ~ dpois(abs(mu))", {"zero": 0}, "zero can only add a factor"),
    ],
)
def test_what_cannot_be_simulated_is_still_tested_at_its_data(text, data, words):
    result = verified(model_of(text, y=Y, **data), "textbook", datasets=20, effort=0.25)
    assert result
    assert [x.p_value is None for x in result.checks] == [False, True]
    assert words in result.checks[1].how
    with pytest.raises(gb.GibbousError, match="no ranks"):
        result.plot()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"effort": 0}, "effort is 0"),
        ({"effort": 1e-4}, "must be from 0.01"),
        ({"effort": 1e308}, "to 10,000"),
        ({"conditionals": "mu ~ dnorm(0, tau)"}, "no conditional for tau"),
        ({"false_alarm": 1}, "false_alarm is 1"),
        ({"datasets": 3}, "datasets is 3"),
        ({"conditionals": {"mu": lambda: 0}}, "one for each of mu and tau"),
        ({"updates": "mu ~ dnorm(0, 1)"}, "not the full conditional of mu"),
    ],
)
def test_wrong_options_are_refused(options, words):
    with pytest.raises(gb.GibbousError, match=words):
        verified(model_of(NORMAL, y=Y), **options)


def test_models_with_nothing_to_test_are_refused():
    with pytest.raises(gb.GibbousError, match="no sweep to test"):
        model_of("x ~ dnorm(0, 1)").verify()
    with pytest.raises(gb.GibbousError, match=r"verify\(conditionals="):
        gb.Model.from_conditionals({"x": lambda rng: rng.normal()}).verify()


def test_the_command_has_a_status_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("m.bug").write_text(f"model {{ {NORMAL} }}")
    Path("d.json").write_text(f'{{"y": {Y}}}')
    line = "verify m.bug -d d.json --warmup 100 --datasets 10 --seed 1 --no-progress -o ranks.svg"
    passed = CliRunner().invoke(main, line, catch_exceptions=False)
    assert (passed.exit_code, Path("ranks.svg").exists()) == (0, True)
    assert "once in 1,000" in passed.output
    Path("own.txt").write_text("mu ~ dnorm(0, 1)\ntau ~ dgamma(2, 2)")
    own = CliRunner().invoke(main, "verify m.bug -d d.json --sweep own.txt --datasets 0")
    assert (own.exit_code, "FAILED" in own.output) == (4, True)
    uniform = random.uniform
    monkeypatch.setattr(random, "uniform", lambda stream: 0.85 * uniform(stream))
    failed = CliRunner().invoke(main, ["verify", str(POND), "-e", "fish=calm", "--datasets", "0"])
    assert failed.exit_code == 4
    assert "FAILED invariance" in failed.output
