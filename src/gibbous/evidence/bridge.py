"""Bridge sampling: the integral Z of a density q, from its draws and those of a proposal g.

With l = q / g, and s and 1 - s the shares of the effective draws that come from q and from g,

    Z = E_g[l / (s l + (1 - s) Z)] / E_q[1 / (s l + (1 - s) Z)].

This is the optimal bridge of Meng and Wong, "Simulating ratios of normalizing constants via a
simple identity" (1996). Both averages are of bounded terms, so the tails of g do not matter. The
squared error of log Z is the sum of their squared relative errors, with that of the chains' draws
allowing for autocorrelation: Frühwirth-Schnatter, "Estimating marginal likelihoods for mixture and
Markov switching models using bridge sampling techniques" (2004).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.evidence.proposal import Proposal, log_sum
from gibbous.model.tables import Floats
from gibbous.results.diagnostics.estimators import describe

_MIN_OVERLAP = 30  # Effective terms in each average. With fewer, its error is itself unknown.
_MAX_LOST_SHARE = 0.002  # Of the chains' draws, at which q cannot be computed.
# Importance sampling is unbiased, so it is this far over the truth at most once in 1,000 times.
_MAX_EXCESS = math.log(1000)
_BATCH_NUMBERS = 2_000_000  # Of the proposal's draws, held at one time.


class Untrusted(Exception):
    """A method has no figure that can be trusted. The argument is a clause that says why."""


class OutOfReach(Untrusted):
    """No single proposal is close enough to the posterior, but a ladder of densities may be."""


class LostIntegral(OutOfReach):
    """What was integrated out is to blame, so it may help to leave that to the bridge."""


class Estimate(NamedTuple):
    """A log integral, and its standard error, which is infinite if the draws cannot show it."""

    value: float
    error: float


def bridge_sampling(
    log_density: Callable[[Floats], Floats],
    points: Floats,
    is_discrete: NDArray[np.bool_],
    max_components: int,
    generator: np.random.Generator,
) -> Estimate:
    """Estimate a log integral from some chains' points, by draw, chain and coordinate.

    The first half of each chain fits the proposal. Using those again would bias the estimate.
    """
    length, chains, size = points.shape
    early, late = (x.reshape(-1, size) for x in np.split(points, [length // 2]))
    proposal = Proposal(early, is_discrete, max_components, generator)
    at_draws = log_density(late)
    if (is_lost := ~np.isfinite(at_draws)).mean() > _MAX_LOST_SHARE:
        raise LostIntegral(f"the density cannot be computed at {is_lost.mean():.1%} of the draws")
    at_draws = np.where(is_lost, -np.inf, at_draws)
    with np.errstate(invalid="ignore"):
        of_chains = np.nan_to_num(
            at_draws - proposal.log_density(proposal.spread(late)), nan=np.inf
        )

    batches = []
    for _ in range(count := math.ceil(2 * late.size / _BATCH_NUMBERS)):
        proposed, log_proposal = proposal.draw(2 * len(late) // count)
        batches.append(log_density(proposed) - log_proposal)
    of_proposal = np.concatenate(batches)
    of_proposal[~np.isfinite(of_proposal)] = -np.inf
    return bridge(of_chains.reshape(-1, chains).T, of_proposal)


def bridge(of_chains: Floats, of_proposal: Floats) -> Estimate:
    """Estimate log Z, given log l at the draws of q, by chain, and at those of g."""
    effective = describe(of_chains.clip(-1e300, 1e300)[None], ())[0, -3]
    log_odds = math.log(np.fmin(effective, of_chains.size) / len(of_proposal))
    if not (solution := solved(of_chains, of_proposal, log_odds)):
        return Estimate(math.nan, math.inf)
    if log_sum(of_proposal) - math.log(len(of_proposal)) > solution.value + _MAX_EXCESS:
        raise Untrusted("the proposal has found much weight in a place that the chains never reach")
    of_above = solution.above.std(ddof=1) / math.sqrt(len(of_proposal))
    return Estimate(solution.value, math.hypot(of_above, error_of_mean(solution.below)))


class Solution(NamedTuple):
    """The root log Z, and the terms of the two averages there, each divided by its mean."""

    value: float
    above: Floats
    below: Floats


def solved(of_target: Floats, of_proposal: Floats, log_odds: float) -> Solution | None:
    """Solve the bridge's equation with some log odds of s, unless the draws hardly overlap."""
    from scipy.optimize import brentq
    from scipy.special import expit

    def terms(log_z: float) -> tuple[Floats, Floats]:
        return expit(of_proposal - log_z + log_odds), expit(log_z - of_target - log_odds)

    def imbalance(log_z: float) -> float:
        above, below = terms(log_z)
        return float(above.mean() - math.exp(log_odds) * below.mean())

    ends = np.array([np.median(of_target), of_proposal.max()])
    lower, upper = ends.min() - 50, ends.max() + 50
    if not (abs(ends).max() < 1e15 and imbalance(lower) > 0 > imbalance(upper)):
        return None
    above, below = terms(value := brentq(imbalance, lower, upper, xtol=1e-10, maxiter=1000))
    if min(x.sum() ** 2 / max(np.square(x).sum(), 1e-300) for x in (above, below)) < _MIN_OVERLAP:
        return None
    return Solution(value, above / above.mean(), below / below.mean())


def error_of_mean(series: Floats) -> float:
    """Return the standard error of the mean of some chains' draws, allowing for autocorrelation.

    Chains that differ for good show in the spread of their means, even if no lag does.
    """
    between = series.mean(axis=1).std(ddof=1) / math.sqrt(len(series))
    return float(np.fmax(describe(series[None], ())[0, -4], between))
