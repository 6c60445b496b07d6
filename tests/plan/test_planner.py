"""What the planner makes of its rules: refusals, and what each block replaces."""

import numpy as np
import pytest
from support.oracles import model_of

import gibbous as gb
from gibbous.extend import Declined, Kind, Rule, register_rule
from gibbous.plan.planner import plan
from gibbous.plan.rules import RULES

pytestmark = pytest.mark.quick

TWO_BLOCKS = """m ~ dnorm(0, 1); for (j in 1:3) { a[j] ~ dnorm(m, 1); y[j] ~ dnorm(a[j], 1) }
    b ~ dgamma(1, 1); for (j in 1:3) { r[j] ~ dgamma(2, b); n[j] ~ dpois(r[j]) }
    p ~ dbeta(1, 1); w ~ dbern(p)"""
DATA = {"y": [1, 2, 3], "n": [0, 4, 2], "w": 1}


def names(choices):
    return [x.update.name for x in choices]


def test_rules_have_distinct_names_and_are_listed_as_they_are_applied():
    assert len({x.name for x in RULES}) == len(RULES)
    kinds = [list(Kind).index(x.kind) for x in RULES]
    assert kinds == sorted(kinds)


def test_each_block_knows_the_single_updates_that_it_replaces():
    chosen = plan(model_of(TWO_BLOCKS, **DATA)._bound)
    assert sorted(names(x.replaces) for x in chosen.choices) == [[], ["b", "r"], ["m", "a"]]
    unblocked = {y for x in chosen.choices for y in (x.replaces or [x])}
    assert unblocked == set(chosen.textbook.choices)
    assert not chosen.refusals


def test_a_refusal_is_shown_unless_a_later_block_takes_its_unknowns():
    def refuse(unknowns, _):
        for unknown in unknowns:
            yield Declined(f"{unknown} is unlucky", [unknown])
        yield Declined()

    with register_rule(Rule("lottery", Kind.BLOCK, refuse)):
        chosen = plan(model_of(TWO_BLOCKS, **DATA)._bound)
    assert str(chosen).split("\n\n")[1:] == ["No lottery for p: p is unlucky."]


def test_the_plan_says_why_labels_are_not_drawn_jointly():
    a, b = np.triu_indices(20, 1)
    text = """for (i in 1:20) { z[i] ~ dbern(0.5) }
        for (e in 1:190) { y[e] ~ dnorm(z[a[e]] * z[b[e]], 1) }"""
    chosen = plan(model_of(text, a=a + 1, b=b + 1, y=np.zeros(190))._bound)
    assert str(chosen).endswith("No variable elimination for z: its tables would be too large.")


def test_a_rule_can_be_skipped(use_heuristics):
    use_heuristics(skipped_rules=("exact draw",))
    chosen = plan(model_of("p ~ dbeta(1, 1); w ~ dbern(p)", w=1)._bound)
    assert [x.method for x in chosen.updates] == ["slice sampling"]


def test_an_unknown_that_no_rule_takes_is_an_error(use_heuristics):
    use_heuristics(skipped_rules=("slice sampling",))
    with pytest.raises(gb.GibbousError, match="no rule gives an update of x"):
        plan(model_of("x ~ dlogis(0, 1); y ~ dt(x, 1, 3)", y=1)._bound)


def test_a_misspelt_rule_is_an_error(use_heuristics):
    use_heuristics(skipped_rules=("exact draws",))
    with pytest.raises(gb.GibbousError, match="Did you mean exact draw"):
        plan(model_of("x ~ dlogis(0, 1); y ~ dt(x, 1, 3)", y=1)._bound)


@pytest.mark.parametrize("skipped", [(), ("marginalisation",)])
def test_a_block_that_is_its_own_fallback_runs_once_whatever_is_dropped(use_heuristics, skipped):
    use_heuristics(skipped_rules=skipped)
    text = """model {
      for (g in 1:2) { on[g] ~ dbern(0.5) }
      for (j in 1:4) { b[j] ~ dnorm(0, 1); e[j] <- on[group[j]] * b[j] }
      for (i in 1:3) { y[i] ~ dbern(ilogit(inprod(x[i,], e))) }
    }"""
    x = [[1, -2, 3, 1], [2, 1, -1, 3], [-1, 2, 2, 1]]
    plan = gb.Model.from_bugs(text, {"group": [1, 1, 2, 2], "x": x, "y": [1, 0, 1]}).compile().plan
    assert (plan.blocks[0].method, plan.blocks[-1].method) == ("joint jump", "gradient block")
    for dropped in [], plan.blocks[:1], plan.blocks[1:], plan.blocks:
        assert [x.method for x in plan.without(dropped).updates].count("joint jump") == 1
