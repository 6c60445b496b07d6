"""Runs in stages, snapshots, and `resume`. The oracle is one unbroken run."""

import functools
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from support.blocks import arrays, sampler_of, text_and_data
from support.lane_targets import host_at
from support.pumps import pumps

import gibbous as gb
from gibbous.results.storage import checkpoint
from gibbous.run import run
from gibbous.run.engine import driver

KINDS = [
    "gaussian/nested_and_crossed",
    "gradient/simplex",
    "labels/small_groups_beside_a_count",
]
OPTIONS = {"warmup": 200, "chains": 5, "thin": 2, "seed": 1, "progress": False}
compiled = functools.cache(sampler_of)


def assert_same_draws(found, expected):
    assert found.children.keys() == expected.children.keys()
    for group in {"posterior", "sample_stats"} & expected.children.keys():
        assert found[group].equals(expected[group])
    for name in ("warmup", "thin", "seed", "sweep"):
        assert found.attrs[name] == expected.attrs[name]
    assert "interrupted" not in found.attrs


@pytest.mark.parametrize("name", KINDS[:2])
def test_a_resumed_run_is_one_longer_run_at_any_width(name, monkeypatch):
    sampler = compiled(name)
    first, whole = (sampler.sample(draws, **OPTIONS) for draws in (37, 100))
    assert_same_draws(sampler.resume(sampler.resume(first, 1), 62), whole)
    monkeypatch.setattr("gibbous.run.programs.host", lambda: host_at(2))
    assert_same_draws(sampler_of(name).resume(first, 63), whole)


def test_another_process_resumes_from_the_files_alone(tmp_path):
    for k, name in enumerate(KINDS[:2]):
        gb.save(compiled(name).sample(20, **OPTIONS), tmp_path / f"{k}.nc")
    script = (
        "import sys, gibbous as gb\n"
        "for path in sys.argv[1:]: gb.save(gb.Model.from_fit(path).resume(path, 30), path)"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], check=True, env=environment)
    for k, name in enumerate(KINDS[:2]):
        assert_same_draws(gb.load(tmp_path / f"{k}.nc"), compiled(name).sample(50, **OPTIONS))


def checkpoints_of(sampler, every, monkeypatch, tmp_path, **options):
    """A fit, and what its checkpoints held, after stretches of one draw."""
    seen, calls = [], iter(range(10**9))
    with monkeypatch.context() as patch:
        patch.setattr(driver.Driver, "chunk_seconds", 1e-12)
        patch.setattr(
            checkpoint.Checkpoint,
            "save_if_due",
            lambda _, make_fit: next(calls) % every or seen.append(make_fit()),
        )
        return sampler.sample(checkpoint=tmp_path / "fit.nc", **options), seen


@pytest.mark.parametrize("name", KINDS)
def test_every_checkpoint_leads_to_the_same_end_in_warmup_too(name, monkeypatch, tmp_path):
    sampler = compiled(name)
    whole, seen = checkpoints_of(sampler, 23, monkeypatch, tmp_path, draws=40, **OPTIONS)
    counts = [fit["posterior"].sizes["draw"] for fit in seen]
    assert counts.count(0) > 5 and max(counts) > 0
    for fit in seen:
        assert fit.attrs["interrupted"]
        assert_same_draws(sampler.resume(fit), whole)
    assert_same_draws(gb.load(tmp_path / "fit.nc"), whole)


def test_an_automatic_run_resumes_through_its_doublings(monkeypatch, tmp_path):
    text = "x ~ dnorm(0.99 * y, 1 / 0.0199)\ny ~ dnorm(0.99 * x, 1 / 0.0199)"
    sampler = gb.Model.from_conditionals(text).compile()
    options = {"inits": {"x": 1e4, "y": 1e4}, "warmup": 0, "seed": 1, "progress": False}
    whole, seen = checkpoints_of(sampler, 700, monkeypatch, tmp_path, **options)
    assert whole.attrs["converged"] and whole.attrs["warmup"] > 0 and whole.attrs["thin"] > 1
    for fit in seen:
        assert_same_draws(sampler.resume(fit), whole)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_in_mid_stretch_leaves_a_run_that_can_go_on(threads, monkeypatch):
    sampler, options = pumps().compile(), OPTIONS | {"chains": 17, "threads": threads}
    whole, stretch = sampler.sample(50, **options), driver.Driver.run_chunk

    def interrupted(self, tasks, count, seconds):
        stretch(self, tasks[:1], count, seconds)
        if self._swept == 220:
            signal.raise_signal(signal.SIGINT)
        stretch(self, tasks[1:], count, seconds)

    with monkeypatch.context() as patch, pytest.warns(gb.GibbousWarning, match="after 11 of 50"):
        patch.setattr(driver.Driver, "chunk_seconds", 1e-12)
        patch.setattr(driver.Driver, "min_threaded_seconds", 0)
        patch.setattr(driver.Driver, "run_chunk", interrupted)
        first = sampler.sample(50, **options)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert_same_draws(sampler.resume(first), whole)


