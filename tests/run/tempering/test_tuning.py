"""Whole tempered runs on models whose modes have known weights.

Each has 2,500 effective draws at least, so 0.04 is four standard errors.
"""

import functools
import json

import numpy as np
import pytest
from scipy import special, stats
from support.fits import assert_same
from support.oracles import model_of
from support.rotation import names_to_run

import gibbous as gb
from gibbous.results.diagnostics.round_trips import RoundTrips
from gibbous.results.diagnostics.verdict import Verdict

OPTIONS = {"seed": 1, "progress": False, "method": "textbook", "tempering": True}


@functools.cache
def far_modes():
    formula = "0.3*exp(-(x^2 + y^2)/2) + 0.7*exp(-((x - 20)^2 + (y - 20)^2)/2)"
    return gb.Model.from_density(formula, {"x": "real", "y": "real"}), "x", 10, 0.7


def tied_bits():
    text = """for (i in 1:12) { z[i] ~ dbern(0.1); y[i] ~ dnorm(z[i], 1) }
        s <- sum(z[]); ok ~ dbern(equals(s, 0) + equals(s, 12))"""
    return model_of(text, y=[2.8] * 12, ok=1), "z", 0.5, special.expit(12 * (2.3 - np.log(9)))


def unused_rate():
    """Half of that prior is in the band at 0."""
    text = "m ~ dbern(0.5); r ~ dgamma(a, a); y ~ dpois(6 * ifelse(m == 1, r, 1.5))"
    odds = stats.nbinom.pmf(24, 0.001, 0.001 / 6.001) / stats.poisson.pmf(24, 9)
    return model_of(text, y=24, a=0.001), "m", 0.5, odds / (1 + odds)


def switch_over_many_effects():
    text = "g ~ dbern(0.5); for (i in 1:300) { x[i] ~ dnorm(6 * g - 3, 1); y[i] ~ dnorm(x[i], 1) }"
    y = np.linspace(-2, 2, 300) + 0.001
    return model_of(text, y=y), "g", 0.5, special.expit(3 * y.sum())


def cold_field():
    builder = gb.Builder()
    gb.fields.ising(builder, "s", gb.fields.grid((10, 10)), coupling=1.5, field=0.004)
    return builder.build(), "s", 0, special.expit(2 * 0.004 * 100)


def more_modes_than_components():
    text = "for (i in 1:8) { x[i] ~ dnorm(0.5, 0.25); y[i] ~ dnorm(x[i]^2, 100) }"
    return model_of(text, y=[9] * 8), "x", 0, special.expit(0.75)


QUICK = tied_bits, unused_rate
SLOW = far_modes, switch_over_many_effects, cold_field, more_modes_than_components


@pytest.mark.parametrize(
    "case",
    names_to_run({x: ["thorough"] * (x in SLOW) for x in QUICK + SLOW}),
    ids=lambda x: x.__name__,
)
def test_each_mode_gets_its_weight(case):
    model, name, between, weight = case()
    fit = model.sample(ess=2500, **OPTIONS)
    assert fit.attrs["converged"] and fit.attrs["tempering"] in fit.attrs["verdict"]
    assert float((fit["posterior"][name] > between).mean()) == pytest.approx(weight, abs=0.04)


def test_modes_of_a_mixture_get_their_weights_whichever_numberings_are_found():
    """Two components share three clusters: the middle one goes with the left or with the right."""
    y = np.repeat([-6, 0, 6.01], 12)
    text = "for (k in 1:2) { m[k] ~ dnorm(0, 0.01) }"
    text += "for (i in 1:36) { z[i] ~ dcat(w[]); y[i] ~ dnorm(m[z[i]], 1) }"
    with model_of(text, y=y, w=[1, 1]).compile("textbook", tempering=True).start(seed=1) as run:
        run.warm_up(100)
        assert len(set(run.state.ladder.findings["modes"])) == 4
        run.extend(draws := run.draws("m"), 2000)
    a, b = np.meshgrid(*[np.linspace(-8, 8, 401)] * 2)
    log_density = sum(12 * np.logaddexp(-((x - a) ** 2) / 2, -((x - b) ** 2) / 2) for x in y[::12])
    weights = special.softmax(log_density - (a**2 + b**2) / 200)
    found = (draws.arrays()["m"].sum(axis=2) > 0).mean()
    assert found == pytest.approx(weights[a + b > 0].sum(), abs=0.04)


