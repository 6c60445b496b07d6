"""A light cluster needs many visits, which neither R-hat nor the effective sizes ask for."""

import json

import numpy as np
import pytest
import xarray as xr

import gibbous as gb
from gibbous.results.diagnostics.estimators import mixing


@pytest.mark.parametrize(
    ("stay", "period", "has_converged"), [(4, 125, False), (4, 32, True), (20, 2000, False)]
)
def test_a_few_long_visits_to_a_light_cluster_do_not_weigh_it(stay, period, has_converged):
    draws = np.random.default_rng(1).normal(size=(8, 2000))
    draws += 50 * ((np.arange(2000) + 100) % period < stay)
    bulk, tail, r_hat = mixing(draws[None])[0]
    assert min(bulk, tail) > 400 and r_hat < 1.01
    fit = xr.DataTree.from_dict({"posterior": xr.Dataset({"x": (("chain", "draw"), draws)})})
    fit.attrs["unknowns"] = json.dumps({"continuous": ["x"]})
    verdict = gb.diagnose(fit)
    assert bool(verdict) == has_converged
    assert has_converged or verdict.cause == "separate modes"
