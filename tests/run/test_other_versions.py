"""A fit from another version goes on from its last draws, and its saved state is never read."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import fits
from support.fits import KINDS, OPTIONS, draws_of
from support.pumps import COUNTS, pumps

import gibbous as gb

GOES_ON = "begun by gibbous 0.0.7.* go on from their last draws, after a new warm-up of 1,000"


def from_another_version(fit, **changes):
    """Return the fit as another version might have left it, with a meaningless state."""
    fit = fit.copy()
    notes = json.loads(fit["sampler_state"].attrs["notes"]) | {"gibbous": "0.0.7"} | changes
    notes |= {"fingerprint": "of another plan", "stage": {"unheard of": 1}, "states": None}
    notes["goal"]["unheard of"] = 1
    stamp = {"gibbous": "0.0.7", "notes": json.dumps(notes)}
    fit["sampler_state"] = xr.Dataset(
        {"words": ("word", np.full(3, 2**63, np.uint64))}, attrs=stamp
    )
    return fit


def resumed(sampler, fit, words, draws=10, **options):
    with pytest.warns(gb.GibbousWarning, match=words):
        return sampler.resume(fit, draws, progress=False, **options)


def test_a_fit_of_the_first_release_goes_on_to_the_right_posterior():
    fit = gb.load(Path(__file__).with_name("saved") / "format_1.nc")
    longer = resumed(gb.Model.from_fit(fit), fit, "gibbous 0.1.0.*their last draws", 4000)
    for group in ("posterior", "log_likelihood"):
        assert longer[group].to_dataset().isel(draw=slice(3)).equals(fit[group].to_dataset())
    assert longer["log_likelihood"]["x"].shape == (2, 4003, 10)
    assert draws_of(longer, "beta").mean() == pytest.approx(0.240828, abs=0.005)  # By quadrature.
    assert longer.attrs["resumed_from"] == "gibbous 0.1.0, after 3 draws"
    assert (longer.attrs["seed"], longer.attrs["warmup"]) == ("1", fit.attrs["warmup"] + 1000)


@pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)
def test_every_kind_keeps_its_draws_and_then_resumes_exactly(kind):
    sampler = kind.sampler()
    old = from_another_version(sampler.sample(6, thin=2, **OPTIONS))
    longer = resumed(sampler, old, GOES_ON)
    assert np.array_equal(draws_of(longer, kind.name)[:, :6], draws_of(old, kind.name))
    assert (longer["posterior"].sizes["draw"], longer.attrs["thin"]) == (16, 2)
    fits.assert_same(sampler.resume(resumed(sampler, old, GOES_ON, 4), 6), longer)


def test_each_chain_stays_in_the_mode_of_its_last_draw():
    sampler = gb.Model.from_conditionals({"x": lambda x, rng: np.sign(x) * rng.gamma(2)}).compile()
    signs = [1, -1, -1, 1, -1]
    old = from_another_version(sampler.sample(5, inits=[{"x": x} for x in signs], **OPTIONS))
    assert (signs == np.sign(draws_of(resumed(sampler, old, GOES_ON), "x")).T).all()


def test_the_new_draws_do_not_repeat_the_old():
    """With the same random numbers, chains from any two starts soon coincide."""
    old = from_another_version(fits.functions().sample(10, **OPTIONS | {"warmup": 1000}))
    x = draws_of(resumed(fits.functions(), old, GOES_ON), "x")
    assert np.unique(x.round(9)).size == x.size


def test_another_text_or_other_data_is_refused():
    old = from_another_version(fits.pumps().sample(5, **OPTIONS))
    others = pumps().with_data({"x": COUNTS[::-1]}), KINDS["text"].model(), KINDS["python"].model()
    for other in others:
        with pytest.raises(gb.GibbousError, match="another model, other data"):
            other.resume(old, 5)
    old = from_another_version(fits.network().sample(5, **OPTIONS))
    with pytest.raises(gb.GibbousError, match="another model, other data"):
        fits.network().with_data({"pump": "broken"}).resume(old, 5)


def test_draws_of_a_python_model_that_cannot_be_compared_are_made_again():
    def model(mean):
        return gb.Model.from_conditionals({"x": lambda rng: rng.normal(mean)})

    old = from_another_version(model(0).sample(5, **OPTIONS), digests={})
    x = draws_of(resumed(model(50), old, "old draws are made again"), "x")
    assert x.shape == (5, 15) and x.min() > 40


def test_a_checkpoint_from_warm_up_starts_afresh_and_reaches_its_end(monkeypatch):
    with monkeypatch.context() as patch, pytest.warns(gb.GibbousWarning, match="after 0 of 30"):
        fits.interrupt_after(patch, 7)
        stopped = fits.pumps().sample(30, **OPTIONS)
    fit = resumed(fits.pumps(), from_another_version(stopped), "start afresh", None)
    assert fit["posterior"].sizes["draw"] == 30 and "interrupted" not in fit.attrs


def test_impossible_last_draws_are_no_start():
    old = from_another_version(fits.pumps().sample(5, **OPTIONS)).copy(deep=True)
    old["posterior"]["beta"][0, -1] = -1
    assert (draws_of(resumed(fits.pumps(), old, "start afresh"), "beta")[:, 5:] > 0).all()


def test_a_store_with_moments_and_few_monitors_goes_on_until_it_converges(tmp_path):
    options = OPTIONS | {"monitor": "beta", "moments": "theta", "store": tmp_path / "old.zarr"}
    old = from_another_version(fits.pumps().sample(5, **options))
    fit = resumed(fits.pumps(), old, GOES_ON, None, store=tmp_path / "new.zarr")
    assert fit.attrs["converged"] and "theta" in fit["posterior_mean"]
    assert np.array_equal(draws_of(fit, "beta")[:, :5], draws_of(old, "beta"))


def test_statistics_that_the_old_fit_lacks_are_nan():
    text = """model { for (k in 1:2) { b[k] ~ dnorm(0, 0.01) }
    for (i in 1:40) { y[i] ~ dpois(exp(b[1] + b[2] * (1 + i / 400))) } }"""
    sampler = gb.Model.from_bugs(text, {"y": np.arange(40) % 7}).compile()
    old = from_another_version(sampler.sample(5, **OPTIONS | {"warmup": 500}))
    old["sample_stats"] = old["sample_stats"].to_dataset().drop_vars("acceptance_rate")
    old["sample_stats"]["diverging"][0, 0] = True
    statistics = resumed(sampler, old, GOES_ON)["sample_stats"]
    assert (np.isnan(statistics["acceptance_rate"].values) == (np.arange(15) < 5)).all()
    assert np.array_equal(statistics["diverging"][:, :5], old["sample_stats"]["diverging"])
