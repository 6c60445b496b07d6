"""The public interface for extensions, and the additions that the manual makes with it."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from scipy import stats
from support.bugs_models import value
from support.oracles import assert_agrees, model_of, run
from support.particles import Particles

import gibbous as gb
from gibbous import extend
from gibbous.distributions import DISTRIBUTIONS
from gibbous.plan.rules import RULES

pytestmark = pytest.mark.quick

PAGE = (Path(__file__).parent.parent / "docs/extending.md").read_text("utf-8")
EXAMPLES = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def manual():
    """What the page defines, without running its samplers."""
    names = {}
    for code in EXAMPLES:
        if re.search("GUMBEL =|class RandomWalk|class JointWalk", code):
            exec(code, names)
    return names


def test_the_manual_needs_no_inner_module():
    modules = re.findall(r"^(?:from|import) (gibbous\S*|unittest\S*)", "".join(EXAMPLES), re.M)
    assert set(modules) == {"gibbous", "gibbous.extend"}


def test_the_block_of_the_manual_is_right(manual, blocks_alone):
    text, data = "a ~ dlogis(0, 1); b ~ dlogis(a, 2); y ~ dt(a + b, 1, 4)", {"y": 2}
    with extend.register_rule(manual["JOINT_WALK"]):
        sampler = model_of(text, **data).compile()
    assert [x.method for x in sampler.plan.updates] == ["joint random walk"]
    assert_agrees(run(sampler, 2000), Particles(text, data))


def test_a_distribution_needs_no_registering_in_python(manual):
    m = gb.Builder()
    level = m.random("level", gb.dist.Normal(mean=0, sd=10))
    m.random("flood", extend.law(manual["GUMBEL"], level, 2), observed=[3.1, 4.0, 2.7, 3.3])
    assert run(m.build().compile(), 200)["level"].mean() == pytest.approx(3.0, abs=0.05)


def test_registering_again_replaces_and_a_with_block_undoes(manual):
    before, gumbel, rule = (
        (dict(DISTRIBUTIONS), list(RULES)),
        manual["GUMBEL"],
        manual["JOINT_WALK"],
    )
    with extend.register_distribution(gumbel), extend.register_rule(rule):
        other = replace(gumbel, family="other")
        with extend.register_distribution(other):
            assert DISTRIBUTIONS["dgumbel"] is other
        assert DISTRIBUTIONS["dgumbel"] is gumbel
        with extend.register_rule(rule, before="variable elimination"):
            assert RULES.count(rule) == 1
            assert RULES[RULES.index(rule) + 1].name == "variable elimination"
    assert before == (DISTRIBUTIONS, RULES)


def test_what_is_built_in_cannot_be_replaced(manual):
    with pytest.raises(gb.GibbousError, match="already a distribution called dnorm"):
        extend.register_distribution(replace(manual["GUMBEL"], names=("dnew", "dnorm")))
    with pytest.raises(gb.GibbousError, match="already a rule"):
        extend.register_rule(replace(manual["JOINT_WALK"], name="exact draw"))
    with pytest.raises(gb.GibbousError, match="no rule of the same kind"):
        extend.register_rule(manual["JOINT_WALK"], before="exact draw")


def test_a_registered_distribution_has_its_functions(manual):
    gumbel = replace(manual["GUMBEL"], quantile=lambda p, m, r: m - extend.log(-extend.log(p)) / r)
    law = stats.gumbel_r(1, 0.5)
    expected = {"d": law.pdf, "p": law.cdf, "q": law.ppf, "logdensity.": law.logpdf}
    with extend.register_distribution(gumbel):
        for prefix, function in expected.items():
            assert value(f"{prefix}gumbel(0.7, 1, 2)") == pytest.approx(function(0.7))
    with pytest.raises(gb.GibbousError, match="no function pgumbel"):
        value("pgumbel(0.7, 1, 2)")
    with extend.register_distribution(replace(gumbel, names=("norm",))):
        assert value("pnorm(1, 1, 2)") == pytest.approx(0.5)


def test_a_model_that_is_compiled_already_follows_what_is_registered(manual):
    class Idle(extend.ChainMove):
        method, period = "idling", 5

    model = model_of("m ~ dlogis(0, 1); y ~ dt(m, 1, 4)", y=1)
    before = model.compile()
    with extend.register_rule(extend.Rule.single("random walk", manual["RandomWalk"])):
        assert model.compile().plan.updates[0].method == "random-walk Metropolis"
    with extend.register_move(Idle):
        assert "idling" in model.sample(5, warmup=5, progress=False).attrs["plan"]
    assert model.compile() is before


def test_an_interleaved_update_is_told_that_the_blocks_have_moved(manual, use_heuristics):
    class Remembering(manual["RandomWalk"]):
        def emit(self, sweep):
            code = sweep.root.code
            now, last = sweep.root.state.array(code, "m"), code.field(self.fields.cache("last"))
            missed = code.field(self.fields.statistic("missed"))
            missed[0] += (~now[0].equals(last[0]) & ~sweep.is_stale).to_real()
            super().emit(sweep)
            last[0] = now[0]

    class Block(manual["JointWalk"]):
        needs_single_updates = True

    use_heuristics(forced_sweep="blocks", interleaving_period=2)
    block = extend.Rule("block", extend.Kind.BLOCK, lambda unknowns, _: [Block(unknowns)])
    with extend.register_rule(extend.Rule.single("walk", Remembering)), extend.register_rule(block):
        sampler = model_of("m ~ dlogis(0, 1); y ~ dt(m, 1, 4)", y=1).compile()
    fields = sampler.plan.textbook.updates[0].fields
    with sampler.start(seed=1) as chains:
        chains.warm_up(200)
        chains.skip(50)
        assert chains.state.read(fields.cache("last")).all()
        assert not chains.state.read(fields.statistic("missed")).any()
