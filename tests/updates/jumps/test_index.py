"""An index that jumps with its parameters: alone against weighted particles, and in traps."""

import dataclasses

import numpy as np
import pytest
from scipy import special, stats
from support.jumps import jumps_alone
from support.oracles import _assert_average, assert_agrees, model_of, run
from support.particles import Particles

from gibbous.lanes.targets import host
from gibbous.model.relevance import Relevance
from gibbous.plan.planner import plan
from gibbous.run.kernels.statements import StatementKernel
from gibbous.run.programs import Programs
from gibbous.run.sampler import Sampler
from gibbous.updates.jumps import grid, proposal
from gibbous.updates.jumps.index import IndexJump

Y = [0.3, -1.2, 2.0, 0.8, 1.1]
# With what each is meant to reach: the arrays that are fitted, on a grid, and integrated out.
ALONE = {
    "every scale": (
        """m ~ dcat(c(1, 2, 1)); a ~ dgamma(2, 1); b ~ dunif(1, 4); c ~ dlogis(1, 1) T(-1, 3)
        y ~ dt(equals(m, 1) * a + ifelse(m > 1, b, 0) + step(m - 3) * c, 1, 4)""",
        {"y": 2.5},
        ("abc", "", ""),
    ),
    "effects and their hyperparameter": (
        """m ~ dbern(0.5); a ~ dgamma(3, 1)
        for (i in 1:5) { u[i] ~ dgamma(a, a); y[i] ~ dpois(2 * (m * u[i] + 1 - m)) }""",
        {"y": [0, 1, 6, 2, 0]},
        ("a", "u", ""),
    ),
    "labels in one submodel": (
        """m ~ dbern(0.4); p ~ dbeta(2, 2); r ~ dgamma(4, 2)
        for (i in 1:5) { z[i] ~ dbern(p); y[i] ~ dpois(r * ifelse(m, 0.1 + z[i], 1)) }""",
        {"y": [0, 0, 4, 3, 0]},
        ("pr", "z", ""),
    ),
    "two indices and a marginal": (
        """g ~ dbern(0.3); h ~ dbin(0.5, 2); a ~ dnorm(0, 1); b ~ dnorm(a, 1 + h); t ~ dgamma(3, 3)
        for (i in 1:5) { y[i] ~ dnorm(g * a + b * step(i - h - 2), t) }""",
        {"y": Y},
        ("t", "", "ab"),
    ),
    "densities in branches": (
        """m ~ dbern(0.5); a ~ dgamma(3, 1); t ~ dgamma(2, 2); b ~ dnorm(0, 1)
        for (i in 1:2) {
          normal[i] <- (log(t) - t * (log(y[i]) - b)^2) / 2 - log(y[i])
          zero[i] ~ dloglik(ifelse(m, log(a) - a * y[i] / 3, normal[i]))
        }""",
        {"y": [1.5, 3], "zero": [0, 0]},
        ("at", "", "b"),
    ),
    "effects that read each other": (
        """g ~ dbern(0.5); b[1] ~ dlogis(0, 1 + g)
        for (t in 2:5) { b[t] ~ dlogis(0.3 * b[t-1], 1 + g) }; y ~ dnorm(b[5], 1)""",
        {"y": 2},
        ("b", "b", ""),
    ),
}


@pytest.fixture
def assert_exact(use_heuristics):
    def check(name):
        text, data, expected = ALONE[name]
        use_heuristics(jump_shares=(1e9, 1e9), max_fitted_numbers=3)
        sampler = jumps_alone(model_of(text, **data), is_periodic=True)
        members = sampler.plan.periodic_moves[0]._members
        parts = members.fitted, members.effects, getattr(members.marginal, "unknowns", [])
        assert tuple("".join(sorted(x.name for x in part)) for part in parts) == expected
        assert_agrees(run(sampler, 1000), Particles(text, data))

    return check


@pytest.mark.parametrize("name", ALONE)
def test_the_jump_alone_samples_the_posterior(name, assert_exact):
    assert_exact(name)


def test_a_lost_constant_of_a_jacobian_is_caught(monkeypatch, assert_exact):
    monkeypatch.setattr(proposal, "_log_jacobian", lambda x: x.log_jacobian(proposal._POINT))
    with pytest.raises(AssertionError, match="should be"):
        assert_exact("every scale")


def test_a_wrong_draw_from_the_grid_is_caught(monkeypatch, assert_exact):
    draw = grid.RealGrid.draw
    monkeypatch.setattr(grid.RealGrid, "draw", lambda x, stream: draw(x, stream) + 0.3 * x._scale)
    with pytest.raises(AssertionError, match="should be"):
        assert_exact("effects and their hyperparameter")


