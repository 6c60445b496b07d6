"""Draws among a few values. Each check of fit has a false-alarm rate of 1e-6."""

import numpy as np
import pytest
from scipy import special, stats
from support.lane_targets import RUNNABLE, evaluate, target_name

from gibbous.lanes import choices, random
from gibbous.lanes.artifact import aligned_zeros
from gibbous.lanes.elementary import ROUGH_EXP_ERROR, rough_exp
from gibbous.lanes.program import Program
from gibbous.lanes.schema import Field, FieldRole
from gibbous.lanes.targets import host

pytestmark = pytest.mark.quick

INF, NAN = np.inf, np.nan
CHAINS = 8


def draw(log_weights, passes=250_000, target=None, is_hot=True):
    """Positions from 0, by chain."""
    target = target or host()
    program = Program(target)
    with program.function("run") as code:
        code.is_hot = is_hot
        words = code.field(Field("words", FieldRole.GENERATOR, random.STREAM_WORDS, True))
        values = [float(k) for k in range(len(log_weights))]
        chooser = choices.Chooser(random.Stream(words, code.mask(True)), values)
        with code.loop(passes) as k:
            drawn = chooser.draw([code.number(float(x)) for x in log_weights], lambda _: None)
            code.memory_at(code.arguments[0])[k] = drawn
    seeds = np.array([random.seed_words(x) for x in np.random.SeedSequence(1).spawn(CHAINS)])
    groups = []
    for own in np.split(seeds, CHAINS // target.width):
        groups.append(aligned_zeros((passes, target.width)))
        program.compile().link("run", {"words": own.T.copy()})(groups[-1].ctypes.data)
    return np.hstack(groups).T


def fits(drawn, chances):
    counts = np.bincount(drawn.astype(int).ravel(), minlength=len(chances))
    possible = chances > 0
    fit = stats.chisquare(counts[possible], chances[possible] * counts[possible].sum())
    return not counts[~possible].any() and fit.pvalue > 1e-6


# A rare value lies wholly within one cell, so only the exact path can find it.
CHANCES = [
    [0.3, 0.7],
    [1e-4, 1 - 1e-4],
    [1 - 3e-4, 3e-4],
    [0.2, 0.5, 0.3],
    [0, 1e-5, 0.4, 0, 2e-5, 0.6 - 3e-5, 0],
]


@pytest.mark.parametrize("is_hot", [True, False])
@pytest.mark.parametrize("chances", CHANCES, ids=str)
def test_each_value_is_as_frequent_as_its_weight(chances, is_hot):
    with np.errstate(divide="ignore"):
        assert fits(draw(np.log(chances) - 900, is_hot=is_hot), np.array(chances))


def test_leaving_out_the_last_bits_would_be_seen(monkeypatch):
    monkeypatch.setattr(random, "uniform", lambda stream: stream.active.code.real(0.5))
    assert not fits(draw(np.log(CHANCES[1])), np.array(CHANCES[1]))


@pytest.mark.parametrize("chances", [CHANCES[0], CHANCES[3]], ids=str)
def test_draws_that_share_a_word_are_independent(chances):
    drawn = draw(np.log(chances))
    pairs = drawn[:, ::2] * len(chances) + drawn[:, 1::2]
    assert fits(pairs, np.outer(chances, chances).ravel())


@pytest.mark.parametrize("bad", [-INF, INF, NAN])
@pytest.mark.parametrize("count", [2, 3])
def test_a_weight_that_is_no_number_is_impossible(bad, count):
    assert (draw([*[bad] * (count - 1), -5], 5000) == count - 1).all()
    assert (draw([-5, *[bad] * (count - 1)], 5000) == 0).all()
    assert np.isnan(draw([bad] * count, 10)).all()


@pytest.mark.parametrize("target", RUNNABLE, ids=target_name)
def test_a_chain_draws_the_same_at_any_width(target):
    np.testing.assert_array_equal(draw([0, 0.4], 20_000, target), draw([0, 0.4], 20_000))


def test_the_bounds_on_the_log_odds_hold_in_every_cell():
    upper = choices._log_odds_of_cells()
    lower = (upper.view(np.uint64) << 32).view(np.float64)
    ends = -special.logit(np.linspace(0, 1, len(upper) + 1)).clip(-45, 45)
    assert (upper > ends[:-1]).all()
    assert (lower < ends[1:]).all()


def test_the_rough_exponential_keeps_to_its_error():
    x = np.linspace(-40, 0, 100_001)
    assert abs(evaluate(rough_exp, x) / np.exp(x) - 1).max() < 0.9 * ROUGH_EXP_ERROR
