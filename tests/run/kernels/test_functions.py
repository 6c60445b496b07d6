"""Conditionals written as Python functions."""

import itertools

import numpy as np
import pytest
from scipy import stats
from support.oracles import assert_follows, assert_moments, run

import gibbous as gb

NORMALS = {
    "x": lambda y, rng: rng.normal(0.8 * y, 0.6),
    "y": lambda state, rng: rng.normal(0.8 * state["x"], 0.6),
}
PUMPS = {
    "beta": lambda theta, rng: rng.gamma(18.1, 1 / (1 + theta.sum())),
    "theta": lambda beta, counts, rng: rng.gamma(1.8 + counts, 1 / (1 + beta)),
}
COUNTS = {"counts": [5, 1, 5, 14, 3, 19, 1, 1, 4, 22]}


def sample(functions, draws=20, **options):
    options = {"warmup": 0, "chains": 2, "seed": 1, "progress": False} | options
    return gb.Model.from_conditionals(functions).sample(draws, **options)


@pytest.mark.parametrize("order", [None, "random"])
def test_marginal(order):
    draws = run(gb.Model.from_conditionals(NORMALS).compile(order=order), 400, warmup=30)
    assert_follows(draws["x"], stats.norm())


def test_arrays_data_and_diagnostics():
    model = gb.Model.from_conditionals(PUMPS, COUNTS)
    fit = model.sample(200, warmup=20, chains=64, seed=1, inits={"theta": np.ones(10)})
    assert_moments(fit["posterior"]["beta"].values, 0.240827593849, 0.0633663216256)
    assert gb.summary(fit).loc["theta[10]", "r_hat"] < 1.02
    assert fit.attrs["sampling_seconds"] > 0
    assert model.graph.edges == (("beta", "theta"),)
    with pytest.raises(gb.GibbousError, match="Give inits for theta"):
        model.sample()


def test_seeds_chains_and_thinning():
    def x(**options):
        return sample(NORMALS, **options)["posterior"]["x"].values

    np.testing.assert_array_equal(x(), x(chains=3, threads=2)[:2])
    np.testing.assert_array_equal(x()[:, 1::2], x(draws=10, thin=2))
    assert (x() != x(seed=2)).all()
    assert (x()[0] != x()[1]).all()


def test_each_chain_has_its_inits():
    fit = sample(
        {"k": lambda k: k + 1, "j": lambda k: [0][k - k]}, inits=[{"k": 0}, {"k": 100}], monitor="k"
    )
    assert list(fit["posterior"].data_vars) == ["k"]
    assert np.diff(fit["posterior"]["k"].values, axis=0).tolist() == [[100] * 20]


def stopping_with(error):
    calls = itertools.count()

    def draw(rng):
        if next(calls) == 50_000:
            raise error
        return rng.normal()

    return {"x": draw}


def test_ctrl_c_keeps_the_draws_so_far():
    with pytest.warns(gb.GibbousWarning, match="interrupted"):
        fit = sample(stopping_with(KeyboardInterrupt()), 10**6)
    assert 0 < fit["posterior"].sizes["draw"] < 25_000
    assert (fit["posterior"]["x"].values != 0).all()


def test_a_failure_keeps_the_draws_and_the_cause():
    with pytest.raises(gb.SamplingError, match="function for x raised ZeroDivision") as caught:
        sample(stopping_with(ZeroDivisionError()), 10**6)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert caught.value.fit["posterior"].sizes["draw"] > 0


@pytest.mark.parametrize(
    ("functions", "options", "message"),
    [
        ({}, {}, "no conditional"),
        ({"x": 3}, {}, "not a function"),
        ({"rng": lambda: 1}, {}, "cannot name"),
        ({"theta": lambda thet: 1}, {}, "Did you mean theta"),
        ({"x": lambda: None}, {}, "returned None"),
        ({"x": lambda: np.nan}, {}, "not finite"),
        ({"x": lambda: [1, [2]]}, {}, "not finite"),
        ({"x": lambda x: np.ones(np.size(x) + 1)}, {}, "after returning"),
        (NORMALS, {"inits": {"z": 1}}, "z has an initial value"),
        (NORMALS, {"monitor": "z"}, "z is monitored"),
        (NORMALS, {"chains": 0}, "whole number"),
        (NORMALS, {"updates": "x ~ dnorm(0, 1)"}, "no derived update"),
    ],
)
def test_refusal(functions, options, message):
    with pytest.raises(gb.GibbousError, match=message):
        sample(functions, **options)
