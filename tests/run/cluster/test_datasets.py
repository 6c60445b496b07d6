"""`sample_many` in local threads."""

import json
import signal
import threading

import numpy as np
import pytest
from support import fits
from support.fits import OPTIONS, assert_same, pumps
from support.pumps import TEXT

import gibbous as gb
from gibbous.run.cluster import datasets
from gibbous.run.engine import driver

DATASETS = [{"x": x} for x in np.random.default_rng(1).poisson(5, (12, 10))]


def test_each_fit_is_that_of_its_data_and_seed_for_any_threads():
    found = (
        gb.Model.from_bugs(TEXT, DATASETS[3])
        .compile()
        .sample_many(iter(DATASETS), 20, threads=4, **OPTIONS)
    )
    for fit, other in zip(
        found, pumps().sample_many(DATASETS, 20, threads=1, **OPTIONS), strict=True
    ):
        assert_same(fit, other)
    alone = gb.Model.from_bugs(TEXT, DATASETS[7])
    assert_same(found[7], alone.sample(20, **OPTIONS | {"seed": int(found[7].attrs["seed"])}))
    others = pumps().sample_many(DATASETS, 1, **OPTIONS | {"seed": 2})
    assert len({fit.attrs["seed"] for fit in found + others}) == 24


def test_a_bad_data_set_has_its_error_in_place_of_a_fit(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"x": [1, 2, 3]}))
    given = [DATASETS[0], {"x": [-1]}, tmp_path / "a.json", tmp_path / "b.json", {"y": 1}]
    with pytest.warns(gb.GibbousWarning, match="3 of 5 data sets have an error .* at 1, 3 and 4 "):
        found = pumps().sample_many(given, 5, monitor=iter(["theta"]), **OPTIONS)
    assert [isinstance(x, gb.GibbousError) for x in found] == [False, True, False, True, True]
    assert "x[1] = -1" in str(found[1]) and found[2]["posterior"]["theta"].shape == (5, 5, 3)


def test_one_warning_stands_for_all_that_have_not_converged():
    with pytest.warns(gb.GibbousWarning) as caught:
        fits.slow().sample_many([{}, {}], effort=1e-9, **fits.SLOW_OPTIONS)
    assert [str(x.message)[:35] for x in caught] == ["2 of 2 data sets have not converged"]


def test_networks_take_evidence_and_functions_take_data():
    bloom, few = fits.network().sample_many([{"algae": "bloom"}, {"algae": "few"}], 500, **OPTIONS)
    assert fits.draws_of(bloom, "water").mean() > fits.draws_of(few, "water").mean() + 0.3
    down, up = fits.functions().sample_many([{"c": -1.5}, {"c": 1.5}], 100, **OPTIONS)
    assert (
        fits.draws_of(down, "x").any() and down["constant_data"]["c"] == -up["constant_data"]["c"]
    )


def test_functions_take_turns_in_one_thread():
    seen = set()
    model = gb.Model.from_conditionals({"x": lambda: seen.add(threading.get_ident()) or 0})
    model.compile().sample_many([{}] * 8, 100, threads=4, **OPTIONS)
    assert len(seen) == 1


def test_ctrl_c_stops_the_threads_and_keeps_the_fits(monkeypatch):
    reported, stretch = threading.Event(), driver.Driver.run_chunk

    def one_then_ctrl_c(futures):
        yield next(iter(futures))
        assert reported.wait(60)
        signal.raise_signal(signal.SIGINT)

    def second_is_slow(self, *arguments):
        if self.seed_of_run == datasets._seed(1, 1):
            reported.set()
            while not self.interrupts:
                threading.Event().wait(0.01)
        stretch(self, *arguments)

    monkeypatch.setattr(driver.Driver, "serve", lambda x, run: setattr(x, "seed_of_run", run.seed))
    monkeypatch.setattr(driver.Driver, "run_chunk", second_is_slow)
    monkeypatch.setattr(datasets, "as_completed", one_then_ctrl_c)
    with pytest.warns(gb.GibbousWarning):
        whole, stopped, *rest = pumps().sample_many(DATASETS, 20, threads=1, **OPTIONS)
    assert whole["posterior"].sizes["draw"] == 20 and stopped.attrs["interrupted"]
    assert all("interrupted" in str(x) for x in rest)


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        (DATASETS[0], {}, "datasets is one dict"),
        ("a.json", {}, "datasets is one str"),
        (DATASETS, {"draws": 0}, "draws is 0"),
        (DATASETS, {"store": "fit.zarr"}, "cannot share one store"),
        (DATASETS, {"executor": "tcp://127.0.0.1:1"}, "must be a Dask client"),
    ],
)
def test_a_wrong_call_is_refused_at_once(given, options, cause):
    with pytest.raises(gb.GibbousError, match=cause):
        pumps().sample_many(given, **options)
