"""The shared Metropolis step, under proposals that leave the support or cannot be computed."""

import math

import pytest
from scipy import stats
from support.oracles import assert_follows, model_of, run

from gibbous.extend import MetropolisMove, Rule, elementary, random, register_rule

pytestmark = pytest.mark.quick


def run_with(proposal, text, **data):
    """`proposal(x, z)`, of the current value and a normal, gives a value and its correction."""

    class Move(MetropolisMove):
        method = reason = "a test"

        def propose(self, sweep):
            element = self.unknown.target.element
            for frame in self.unknown.each(sweep.root, []):
                value, log_correction = proposal(frame.real(element), random.normal(sweep.stream))
                frame.write(element, value)
            return log_correction

    with register_rule(Rule.single("test", lambda unknown: Move([unknown]))):
        return run(model_of(text, **data).compile("textbook"), 2000)["x"]


def test_a_proposal_out_of_range_is_rejected():
    """This density is as finite below 0 and above 1 as between them."""
    draws = run_with(lambda x, z: (x + z, 0.0), "x ~ dunif(0, 1); y ~ dnorm(x, 1)", y=0)
    assert_follows(draws, stats.truncnorm(0, 1))


def test_the_correction_counts():
    def scaled(x, z):
        return x * elementary.exp(z), z

    assert_follows(run_with(scaled, "x ~ dgamma(2, 1); y ~ dpois(x)", y=1), stats.gamma(3, 0, 0.5))


@pytest.mark.parametrize("fault", [math.nan, math.inf])
def test_a_ratio_that_is_not_finite_is_rejected(fault):
    def sometimes_faulty(x, z):
        return x + z, (abs(z) > 1.0).select(fault, 0.0)

    draws = run_with(sometimes_faulty, "x ~ dnorm(0, 2); y ~ dnorm(x, 2)", y=0)
    assert_follows(draws, stats.norm(0, 0.5))


def test_stored_nodes_are_restored_with_the_state():
    """A recursion is always stored."""
    text = """x ~ dnorm(0, 4); m[1] <- x
        for (t in 2:4) { m[t] <- m[t-1] + x }; y ~ dnorm(m[4], 0.75)"""
    assert model_of(text, y=0)._bound.stored
    assert_follows(run_with(lambda x, z: (x + z, 0.0), text, y=0), stats.norm(0, 0.25))
