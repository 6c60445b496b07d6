"""The phases of warm-up fit in its sweeps, and are those that the manual shows."""

import pytest

from gibbous.adapt.schedule import schedule
from gibbous.heuristics import Heuristics

pytestmark = pytest.mark.quick


def test_the_default_schedule():
    phases = schedule(1000, 8, True, Heuristics())
    assert [x.sweeps for x in phases] == [50, 13, 25, 50, 100, 201, 200, 201]
    assert [x.trial for x in phases] == [None, None, 20, None, 20, None, None, 40]


@pytest.mark.parametrize("tries_early", [False, True])
@pytest.mark.parametrize("chains", [1, 8])
def test_the_windows_and_both_sides_of_each_trial_fit(chains, tries_early):
    assert schedule(95, chains, tries_early, Heuristics()) == []
    for sweeps in (*range(96, 300), 10**4, 10**9):
        phases = schedule(sweeps, chains, tries_early, Heuristics())
        assert sum(x.sweeps + 2 * (x.trial or 0) for x in phases) <= sweeps
        assert len(phases) >= 4 and min(x.sweeps for x in phases) > 0 and phases[-1].trial
