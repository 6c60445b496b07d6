"""Each benchmark model gets one plan and one posterior, from Python and from its BUGS text."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import gibbous as gb

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
FRONT_ENDS = runpy.run_path(str(BENCHMARKS / "front_ends.py"))
NAMES = [folder.name for folder in sorted((BENCHMARKS / "peers/models").iterdir())]


@pytest.mark.parametrize("name", NAMES)
def test_same_plan_and_density(name):
    """Equal densities mean equal posteriors."""
    pair = FRONT_ENDS["Pair"](name, scale=0.02)
    plans = [gb.plan.planner.plan(model._bound) for model in (pair.bugs, pair.python)]
    assert FRONT_ENDS["outline"](plans[0]) == FRONT_ENDS["outline"](plans[1])
    rng, store = np.random.default_rng(1), pair.bugs._source.binding.store
    for _ in range(2):
        state = {x: rng.uniform(0.2, 2, store.shape(x)) for x in pair.bugs.unknowns if x != "y"}
        for x in state.keys() & {"P", "w"}:
            state[x] /= state[x].sum(-1, keepdims=True)
        for x in state.keys() & {"z", "included", "share"}:
            state[x] = np.ceil(state[x]) if pair.has_labels else np.ones_like(state[x])
        state |= {"share": 0.3} if "share" in state else {}
        expected = pair.bugs.log_density(state)
        assert np.isfinite(expected)
        assert pair.python.log_density(pair.from_zero(state)) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["hmm", "mixture"])
def test_same_draws_where_labels_count_from_zero(name):
    pair = FRONT_ENDS["Pair"](name, scale=0.05)
    fits = [run(400, 200, 1) for run in pair.runners()]
    assert FRONT_ENDS["largest_z"](*fits) < 5