@pytest.mark.parametrize(
    "mean",
    [
        "ifelse(m == 1, a, b[i])",
        "m * a + (1 - m) * b[i]",
        "equals(m, 1) * a + step(-m) * b[i]",
        "both[m + 1, i]",
    ],
)
def test_what_is_switched_off_is_found_however_it_is_written(mean):
    text = f"""m ~ dbern(0.5); a ~ dnorm(0, 1); t ~ dgamma(1, 1)
    for (i in 1:5) {{
      b[i] ~ dnorm(0, t); both[1, i] <- b[i]; both[2, i] <- a; y[i] ~ dnorm({mean}, 1)
    }}"""
    model = model_of(text, y=Y)._bound
    relevance = Relevance(model, ["m"], [x for _, x in model.pieces if x.name in "abt"])
    for m, expected in (0, "bt"), (1, "a"):
        masks = relevance.at({"m": np.array([m * 1.0])})
        assert {x for x in "abt" if masks[x].any()} == set(expected)


def assert_chances(text, data, name, values, log_weights):
    draws = run(model_of(text, **data).compile(), 600, monitor=name, chains=16, warmup=300)[name]
    for value, chance in zip(values, special.softmax(log_weights), strict=True):
        _assert_average(draws == value, chance, f"P({name} = {value})", largest_error=0.04)


def test_vague_submodels_get_their_weights_though_the_prior_all_but_bars_one():
    """No chain starts at m = 1, whose Bayes factor makes up for its prior."""
    totals = np.random.default_rng(0).poisson(100 * np.exp(np.linspace(-0.62, 0.62, 20)))
    b = np.linspace(3, 6, 3001)
    terms = totals[:, None] * b - np.exp(b) + stats.norm.logpdf(b, 0, 1000)
    separate = (special.logsumexp(terms, axis=1) + np.log(0.001)).sum()
    shape = totals.sum() + 0.001
    common = special.gammaln(shape) - shape * np.log(20.001)
    common += 0.001 * np.log(0.001) - special.gammaln(0.001)
    text = """m ~ dbern(0.5); zero ~ dloglik(m * tilt); rate ~ dgamma(0.001, 0.001)
    for (k in 1:20) { b[k] ~ dnorm(0, 1e-6); y[k] ~ dpois(ifelse(m == 1, exp(b[k]), rate)) }"""
    data = {"y": totals, "zero": 0, "tilt": common - separate + 1}
    assert_chances(text, data, "m", [0, 1], [0, 1])


def test_an_indicator_picks_the_variance_of_many_effects():
    y, precisions = np.random.default_rng(0).normal(0, 0.3, 40), np.array([1e6, 100, 30])
    text = """g ~ dcat(c(8, 1, 1))
    for (i in 1:40) { b[i] ~ dnorm(0, tau[g]); y[i] ~ dnorm(b[i], 1 / 0.3^2) }"""
    marginals = stats.norm.logpdf(y[:, None], 0, (0.3**2 + 1 / precisions) ** 0.5).sum(axis=0)
    assert_chances(text, {"tau": precisions, "y": y}, "g", [1, 2, 3], marginals + np.log([8, 1, 1]))


def test_a_change_point_among_more_values_than_have_pilots_finds_both_its_places():
    y = np.random.default_rng(0).poisson(np.repeat([2, 9], [60, 40]))
    y = np.r_[y, y[::-1]]
    text = """k ~ dcat(p[]); for (j in 1:2) { rate[j] ~ dgamma(0.001, 0.001) }
    for (i in 1:200) { y[i] ~ dpois(rate[1 + step(i - k - 0.5)]) }
    is_late <- step(k - 100)"""
    p = np.repeat([1, 3], 100)  # The likelihood is symmetric.
    assert_chances(text, {"y": y, "p": p}, "is_late", [0, 1], np.log([1, 3]))


def test_draws_do_not_depend_on_the_width_of_a_vector():
    text, data, _ = ALONE["effects and their hyperparameter"]
    fits = []
    for width in 2, 4:
        model = model_of(text, **data)._bound
        programs = Programs(model, plan(model).textbook, dataclasses.replace(host(), width=width))
        fits.append(run(Sampler(StatementKernel(programs)), 50, chains=6))
    assert all(np.array_equal(fits[0][x], fits[1][x]) for x in fits[0])


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ("m ~ dbern(p); p ~ dbeta(1, 1); y ~ dnorm(m, 1)", {"y": 1}),
        ("a ~ dnorm(0, 1); for (i in 1:3) { z[i] ~ dbern(0.5); y[i] ~ dnorm(a * z[i], 1) }", {}),
    ],
)
def test_what_single_updates_can_move_gets_no_jump(text, data):
    moves = plan(model_of(text, **(data or {"y": Y[:3]}))._bound).periodic_moves
    assert not any(isinstance(x, IndexJump) for x in moves)
