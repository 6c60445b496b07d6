"""Moves across chains come at fixed sweeps, so the draws depend on the seed alone."""

import functools

import numpy as np
import pytest
from support.fits import interrupt_after
from support.lane_targets import host_at
from support.oracles import model_of

import gibbous as gb
from gibbous import extend
from gibbous.run.engine.driver import Driver

pytestmark = pytest.mark.quick

OPTIONS = {"warmup": 100, "chains": 5, "seed": 1, "progress": False}
# A block integrates theta out.
PUMPS = "b ~ dgamma(1, 1); for (i in 1:3) { theta[i] ~ dgamma(2, b); y[i] ~ dpois(theta[i]) }"


class Shuffle(extend.ChainMove):
    """Its permutation depends on its generator, on the summed-out values and on its own field."""

    method, period = "a shuffle", 7

    def apply(self, chains, generator):
        calls = self.fields.tuning("calls")
        chains.write(calls, count := chains.read(calls) + 1)
        keys = chains.read("theta")[0] + generator.normal(size=chains.count)
        chains.swap_chains(np.roll(np.argsort(keys), int(count[0, 0])))


def compiled():
    with extend.register_move(Shuffle):
        return model_of(PUMPS, y=[1, 5, 2]).compile()


shuffled = functools.cache(compiled)


def draws(fit):
    return fit["posterior"]["b"].values


@pytest.fixture(scope="module")
def whole():
    fit = shuffled().sample(60, **OPTIONS)
    assert fit.attrs["sweep"] == "blocks"
    assert fit.attrs["plan"].endswith("Across chains, every 7 sweeps: a shuffle.")
    return draws(fit)


def test_a_move_comes_once_in_each_period():
    with shuffled().start(chains=3, seed=1) as run:
        run.skip(7)
        run.values()
        run.skip(15)
        assert (run.state.read("Shuffle#calls") == 3).all()


@pytest.mark.parametrize("thin", [2, 7, 10])
def test_thinning_and_monitors_change_no_draw(whole, thin):
    fit = shuffled().sample(60 // thin, thin=thin, monitor="b", **OPTIONS)
    np.testing.assert_array_equal(draws(fit), whole[:, thin - 1 :: thin])


def test_width_threads_and_chunks_change_no_draw(whole, monkeypatch):
    monkeypatch.setattr(Driver, "chunk_seconds", 1e-12)
    monkeypatch.setattr(Driver, "min_threaded_seconds", 0)
    monkeypatch.setattr("gibbous.run.programs.host", lambda: host_at(2))
    np.testing.assert_array_equal(draws(compiled().sample(60, threads=3, **OPTIONS)), whole)


def test_a_run_resumes_exactly_wherever_it_is_cut(whole):
    for count in range(1, 9):
        fit = shuffled().resume(shuffled().sample(count, **OPTIONS), 60 - count, progress=False)
        np.testing.assert_array_equal(draws(fit), whole)


def test_ctrl_c_leaves_a_run_that_resumes(whole, monkeypatch):
    with monkeypatch.context() as patch, pytest.warns(gb.GibbousWarning, match="interrupted"):
        interrupt_after(patch, 112)
        stopped = shuffled().sample(60, **OPTIONS)
    np.testing.assert_array_equal(draws(shuffled().resume(stopped, progress=False)), whole)


def test_a_sampler_without_the_move_refuses_the_fit():
    with pytest.raises(gb.GibbousError, match="another plan"):
        model_of(PUMPS, y=[1, 5, 2]).compile().resume(shuffled().sample(2, **OPTIONS), 2)


def test_a_position_outside_its_support_is_impossible():
    sampler = model_of("x ~ dunif(0, 1); y ~ dnorm(x, 1)", y=0).compile()
    with sampler.start(chains=3, seed=1) as run:
        run.state.place({"x": np.array([[0.1, 0.5, 1.5]])})
        joint = run.state.log_densities().joint
    np.testing.assert_allclose(joint - joint[0], [0, -0.12, -np.inf])
