"""Oracles for what users do around a run. As in `trial`, False is for nothing to say."""

import re
import tempfile
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from oracles import assert_agrees
from particles import Particles

import gibbous as gb


def check_explaining(model):
    """Every explanation can be written, and an exported script makes possible draws."""
    derivations = [model.conditional(name).derivation() for name in model.unknowns]
    for document in (model.equations(), model.pseudocode(), *derivations):
        assert str(document).strip()
        assert "#" not in document.latex()  # That starts the compiler's own names.
    try:
        script = model.export()
    except gb.GibbousError as error:
        if "a NumPy script cannot express" in str(error):
            return True
        raise
    exec(script, defined := {"__name__": "exported"})
    draws = defined["sample"](draws=3, warmup=3)
    state = {name: draws[name][-1] for name in model.unknowns}
    assert np.isfinite(model.log_density(state)), f"the script's draw is impossible: {state}"
    return True


def check_resuming(model):
    """A run that is saved, opened and resumed on two threads is the same as one that is not."""
    options = {"warmup": 100, "chains": 2, "seed": 1, "log_likelihood": True, "progress": False}
    sampler = model.compile()
    warnings.simplefilter("ignore", gb.GibbousWarning)  # So short a run has not converged.
    try:
        sampler.start(chains=2).draws(None, 1, log_likelihood=True)
    except gb.GibbousError as error:
        assert re.search("no likelihood|no formula for the likelihood", str(error)), error
        options["log_likelihood"] = False
    with tempfile.TemporaryDirectory() as folder:
        whole = sampler.sample(20, threads=1, **options)
        with patch("gibbous.run.engine.driver._WORTH_THREADS_SECONDS", 0):
            gb.save(sampler.sample(8, threads=2, **options), path := Path(folder, "fit.nc"))
            resumed = sampler.resume(gb.load(path), 12, threads=2, progress=False)
        assert resumed["posterior"].equals(whole["posterior"])
        for name in _swept(sampler.plan)[:1]:
            alone = sampler.sample(20, monitor=name, **options)
            assert alone["posterior"][name].equals(whole["posterior"][name]), "the monitor matters"
        assert len(gb.summary(whole))
        assert str(gb.diagnose(whole))
    if options["log_likelihood"]:
        again = model.compute_log_likelihood(whole)["log_likelihood"]
        for name, recorded in whole["log_likelihood"].items():
            np.testing.assert_allclose(again[name], recorded, 1e-8, 1e-8, err_msg=name)
    return True


def _swept(plan):
    """The arrays of which no element is drawn only when it is recorded."""
    later = {x.name for x in plan.predicted}.union(*(x.summed_out for x in plan.updates))
    return sorted({x.name for update in plan.updates for x in update.unknowns} - later)


def check_predicting(model, case):
    """Draws from the prior are those of the independent interpreter."""
    text = str(case.form)
    if re.search(r"dloglik|car\.normal|dflat| C\(", text):  # These have no draws of their own.
        return False
    drawn = set(re.findall(r"(\w+)(?:\[[^]]*\])? ~", text))
    try:
        particles = Particles(text, {k: x for k, x in case.data.items() if k not in drawn}, 20_000)
    except ValueError:  # SciPy refuses an argument that a wide prior has let overflow.
        return False
    if not np.isfinite([*particles.drawn.values()]).all():
        return False
    names = case.written.names
    with warnings.catch_warnings(record=True) as ignored_factors:
        warnings.simplefilter("always", gb.GibbousWarning)
        model.sample_prior_predictive(1)
    if ignored_factors:
        return False
    tree = model.sample_prior_predictive(
        64 * 100, var_names=[names.get(x, x) for x in sorted(drawn)], seed=1
    )
    arrays = {
        k: x.values
        for group in tree.children.values()
        if "draw" in group.dims
        for k, x in group.items()
    }
    own = {name: arrays[names.get(name, name)] for name, _ in particles.drawn}
    assert_agrees({k: x.reshape(64, 100, *x.shape[2:]) for k, x in own.items()}, particles, 0.05)
    return True