def test_a_mode_that_only_an_example_shows_gets_its_weight():
    text = """for (i in 1:20) {
        x[i] ~ dflat(); a[i] <- -x[i]^2 / 2; b[i] <- log(5) - 12.5 * (x[i] - 8)^2 }
        zero ~ dloglik(max(sum(a[]), sum(b[]) + 1))"""
    with model_of(text, zero=0).compile(tempering=True).start(seed=1) as run:
        run.kernel.suggest_modes(run.state, {"x": np.tile([0.0, 8.0], (20, 1))})
        run.warm_up(200)
        run.extend(draws := run.draws("x"), 1000)
    assert (draws.arrays()["x"] > 6).mean() == pytest.approx(special.expit(1), abs=0.04)


def test_a_second_warm_up_tunes_the_ladder_again_only_if_a_chain_is_out_of_its_reach():
    sampler = far_modes()[0].compile("textbook", tempering=True)
    with sampler.start(seed=1) as run:
        run.warm_up(50)
        ladder = run.state.ladder
        fitted = ladder.legs[0]
        run.warm_up(100)
        assert ladder.legs[0] is fitted
        ladder.table[1:, 1 + len(ladder.code.numbers) :: 2] += 100  # The references' means.
        ladder.use([fitted])
        for rung in fitted.rungs:
            rung.call("weigh", *ladder.arguments(fitted))
        run.skip(20)
        run.warm_up(100)
        assert ladder.legs[0] is not fitted


def test_a_short_run_over_two_modes_is_not_converged_and_resumes_as_one_longer_run(tmp_path):
    model, options = far_modes()[0], OPTIONS | {"chains": 3, "warmup": 50}
    with pytest.warns(gb.GibbousWarning, match="too few round trips"):
        short = model.sample(10, **options)
    assert short.attrs["likely_cause"] == "separate modes" and short.attrs["round_trips"] <= 30
    assert json.loads(short.attrs["recipe"])["compiled"]["tempering"] is True
    gb.save(short, tmp_path / "fit.nc")
    assert_same(
        model.resume(tmp_path / "fit.nc", 290, progress=False), model.sample(300, **options)
    )


@pytest.mark.parametrize(
    ("from_modes", "from_wide", "weights", "is_complete", "are_enough"),
    [
        ([70, 40], 0, [0.6, 0.4], True, True),
        ([60, 30], 20, [0.6, 0.4], True, False),
        ([900, 2], None, [0.6, 0.4], True, False),
        ([900, 0], None, [0.999, 0.001], True, True),
        ([900, 900], 99, [0.6, 0.4], False, False),
        ([0, 0], 100, [0.6, 0.4], False, True),
    ],
)
def test_too_few_round_trips_overrule_a_verdict(
    from_modes, from_wide, weights, is_complete, are_enough
):
    trips = RoundTrips(from_modes, from_wide, weights, is_complete, min(weights) > 0.01, rungs=5)
    verdict = trips.applied_to(Verdict(True, "Converged."))
    assert bool(verdict) == are_enough and trips.text in verdict.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tempering": 3}, "tempering is 3"),
        ({"tempering": []}, "tempering is"),
        ({"tempering": "mu"}, "mu cannot be tempered"),
        ({"tempering": True, "updates": "m ~ dnorm(0, 1)"}, "needs updates that gibbous derives"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(gb.GibbousError, match=message):
        model_of("m ~ dnorm(0, 1); y ~ dnorm(m, 1)", y=1).compile(**options)
