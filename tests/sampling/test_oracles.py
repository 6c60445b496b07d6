"""Each statistical check fails when a bug is planted in the compiler."""

import pytest
from support.oracles import assert_agrees, assert_follows, model_of, run
from support.particles import SCALAR_LAWS, Particles
from support.pumps import assert_pumps_posterior, pumps

from gibbous.algebra.expressions import ZERO
from gibbous.derive import families
from gibbous.distributions import continuous
from gibbous.distributions.bijectors import Exp
from gibbous.lower import blanket


@pytest.fixture
def shapes_slightly_too_large(monkeypatch):
    named = families._named

    def planted(distribution, first, *rest):
        return named(distribution, first + 0.2 * (distribution is continuous.GAMMA), *rest)

    monkeypatch.setattr(families, "_named", planted)


def assert_caught(text, **data):
    posterior = run(model_of(text, **data).compile("textbook"))
    with pytest.raises(AssertionError, match="should be"):
        assert_agrees(posterior, Particles(text, data))


def test_moments_catch_a_wrong_shape(shapes_slightly_too_large):
    with pytest.raises(AssertionError, match="standardised mean"):
        assert_pumps_posterior(run(pumps().compile("textbook")))


def test_quantiles_catch_a_wrong_shape(shapes_slightly_too_large):
    draws = run(model_of("x ~ dgamma(2, 1); y ~ dpois(x)", y=5).compile("textbook"))["x"]
    with pytest.raises(AssertionError, match="should be"):
        assert_follows(draws, SCALAR_LAWS["dgamma"](7, 2))


def test_particles_catch_a_missing_jacobian(monkeypatch):
    monkeypatch.setattr(Exp, "log_jacobian", lambda self, t: ZERO)
    assert_caught("x ~ dgamma(20, 1); y ~ dt(x, 0.01, 3)", y=20)


def test_particles_catch_stored_nodes_that_go_stale(monkeypatch):
    monkeypatch.setattr(blanket, "refresh", lambda *_: None)
    text = "s[1] <- 0; for (t in 1:2) { e[t] ~ dnorm(0, 1); s[t+1] <- s[t] + e[t] }"
    assert_caught(text + "; y ~ dnorm(s[3], 1)", y=1)


def test_particles_catch_right_margins_with_the_wrong_dependence():
    text = "a ~ dnorm(0, 1); b ~ dnorm(0, 1); y ~ dnorm(a + b, 1)"
    posterior = run(model_of(text, y=1).compile("textbook"))
    posterior["b"] = posterior["b"][:, ::-1]
    with pytest.raises(AssertionError, match="on the same side"):
        assert_agrees(posterior, Particles(text, {"y": 1}))
