"""Draws that fall into two clusters, and how often the chains pass between those."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gibbous.model.tables import Floats

_TWO_CLUSTERS = 0.88  # The variance that one cut explains: 0.64 of a normal, 0.75 of a uniform.
# The least share of the draws in a cluster. A few outliers are none, unless a chain stays there.
_MIN_SHARE, _MIN_SHARE_OF_STAYS = 0.02, 0.002


@np.errstate(all="ignore")
def cut_between_clusters(draws: Floats, min_share: float = _MIN_SHARE) -> float | None:
    """Return the top of the lower group, if one cut of the draws explains nearly all variance."""
    ordered = np.sort(draws, axis=None)
    scaled = (ordered - ordered.mean()) / ordered.std()
    size, below = len(ordered), np.arange(1, len(ordered))
    explained = np.cumsum(scaled)[:-1] ** 2 / (below * (size - below))
    margin = int(min_share * size)
    best = margin + explained[margin : len(explained) - margin].argmax()
    return float(ordered[best]) if explained[best] > _TWO_CLUSTERS else None


def visits(is_within: NDArray[np.bool_]) -> float:
    """Count the visits to a region, from flags by chain and draw. Each takes two crossings."""
    return np.count_nonzero(is_within[:, 1:] != is_within[:, :-1]) / 2


@np.errstate(all="ignore")
def visits_between_clusters(draws: Floats) -> Floats:
    """Count them for each scalar of some draws, which are by scalar, chain and draw.

    It is infinite for a scalar with no two clusters, or with a lag-one autocorrelation under 1/2.
    """
    counts = np.full(len(draws), np.inf)
    if draws.shape[2] > 1:
        is_slow = (np.diff(draws) ** 2).mean(axis=(1, 2)) < draws.var(axis=(1, 2))
        for k in np.flatnonzero(is_slow):
            if (cut := cut_between_clusters(draws[k], _MIN_SHARE_OF_STAYS)) is not None:
                counts[k] = visits(draws[k] > cut)
    return counts
