"""The rungs and their exchanges, against likelihood weighting and closed forms."""

import numpy as np
import pytest
from scipy import special, stats
from support.ladders import draws_by_ladder_alone
from support.oracles import CHAINS, assert_agrees, model_of
from support.particles import Particles
from support.rotation import names_to_run

from gibbous.run.engine.chains import ChainState
from gibbous.run.tempering.ladder import Rung

# Between them they have each family of reference, a prior that is kept, and a piece that is held.
CASES = {
    "numbers": (
        """m ~ dnorm(0, 1) T(-0.5, ); t ~ dgamma(2, 1); p ~ dbeta(2, 2); n ~ dpois(2 * t)
        g ~ dbern(p); y ~ dnorm(m + g, t); w ~ dnorm(n, 0.5)""",
        {"y": 1.2, "w": 1},
    ),
    "arrays": (
        """s[1:3] ~ ddirch(a[]); k ~ dcat(s[]); T[1:2, 1:2] ~ dwish(R[, ], 4)
        v[1:2] ~ dmnorm(zero[], T[, ]); y ~ dnorm(v[1] + k, 1)""",
        {"a": [1, 2, 2], "R": 2 * np.eye(2), "zero": [0, 0], "y": 1},
    ),
    "held": (
        """t ~ dunif(1, 4); a[1] <- t; a[2] <- 1; a[3] <- 2; s[1:3] ~ ddirch(a[])
        y ~ dnorm(s[1], 4)""",
        {"s": [np.nan, np.nan, 0.3], "y": 1},
    ),
}


@pytest.mark.parametrize("name", names_to_run({x: ["thorough"] * (x != "numbers") for x in CASES}))
def test_a_ladder_alone_gives_the_posterior(name, monkeypatch):
    text, data = CASES[name]
    draws = draws_by_ladder_alone(model_of(text, **data), monkeypatch)
    assert_agrees(draws, Particles(text, data))


def test_that_test_catches_a_rung_that_sweeps_at_another_temperature(monkeypatch):
    def write(self, field, values):
        is_power = field is self._code.model.powers
        ChainState.write(self, field, np.power(values, 2) if is_power else values)

    monkeypatch.setattr(Rung, "write", write)
    text, data = "t ~ dgamma(2, 1); y ~ dpois(5 * t)", {"y": 3}
    draws = draws_by_ladder_alone(model_of(text, **data), monkeypatch, leg=1)
    with pytest.raises(AssertionError, match="should be"):
        assert_agrees(draws, Particles(text, data))


def test_the_stepping_stones_give_the_mass_so_every_reference_is_normalised():
    """Each unknown is alone with its child, and the density has no constants to drop."""
    text = """x ~ dnorm(0, 1) T(0.5, ); t ~ dgamma(3, 2); p ~ dbeta(2, 3); n ~ dpois(1)
        g ~ dbern(0.5); s[1:3] ~ ddirch(a); T[1:2, 1:2] ~ dwish(R, 5)
        zero ~ dloglik(-x - n - g - T[1, 1] / 2 + log(s[1] * t * p))"""
    model = model_of(text, a=[1, 2, 3], R=np.eye(2), zero=0)
    exact = (
        np.log(2 * np.pi) / 2 + 0.5 + stats.norm.logsf(1.5)
        + special.gammaln(4) - 4 * np.log(2)
        + special.betaln(3, 3)
        + np.exp(-1)
        + np.log((1 + np.exp(-1)) / 2)
        + special.gammaln([2, 2, 3]).sum() - special.gammaln(7)
        + 5 * np.log(2) - 2.5 * np.log(2) + special.multigammaln(2.5, 2)
    )  # fmt: skip
    with model.compile("textbook", tempering=True).start(chains=CHAINS, seed=1) as run:
        run.warm_up(100)
        ladder, looks = run.state.ladder, []
        ladder.use(legs := ladder.legs[:1])
        for _ in range(100):
            run.skip(2)
            looks.append(ladder.log_ratios(*legs)[0])
    estimate = (special.logsumexp(looks, axis=(0, 2)) - np.log(100 * CHAINS)).sum()
    assert estimate == pytest.approx(exact, abs=0.06)  # That is about five standard errors.


def test_exact_draws_stay_exact_and_only_the_named_part_is_tempered():
    text = """m ~ dnorm(0, 1e-6); t ~ dgamma(0.001, 0.001); p ~ dbeta(1, 1); k ~ dbin(p, 9)
        for (i in 1:3) { y[i] ~ dnorm(m * p, t) }
        other ~ dnorm(0, 1); z ~ dnorm(other, 1)"""
    sampler = model_of(text, y=[1, 2, 4], k=3, z=0).compile("textbook", tempering="m")
    assert {x.name: x.method for x in sampler.kernel.code.plan.updates} == {
        "m": "exact draw, Normal",
        "t": "exact draw, Gamma",
        "p": "slice sampling",
    }
