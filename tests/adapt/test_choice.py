"""The estimates of a trial, and the rules that choose a sweep from them."""

import numpy as np
import pytest

from gibbous.adapt.choice import Rates, efficiencies
from gibbous.heuristics import Heuristics

pytestmark = pytest.mark.quick


def test_chains_that_are_apart_do_not_hide_which_sweep_mixes_better():
    rng = np.random.default_rng(1)
    brisk, slow = rng.normal(size=(2, 1, 8, 40))
    for t in range(1, 40):
        slow[..., t] = 0.9 * slow[..., t - 1] + 0.19**0.5 * slow[..., t]
    places = 100 * np.arange(8)[:, None]
    first, second = efficiencies(brisk + places, slow + places)
    assert first > 0.7 and second == pytest.approx(0.1 / 1.9, abs=0.04)


def test_the_textbook_sweep_must_win_clearly():
    assert not Rates(blocks=1, textbook=1.1).textbook_wins(Heuristics())
    assert Rates(blocks=1, textbook=1.3).textbook_wins(Heuristics())


@pytest.mark.parametrize(("textbook", "period"), [(0, 33), (0.25, 4), (9, 1)])
def test_an_interleaved_sweep_gets_from_three_percent_to_half_of_the_work(textbook, period):
    assert Rates(1, textbook).interleaving_period(100, 100, Heuristics()) == period
