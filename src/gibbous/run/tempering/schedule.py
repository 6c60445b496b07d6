"""The inverse temperatures of a leg, from the rates at which its exchanges were rejected.

The rates add up to the *communication barrier* Λ. Round trips are most frequent when every gap has
the same share of it, and cheapest with about 2Λ gaps (Syed and others, 2022).
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from gibbous.model.tables import Floats

_MAX_RATE = 0.999  # A gap that rejects more says only that it is too wide.
_LOGITS = -200.0, 25.0  # Beyond these, β or 1 - β has too few digits.


def first_schedule(hottest: float, coldest: float, count: int) -> Floats:
    """Return so many values of β that are evenly spaced between two logits, and then 0."""
    return np.append(special.expit(np.linspace(coldest, hottest, count)), 0.0)


def barriers(rejection_rates: Floats) -> Floats:
    """Return each gap's part of the barrier.

    That is its rate if the rate is small. A wide gap rejects erf(√π Λ / 2) of its exchanges, if the
    log ratio is normal.
    """
    return np.asarray(
        special.erfinv(rejection_rates.clip(1e-4, _MAX_RATE)) * 2 / math.sqrt(math.pi)
    )


def equalised(betas: Floats, parts: Floats, gaps: int) -> Floats:
    """Return a schedule of so many gaps with equal parts of the barrier. Both go from cold to hot.

    The barrier is interpolated on the logit of β. In the gap at either end it is linear in β,
    unless that gap is wide, when the new values crowd towards the end.
    """
    ends = np.cumsum(parts)
    wanted = ends[-1] * np.arange(1, gaps) / gaps
    logits = np.interp(wanted, ends[:-1], special.logit(betas[:-1]))
    is_coldest, is_hottest = wanted < ends[0], wanted > ends[-2]
    near_one = (1 - betas[0]) * (wanted[is_coldest] / parts[0]) ** max(2 * parts[0], 1)
    near_zero = betas[-2] * ((ends[-1] - wanted[is_hottest]) / parts[-1]) ** max(2 * parts[-1], 1)
    logits[is_coldest], logits[is_hottest] = -special.logit(near_one), special.logit(near_zero)
    return np.append(special.expit(logits.clip(*_LOGITS)), 0.0)
