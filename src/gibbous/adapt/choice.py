"""Choosing between a plan's blocks and the textbook sweep, from short trials of each.

Structure alone cannot tell whether a block will pay. So the two sweeps are compared by the
effective draws of the slowest unknown, for the work that each is counted to take. No clock is read.

A trial is far too short for the usual effective sample size. Its estimate comes from the mean
squared jump of the ranks, which gives the lag-one autocorrelation ρ: Pasarica and Gelman,
"Adaptively scaling the Metropolis algorithm using expected squared jumped distance" (2010). An
autoregression with that ρ has (1 - ρ) / (1 + ρ) effective draws in each sweep.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from gibbous.heuristics import Heuristics
from gibbous.model.tables import Floats

_WELL_MIXED = 0.25  # Effective draws in a sweep, at which a chain covers its range in a trial.


class Rates(NamedTuple):
    """The effective draws that each kind of sweep makes for a unit of work."""

    blocks: float
    textbook: float

    def textbook_wins(self, heuristics: Heuristics) -> bool:
        """Say whether the textbook sweep is the one to keep, after the last trial."""
        return self.textbook > heuristics.textbook_handicap * self.blocks

    def are_blocks_hopeless(self, window: int, work: float, heuristics: Heuristics) -> bool:
        """Say whether more tuning could not save blocks that take so much work in a sweep."""
        far_behind = dict(heuristics.early_trials)[window] * self.blocks
        return self.textbook > min(far_behind, heuristics.max_tuned_efficiency / work)

    def interleaving_period(self, work: float, cost: float, heuristics: Heuristics) -> int:
        """Return how many sweeps of the blocks to run for each textbook sweep.

        Those take the `work` and the `cost`. Each kind gets a share of all the work that is in
        proportion to its rate, within limits.
        """
        share = self.textbook / (self.textbook + self.blocks + 1e-300)
        share = min(max(share, heuristics.min_interleaved_share), 0.5)
        return math.ceil(cost / work * (1 - share) / share)


def efficiencies(*trials: Floats) -> list[float]:
    """Return the effective draws in a sweep of each trial, for its slowest element.

    A trial is by element, chain and sweep. The trials are ranked together, so a sweep that only
    jitters is held to the range of the other.
    """
    joined = np.concatenate(trials, axis=-1)
    if not len(joined := joined[np.ptp(joined, axis=(1, 2)) > 0]):
        return [0.0] * len(trials)
    overall = _of_ranks(_ranks(joined.reshape(len(joined), -1)).reshape(joined.shape), len(trials))
    if (slow := np.flatnonzero(overall.max(axis=0) < _WELL_MIXED)).size:
        # Chains that mix well in separate places, as when their labels are in different orders,
        # would make all sweeps seem equally slow.
        within = _of_ranks(_ranks(joined[slow]), len(trials))
        are_apart = within.max(axis=0) > np.maximum(_WELL_MIXED, 2 * overall[:, slow].max(axis=0))
        overall[:, slow[are_apart]] = within[:, are_apart]
    return [float(x) for x in overall.min(axis=1)]


def _ranks(values: Floats) -> Floats:
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, values.argsort(kind="stable"), np.arange(values.shape[-1]), axis=-1)
    return ranks


def _of_ranks(ranks: Floats, trials: int) -> Floats:
    """Return (1 - ρ) / (1 + ρ), by trial and element."""
    jumps = [(np.diff(x) ** 2).mean(axis=(1, 2)) for x in np.split(ranks, trials, axis=-1)]
    mobility = np.minimum(jumps / (2 * ranks.var(axis=(1, 2))), 1)  # 1 - ρ
    return np.asarray(mobility / (2 - mobility))
