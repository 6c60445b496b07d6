"""A few of the models of `benchmarks/evidence.py`, which each take another way to the answer."""

import runpy
from pathlib import Path

import pytest

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "evidence.py"))


@pytest.mark.parametrize("name", ["change_point", "poisson_mixture", "volatility_100"])
def test_the_evidence_is_within_its_error(name):
    model, exact = SCRIPT["made"](name)
    evidence = model.log_evidence(seed=1, progress=False)
    assert abs(evidence.value - exact) < 4 * evidence.error + 1e-6 < 0.125
