"""Marginals paired with movers that the planner never gives them, and the rules for redrawing."""

import numpy as np
import pytest
from support.blocks import arrays, run_blocks, sample
from support.oracles import assert_agrees, model_of
from support.particles import Particles

from gibbous.extend import register_rule
from gibbous.plan.plan import Kind
from gibbous.plan.rules import Rule
from gibbous.updates.collapsed import Collapsed
from gibbous.updates.hmc.block import GradientBlock
from gibbous.updates.hyperparameters import Hyperparameters
from gibbous.updates.marginals.choice import summed_out_beside
from gibbous.updates.marginals.layers import collapsed_layers

pytestmark = pytest.mark.usefixtures("blocks_alone")

PRIORS = "a ~ dgamma(3, 1); b ~ dbeta(3, 3)\n"
LABELS = "for (i in 1:3) { z[i] ~ dbern(b); y[i] ~ dnorm(a * z[i], 0.5) }"
COUNTS = "for (i in 1:3) { z[i] ~ dpois(a); y[i] ~ dbin(b, z[i]) }"
LAYER = "for (i in 1:3) { z[i] ~ dgamma(a, b); y[i] ~ dpois(z[i]) }"
CENSORED = "for (i in 1:3) { z[i] ~ dexp(a * b); y[i] ~ dinterval(z[i], c(0.3, 1)) }"
SEEN = {"y": [2, 0, 1]}


def latent_data(smooth, unknowns):
    return summed_out_beside(smooth, unknowns)[0]


def layers(smooth, unknowns):
    return next(collapsed_layers(unknowns, ())).marginal


@pytest.mark.parametrize(
    ("text", "marginal_of", "mover"),
    [
        (LABELS, latent_data, Hyperparameters),
        (COUNTS, latent_data, Hyperparameters),
        (CENSORED, latent_data, Hyperparameters),
        (LAYER, layers, GradientBlock),
    ],
    ids=["labels", "counts", "censored", "layer"],
)
def test_a_marginal_works_with_the_other_mover(text, marginal_of, mover):
    def pair(unknowns, singles):
        moved = [x for x in unknowns if x.name != "z"]
        marginal = marginal_of(moved, unknowns)
        yield Collapsed(marginal, mover(moved, marginal))

    with register_rule(Rule("pairing", Kind.BLOCK, pair)):
        sampler = model_of(PRIORS + text, **SEEN).compile()
    (block,) = sampler.plan.updates
    assert type(block.movers[0]) is mover and block.summed_out == {"z"}
    assert_agrees(run_blocks(sampler), Particles(PRIORS + text, SEEN))


SHARED = PRIORS + "n ~ dpois(1); " + LABELS.replace("a * z[i]", "a * z[i] - n")
UNRELATED = PRIORS + LABELS + "; m ~ dnorm(0, 1); x ~ dnorm(m, 1)"


@pytest.mark.parametrize(
    ("text", "data", "stale"), [(UNRELATED, {"x": 1}, {"z"}), (SHARED, {}, set())]
)
def test_a_redraw_waits_only_if_no_other_update_reads_it(text, data, stale):
    sampler = model_of(text, **SEEN, **data).compile()
    assert len(sampler.plan.updates) == 2 and sampler.plan.collapsed
    assert sampler.plan.stale_arrays == stale
    assert_agrees(run_blocks(sampler), Particles(text, SEEN | data))


def test_recording_a_stale_array_leaves_another_that_is_read_as_it_was(use_heuristics):
    use_heuristics(min_counted_shares=0)
    counted = """; for (k in 1:2) { p[k] ~ dbeta(1, k) }
        for (i in 1:3) { u[i] ~ dcat(c(1, 1)); v[i] ~ dbern(p[u[i]]) }"""
    text = SHARED + counted
    sampler = model_of(text, **SEEN, v=[1, 0, 1]).compile()
    few, all_ = (arrays(sample(sampler, 20, chains=4, monitor=x)) for x in (["a", "u"], None))
    assert sampler.plan.stale_arrays == {"p"} and "p" in all_
    for name, draws in few.items():
        assert np.array_equal(draws, all_[name])


def test_labels_that_wait_out_the_first_sweeps_are_still_counted(use_heuristics):
    use_heuristics(min_counted_shares=0)
    text = """w[1:2] ~ ddirch(c(1, 1))
        for (i in 1:3) { z[i] ~ dcat(w[]); x[i] ~ dnorm(2 * z[i] - 3, 1); y[i] ~ dnorm(x[i], 1) }"""
    sampler = model_of(text, **SEEN).compile()
    (block,) = (x for x in sampler.plan.updates if x.method == "collapsed Gibbs")
    assert not block.meets_data
    assert_agrees(run_blocks(sampler), Particles(text, SEEN))


REFUSALS = {
    "No marginalisation for z: its probabilities are not like those of Poisson": (
        "a ~ dgamma(3, 1); for (i in 1:3) { z[i] ~ dpois(a); y[i] ~ dnorm(z[i], 1) }"
    ),
    "No marginalisation for z: its bounds depend on other unknowns": (
        """a ~ dnorm(0, 1); cut ~ dunif(1, 2)
        for (i in 1:3) { z[i] ~ dnorm(a, 1); y[i] ~ dinterval(z[i], c(0, cut)) }"""
    ),
    "No marginalisation for z: it would take far more work than single updates": (
        """a ~ dgamma(3, 1); for (i in 1:12) { z[i] ~ dbern(0.5) }
        for (i in 2:12) { for (j in 1:(i - 1)) { y[i, j] ~ dnorm(z[i] * z[j], a) } }"""
    ),
    "No joint normal draw for z: there are over 2 elements": (
        "for (i in 1:3) { z[i] ~ dnorm(0, 1); y[i] ~ dnorm(z[i], 1) }"
    ),
    "No conjugate marginalisation for z: that would leave over 1 hyperparameters": (
        """a ~ dgamma(3, 1); b ~ dgamma(3, 1)
        for (i in 1:3) { z[i] ~ dgamma(2, a * b); y[i] ~ dpois(z[i]) }"""
    ),
    "No conjugate marginalisation for z: its nodes share children": (
        """a ~ dgamma(3, 1); for (i in 1:4) { z[i] ~ dgamma(2, a) }
        for (i in 1:3) { y[i] ~ dpois(z[i] * z[i + 1]) }"""
    ),
    "No variable selection for z and b: one indicator switches over 1 coefficients": (
        """z ~ dbern(0.5); for (j in 1:2) { b[j] ~ dnorm(0, 1); e[j] <- z * b[j] }
        for (i in 1:3) { y[i] ~ dpois(exp(e[1] + i * e[2])) }"""
    ),
}


@pytest.mark.parametrize("refusal", REFUSALS)
def test_the_plan_says_why_a_block_was_refused(refusal, use_heuristics):
    use_heuristics(max_gaussian_members=2, max_hyperparameters=1, max_jumping_coefficients=1)
    if "selection" in refusal:  # Or the indicator would be summed out, and no line be needed.
        use_heuristics(skipped_rules=("marginalisation",))
    text = REFUSALS[refusal]
    y = np.ones((12, 11)) if "y[i, j]" in text else SEEN["y"]
    assert refusal in str(model_of(text, y=y).compile().plan)
