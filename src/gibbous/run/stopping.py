"""How long a run is, when nobody says: it doubles until it converges, or its work reaches a cap.

No clock is read and no free memory is measured, so a seed fixes the lengths as well as the draws.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from gibbous.results.diagnostics.convergence import Assessment
from gibbous.results.draws import Draws
from gibbous.run.run import Run

WARMUP = 1000

_FIRST_DRAWS, _MOST_DRAWS = 1000, 2000  # In a chain. Past the most, it is thinning that doubles.
_FEWEST_DRAWS = 500  # With fewer, chance alone would take some of many R-hats over the limit.
_PLENTY = 16_000_000  # Numbers. Draws that would pass this are kept to the fewest.
_DRAWS_PER_EFFECTIVE = 2.5  # What is kept, if more effective draws are asked for.
_CHAINS = 8  # For which these figures hold.

# The cap, at an effort of 1. The work is in the meter's units, for each 8 chains.
_MOST_WORK, _MOST_SWEEPS = 1e11, 4_000_000
_LEAST_CAP = 8_000  # Sweeps, which even the largest model is allowed.


@dataclass
class Goal:
    """With an `ess`, the run goes on until it converges, and `draws` is where it next looks."""

    draws: int
    ess: int | None = None
    effort: float = 1.0
    has_settled: bool = False  # Whether some look has found the first draws fit to keep.
    is_fixed: bool = False  # Whether it ends at `draws` whatever the verdict.
    missed_mode: tuple[str, float, float] | None = None  # The `Mode` that the latest look found.


def _draws_for(usual: int, draws: Draws, ess: int) -> int:
    if draws.scalars * draws.chains * usual > _PLENTY:
        usual = max(_FEWEST_DRAWS, _PLENTY // (draws.scalars * draws.chains))
    return 2 * math.ceil(max(usual, _DRAWS_PER_EFFECTIVE * ess / draws.chains) / 2)


def first_goal(draws: Draws, ess: int, effort: float) -> Goal:
    return Goal(max(_draws_for(_FIRST_DRAWS, draws, ess), draws.count), ess, effort)


def lengthen(goal: Goal, run: Run, draws: Draws, found: Assessment) -> bool:
    """Set up a run that is twice as long, unless that would pass the cap.

    Chains that were far apart from their first draws on have not settled, so those draws become
    warm-up. Once draws have been kept none are dropped, for a rare region that a chain has visited
    is a part of the answer.
    """
    assert goal.ess
    sampled = draws.count * draws.thin
    goal.has_settled |= not found.is_unsettled
    more = sampled if goal.has_settled else 3 * sampled
    if run.swept + more > most_sweeps(run, goal):
        return False
    if not goal.has_settled:
        run.begin_warm_up(sampled)
        draws.clear()
    if 2 * goal.draws <= _draws_for(_MOST_DRAWS, draws, goal.ess):
        goal.draws *= 2
    else:
        draws.halve()
    return True


def most_sweeps(run: Run, goal: Goal) -> float:
    work = max(run.sweep_work, 1) * math.ceil(run.chains / _CHAINS)
    usual = min(_MOST_WORK / work, _MOST_SWEEPS / math.ceil(run.chains / _CHAINS))
    return goal.effort * max(usual, _LEAST_CAP)