@pytest.mark.parametrize("name", KINDS)
def test_a_run_rests_between_draws_that_are_far_apart(name, monkeypatch, tmp_path):
    """Wherever a checkpoint can be made, Ctrl-C is heard."""
    sampler, options = compiled(name), OPTIONS | {"thin": 20, "warmup": 0}
    whole = sampler.sample(3, **options)
    monkeypatch.setattr(driver.Driver, "max_unit_seconds", 0)
    _, seen = checkpoints_of(sampler, 13, monkeypatch, tmp_path, draws=3, **options)
    monkeypatch.undo()
    assert [fit["posterior"].sizes["draw"] for fit in seen] == [0, 0, 1, 2, 2]
    for fit in seen:
        assert fit.attrs["warmup"] == 0
        assert_same_draws(sampler.resume(fit), whole)


def test_a_repeated_warmup_resumes(monkeypatch, tmp_path):
    text = "model { x ~ dnorm(0, 1e-6); y ~ dnorm(x * x, 100); hint ~ dnorm(x, 1) }"
    sampler = gb.Model.from_bugs(text, {"y": 25, "hint": 5}).compile()
    options = OPTIONS | {"warmup": 100, "chains": 8, "inits": [{"x": 5}, {"x": -5}] * 4}
    whole, seen = checkpoints_of(sampler, 33, monkeypatch, tmp_path, draws=5, **options)
    assert {fit.attrs.get("moved_chains", 0) for fit in seen} == {0, whole.attrs["moved_chains"]}
    for fit in seen:
        assert_same_draws(sampler.resume(fit), whole)


@pytest.mark.parametrize("name", KINDS)
def test_stages_and_monitors_that_come_midway_change_nothing(name):
    sampler = compiled(name)
    whole = arrays(sampler.sample(30, **OPTIONS | {"thin": 1}))
    continuous = next(x for x, values in whole.items() if (values % 1).any())
    with sampler.start(chains=5, seed=1) as chains:
        chains.warm_up(200)
        chains.skip(10)
        np.testing.assert_array_equal(chains.values()[continuous], whole[continuous][:, 9])
        snapshot = chains.snapshot()
    for chains in (sampler.restore(snapshot), sampler.restore(snapshot)):
        draws = chains.draws(continuous, thin=2)
        chains.extend(draws, 3)
        chains.extend(draws, 7)
        np.testing.assert_array_equal(draws.arrays()[continuous], whole[continuous][:, 11::2])


def test_python_functions_resume_too(tmp_path):
    functions = {
        "n": lambda p, rng: rng.binomial(10, p, size=2),
        "p": lambda n, rng: rng.beta(1 + n.sum(), 21 - n.sum()),
    }
    model, options = gb.Model.from_conditionals(functions), OPTIONS | {"order": "random"}
    gb.save(model.sample(5, **options), path := tmp_path / "fit.nc")
    assert_same_draws(model.resume(path, 7), model.sample(12, **options))
    with pytest.raises(gb.GibbousError, match="not made from text"):
        gb.Model.from_fit(path)


def test_a_finished_run_goes_on_until_it_has_converged():
    first = pumps().sample(11, seed=1)
    fit = pumps().resume(first)
    assert fit.attrs["converged"] and first["posterior"].sizes["draw"] == 11
    np.testing.assert_array_equal(arrays(fit)["beta"][:, :11], arrays(first)["beta"])
    assert gb.summary(pumps().resume(fit, ess=30_000))["ess_tail"].min() >= 30_000


def test_what_cannot_be_resumed_is_refused(monkeypatch):
    sampler = compiled(KINDS[0])
    fit, (text, data) = sampler.sample(10, **OPTIONS), text_and_data(KINDS[0])
    other = gb.Model.from_bugs(f"model {{ {text}\n}}", data | {"y": np.add(data["y"], 1)})
    altered = fit.copy(deep=True)
    notes = json.loads(altered["sampler_state"].attrs["notes"])
    altered["sampler_state"].attrs["notes"] = json.dumps(notes | {"fields": notes["fields"][1:]})
    for resume, given, words in [
        (other.resume, fit, "other data"),
        (pumps().resume, fit, "another model"),
        (sampler.resume, fit.isel(draw=slice(5)), "cut out"),
        (sampler.resume, fit.isel(chain=[0, 1]), "cut out"),
        (sampler.resume, fit.drop_nodes("sampler_state"), "no group sampler_state"),
        (sampler.resume, altered, "does not fit"),
        (sampler.resume, 3, "not a fit"),
    ]:
        with pytest.raises(gb.GibbousError, match=words):
            resume(given, 5)
    snapshot = sampler.start().snapshot()
    monkeypatch.setattr(run, "__version__", "99")
    with pytest.raises(gb.GibbousError, match="this is 99"):
        sampler.restore(snapshot)
