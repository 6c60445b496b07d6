"""The exact test: a sweep that starts from a draw of the posterior must end on one.

So it enters any set of states as often as it leaves it, whether or not it is reversible or mixes
well, and the sign test on independent pairs is exact (McNemar, 1947).
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gibbous.model.tables import Floats
from gibbous.run.run import Run
from gibbous.verify.checks import Check, sign_test
from gibbous.verify.joint import Joint

NAME = "invariance"
SWEEPS = 5  # From each start. A bias builds up over a few, and only the first sees a new state.
MIN_STARTS = 1000
_PILOT = 200  # Further draws, which only say where the sets are.
_WATCHED = 60
_FIRST_BLOCK, _MAX_BLOCK = 1 << 14, 1 << 21  # Of prior draws, and of numbers.
# Draws pile up on a value such as a share of 1, and each update rounds it in its own way.
_ROUNDING = 1e-12
_SETS = {  # Strictly between quantiles. With ties, the two halves are not complements.
    "lower half": (0.0, 0.5),
    "upper half": (0.5, 1.0),
    "lowest tenth": (0.0, 0.1),
    "highest tenth": (0.9, 1.0),
    "middle": (0.15, 0.85),
}


def exact_draws(joint: Joint, wanted: int, max_tries: float, rng: np.random.Generator) -> Floats:
    """Draw up to so many states from the posterior, by rejection from the prior.

    The bound is the highest likelihood of all the tries. So the part of the posterior above it is
    of the order of one draw, whatever their number (Caffo, Booth and Davison, 2002).
    """
    kept, scores = np.empty((joint.size, 0)), np.empty(0)
    tries, bound = 0, -np.inf
    while joint.has_prior and tries < max_tries and len(scores) < wanted + _PILOT:
        count = max(min(max(tries, _FIRST_BLOCK), _MAX_BLOCK // joint.size), 1)
        states, weights = joint.weighted_prior(count, rng)
        tries, bound = tries + count, max(bound, weights.max())
        new = weights + rng.standard_exponential(count)
        kept = np.hstack([kept[:, scores > bound], states[:, new > bound]])
        scores = np.concatenate([scores[scores > bound], new[new > bound]])
        if (len(scores) + 4) * max_tries < MIN_STARTS * tries:  # Not at this rate.
            break
    return kept[:, : wanted + _PILOT]


def invariance(joint: Joint, run: Run, exact: Floats) -> Check:
    """Test a run that is tuned, from exact draws that are independent of it."""
    pilot, starts = exact[:, :_PILOT], exact[:, _PILOT:]
    starts = starts[:, : starts.shape[1] // run.chains * run.chains]
    watched = joint.watched(_WATCHED)
    labels = [*watched, "the log density", *(f"the log density of {x}" for x in joint.factors)]

    def statistics(states: Floats) -> Floats:
        by_factor = joint.log_densities(states)
        return np.vstack([states[[*watched.values()]], by_factor.sum(axis=0), by_factor])

    before, after = statistics(starts), statistics(swept(joint, run, starts))
    how = f"{starts.shape[1]:,} exact draws of the posterior, each swept {SWEEPS} times"
    return crossings(NAME, how, labels, before, after, statistics(pilot).T[..., None])


def swept(joint: Joint, run: Run, starts: Floats) -> Floats:
    """Return where each start ends, as a fit would record it. The chains take starts in turn."""
    draws, arrays = run.draws(joint.names, SWEEPS), joint.arrays(starts)
    draws.reserve(starts.shape[1] // run.chains)
    for first in range(0, starts.shape[1], run.chains):
        run.place({name: x[first : first + run.chains] for name, x in arrays.items()})
        run.extend(draws, 1)
    return joint.states({name: x.swapaxes(0, 1) for name, x in draws.arrays().items()})


def crossings(
    name: str, how: str, labels: Sequence[str], before: Floats, after: Floats, pilot: Floats
) -> Check:
    """Test that statistics enter each of some sets as often as they leave it.

    `before` and `after` are by label and pair. The sets lie between quantiles of the `pilot`, which
    has a further first axis, for its draws.
    """
    p_values, wordings = [], []
    for words, shares in _SETS.items():
        low, high = np.quantile(pilot, shares, axis=0, method="inverted_cdf")
        low = low + _ROUNDING * abs(low) if shares[0] else -np.inf
        high = high - _ROUNDING * abs(high) if shares[1] < 1 else np.inf
        was, is_now = ((low < x) & (x < high) for x in (before, after))
        entered, left = (is_now & ~was).sum(axis=1), (was & ~is_now).sum(axis=1)
        p_values.append(sign_test(entered, left))
        for label, a, b in zip(labels, entered, left, strict=True):
            wordings.append(f"{label} entered its {words} {a:,} times, and left it {b:,} times")
    return Check.of(name, how, p_values, wordings)
