"""Oracles for what users do around a run. As in `trial`, False is for nothing to say."""

import contextlib
import re
import tempfile
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from support.oracles import assert_agrees
from support.particles import Particles

import gibbous as gb

_MAX_EXPORTED = 14  # Unknown numbers, in a script whose posterior is checked.


def _drawn(case):
    return set(re.findall(r"(\w+)(?:\[[^]]*\])? ~", str(case.form)))


def _particles(case, data):
    """None, where a wide prior takes SciPy out of its range."""
    with contextlib.suppress(ValueError):
        particles = Particles(str(case.form), data, 20_000)
        return particles if np.isfinite([*particles.drawn.values()]).all() else None


def _assert_agrees(arrays, case, particles, batches, largest_error):
    """The arrays are by draw, under the names that gibbous was given."""
    own = {name: arrays[case.written.names.get(name, name)] for name, _ in particles.drawn}
    own = {name: x.reshape(batches, -1, *x.shape[1:]) for name, x in own.items()}
    assert_agrees(own, particles, largest_error)


def check_explaining(model, case):
    """Every explanation can be written, with the data and without."""
    observed = [case.written.names.get(x, x) for x in _drawn(case) - case.truth.keys()]
    bare = gb.Model.from_bugs(f"model {{\n{case.written}\n}}", observed=observed, dialect="jags")
    for own in model, bare:
        derivations = [own.conditional(name).derivation() for name in own.unknowns]
        blankets = [own.graph.markov_blanket(name) for name in own.unknowns]
        for document in (own.equations(), own.pseudocode(), *derivations, *blankets):
            assert str(document).strip()
            assert "#" not in document.latex()  # That starts the compiler's own names.
    return True


def check_exporting(model, case):
    """A script makes possible draws and, if it is small, those of the posterior."""
    try:
        script = model.export()
    except gb.GibbousError as error:
        assert "a NumPy script cannot express" in str(error), error
        return False
    exec(script, defined := {"__name__": "exported"})
    draws = defined["sample"](draws=3, warmup=3)
    state = {name: draws[name][-1] for name in model.unknowns}
    assert np.isfinite(model.log_density(state)), f"the script's draw is impossible: {state}"
    is_small = sum((~np.isnan(x)).sum() for x in case.truth.values()) <= _MAX_EXPORTED
    is_tame = not (
        case.form.has_vague_priors or re.search("dnchisqr|dnt", str(case.form))
    )  # Or it is slow.
    particles = is_small and is_tame and _particles(case, case.data)
    if particles and (particles.weights**2).sum() < 1 / 300:
        try:
            _assert_agrees(defined["sample"](400, 50), case, particles, 20, 0.2)
        except AssertionError:
            _assert_agrees(defined["sample"](8000, 500), case, particles, 20, 0.2)
    return True


def check_new_data(model, case):
    """Code that is reused for other data gives the draws of code that is made for them."""
    warnings.simplefilter("ignore", gb.GibbousWarning)
    options = {"warmup": 100, "chains": 4, "seed": 1, "progress": False}
    try:
        first, second = model.simulate(case.written.named(case.truth), 2, seed=1)
        expected = model.with_data(second).sample(10, **options)
    except gb.GibbousError:  # Not every model can be simulated, nor every result of it fitted.
        return False
    sampler = model.compile()
    with contextlib.suppress(gb.GibbousError):
        sampler.with_data(first)
    assert (
        sampler.with_data(second).sample(10, **options)["posterior"].equals(expected["posterior"])
    )
    return True


def check_converging(model, case):
    """A run of its own length ends with a verdict and a summary."""
    warnings.simplefilter("ignore", gb.GibbousWarning)
    fit = model.sample(seed=1, effort=0.01, threads=1, progress=False)
    assert fit.attrs["converged"] or fit.attrs["likely_cause"]
    assert len(gb.summary(fit))
    return True


def check_resuming(model, case):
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
        with patch("gibbous.run.engine.driver.Driver.min_threaded_seconds", 0):
            gb.save(sampler.sample(8, threads=2, **options), path := Path(folder, "fit.nc"))
            resumed = sampler.resume(gb.load(path), 12, threads=2, progress=False)
        assert resumed["posterior"].equals(whole["posterior"])
        for name in _swept(sampler.plan, case)[:1]:
            alone = sampler.sample(20, monitor=name, **options)
            assert alone["posterior"][name].equals(whole["posterior"][name]), "the monitor matters"
        assert len(gb.summary(whole))
        assert str(gb.diagnose(whole))
    if options["log_likelihood"]:
        again = model.compute_log_likelihood(whole)["log_likelihood"]
        for name, recorded in whole["log_likelihood"].items():
            np.testing.assert_allclose(again[name], recorded, 1e-8, 1e-8, err_msg=name)
    return True


def _swept(plan, case):
    """The arrays of which no element is drawn or computed only when it is recorded."""
    later = {x.name for x in plan.predicted}.union(*(x.summed_out for x in plan.collapsed))
    later.update(re.findall(r"(\w+)\[[^]]*\]\)? <-", str(case.written)))
    return sorted({x.name for update in plan.updates for x in update.unknowns} - later)


def check_predicting(model, case):
    """Draws from the prior are those of the independent interpreter."""
    if re.search(r"dloglik|car\.normal|dflat| C\(", str(case.form)):  # These have no draws.
        return False
    drawn = _drawn(case)
    particles = _particles(case, {k: x for k, x in case.data.items() if k not in drawn})
    with warnings.catch_warnings(record=True) as ignored_factors:
        warnings.simplefilter("always", gb.GibbousWarning)
        model.sample_prior_predictive(1)
    if ignored_factors or not particles:
        return False
    names = [case.written.names.get(x, x) for x in sorted(drawn)]
    tree = model.sample_prior_predictive(64 * 100, var_names=names, seed=1)
    groups = (x for x in tree.children.values() if "draw" in x.dims)
    _assert_agrees(
        {k: x.values[0] for own in groups for k, x in own.items()}, case, particles, 64, 0.05
    )
    return True


ORACLES = {
    "explaining": check_explaining,
    "exporting": check_exporting,
    "predicting": check_predicting,
    "resuming": check_resuming,
    "new data": check_new_data,
    "converging": check_converging,
}
