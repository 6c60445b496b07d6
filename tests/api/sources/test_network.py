"""What a Bayes net shares with other models: graphs, derivations, saved fits, the command line."""

import itertools

import numpy as np
import pytest
from click.testing import CliRunner
from support.small_nets import POND, joint, random_net

import gibbous as gb
from gibbous.cli import main

QUIET = {"seed": 1, "progress": False}
ODD = ["a/b", "draw", "x # y", 'say "no"\\', "$\\input{x}$", "<b>=</b>", "größe, in m", "."]


def odd_net():
    tables = {ODD[0]: {"states": [">=7", "<7"], "table": [0.3, 0.7]}}
    for parent, name in itertools.pairwise(ODD):
        tables[name] = {"states": ODD[3:5], "parents": parent, "table": [[0.9, 0.1], [0.2, 0.8]]}
    return tables


def gibbous(*words):
    return CliRunner().invoke(main, [*map(str, words)], catch_exceptions=False)


def test_graph_questions():
    graph = gb.Model.from_network(POND).graph
    assert graph.independent("pump", "weather")
    assert "p(algae | weather), for the states few and bloom" in str(gb.Model.from_network(POND))
    assert not graph.independent("pump", "weather", given="fish")
    assert graph.markov_blanket("algae") == {"weather", "oxygen", "water", "pump"}


@pytest.mark.parametrize("seed", range(4))
def test_conditionals_agree_with_the_joint(seed):
    tables, evidence = random_net(np.random.default_rng(seed))
    model, whole = gb.Model.from_network(tables, evidence), joint(tables, evidence)
    top = np.unravel_index(whole.argmax(), whole.shape)
    state = dict(zip(tables, top, strict=True))
    assert model.log_density(state) == pytest.approx(np.log(whole.max()))
    for name in model.unknowns:
        k, conditional = list(tables).index(name), model.conditional(name)
        line = whole[(*top[:k], slice(None), *top[k + 1 :])]
        np.testing.assert_allclose(conditional.at(state).pmf(range(len(line))), line / line.sum())
        assert conditional.metropolis_hastings(state).ratio == pytest.approx(1)
        assert "→" in str(conditional.derivation())


def test_a_derivation_shows_the_entries():
    algae = gb.Model.from_network(POND, {"water": "clear"}).conditional("algae")
    shown = str(algae.derivation({"weather": "hot", "pump": "broken", "oxygen": "low"}))
    assert "algae = few: 0.6 × 1 × 0.9 = 0.54 → 0.9643" in shown
    assert (algae.family, algae.support) == ("Categorical", "few or bloom")
    with pytest.raises(gb.GibbousError, match="needs a state for pump and oxygen"):
        algae.at({"weather": "hot"})


def test_names_are_any_text(tmp_path):
    model = gb.Model.from_network(odd_net(), {ODD[6]: ODD[4]})
    assert "\\input" not in model.conditional(ODD[4]).derivation().latex()
    assert "<b>" not in model.pseudocode()._repr_markdown_()
    assert model.graph.independent(ODD[0], ODD[7], given=ODD[6])
    gb.save(fit := model.sample(20, **QUIET), tmp_path / "fit.nc")
    assert ODD[2] in fit["posterior"] and len(fit["posterior"].data_vars) == len(ODD) - 1
    again = gb.Model.from_fit(tmp_path / "fit.nc")
    assert (again.states, again.evidence) == (model.states, model.evidence)
    assert gb.summary(gb.load(tmp_path / "fit.nc")).equals(gb.summary(fit))
    assert list(gb.summary(fit, "a/b").index) == [("a/b", ">=7"), ("a/b", "<7")]
    longer = again.resume(tmp_path / "fit.nc", 10, progress=False)
    assert longer["posterior"].equals(model.sample(30, **QUIET)["posterior"])


def test_with_data_adds_to_the_evidence():
    sampler = gb.Model.from_network(POND, {"oxygen": "low"}).compile()
    table = gb.summary(sampler.with_data({"pump": "running"}).sample(5, **QUIET))
    assert table["probability"]["algae"].to_dict() == {"few": 0, "bloom": 1}


def test_what_needs_formulae_is_refused():
    model = gb.Model.from_network(POND)
    for call in model.export, lambda: model.check_conditional("pump ~ dcat(p[])"):
        with pytest.raises(gb.GibbousError, match="a Bayes net is tables"):
            call()


def test_command_line(tmp_path):
    seen = "--evidence", "oxygen=low", "-e", "algae = few"
    done = gibbous("sample", POND, *seen, "--draws", 50, "--out", tmp_path / "fit.nc")
    assert ["broken", "1"] in [line.split()[:2] for line in done.output.splitlines()]
    assert gb.load(tmp_path / "fit.nc")["posterior"]["pump"].dims == ("chain", "draw")
    assert "leave one state" in gibbous("check", POND, *seen).output
    assert "p(oxygen = low | pump, algae = few)" in gibbous("explain", POND, *seen).output
    assert "are independent" in gibbous("graph", POND, "--independent", "pump", "water").output
    assert "as in BP=LOW" in gibbous("check", POND, "-e", "oxygen").output
    assert "both calm and gasping" in gibbous("check", POND, "-efish=calm", "-efish=gasping").output
    assert "has no state =low" in gibbous("check", POND, "-e", "oxygen==low").output
