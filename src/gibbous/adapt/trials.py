"""How well sweeps mix, judged from trials that are far too short for an effective sample size."""

from __future__ import annotations

import numpy as np

from gibbous.model.tables import Floats

_BRISK = 0.25  # Effective draws in a sweep, at which a chain has covered its own range in a trial.


def efficiencies(*trials: Floats) -> list[float]:
    """Effective draws in each sweep, for the slowest element. Each is by element, chain and sweep.

    The trials are ranked together, so a sweep that only jitters is held to the range of the other.
    """
    joined = np.concatenate(trials, axis=-1)
    if not len(joined := joined[np.ptp(joined, axis=(1, 2)) > 0]):
        return [0.0] * len(trials)
    found = _of_ranks(_ranks(joined.reshape(len(joined), -1)).reshape(joined.shape), len(trials))
    if (slow := np.flatnonzero(found.max(axis=0) < _BRISK)).size:
        # Chains that mix well in separate places, as when their labels are in different orders,
        # would make all sweeps seem equally slow.
        within = _of_ranks(_ranks(joined[slow]), len(trials))
        are_apart = within.max(axis=0) > np.maximum(_BRISK, 2 * found[:, slow].max(axis=0))
        found[:, slow[are_apart]] = within[:, are_apart]
    return [float(x) for x in found.min(axis=1)]


def _ranks(values: Floats) -> Floats:
    ranks = np.empty(values.shape)
    np.put_along_axis(ranks, values.argsort(kind="stable"), np.arange(values.shape[-1]), axis=-1)
    return ranks


def _of_ranks(ranks: Floats, trials: int) -> Floats:
    """By trial and element: that of an autoregression whose jumps are as long."""
    jumps = [(np.diff(x) ** 2).mean(axis=(1, 2)) for x in np.split(ranks, trials, axis=-1)]
    moved = np.minimum(jumps / (2 * ranks.var(axis=(1, 2))), 1)
    return np.asarray(moved / (2 - moved))
