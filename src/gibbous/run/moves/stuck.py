"""Restarting chains that warm-up has left in a mode of next to no weight.

Such a chain would never arrive, and would spoil every summary, so it becomes a copy of another. A
chain in a mode of some weight is left there, so that R-hat shows it.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from gibbous.model.modes.parts import IndependentParts, connected_arrays
from gibbous.run.ensemble import ChainMove, Ensemble
from gibbous.run.moves.weights import NEGLIGIBLE, STOPS, Weights, walk

# Weights come from a short walk, so they must differ by this much more on the log scale: a
# constant, and a part that grows with the root of the number of unknowns, as their errors add up.
_MARGIN, _ERROR_PER_UNKNOWN = 3.0, 0.5
# No walk is made unless log likelihoods are so far apart, and more for each unknown.
_GAP, _GAP_PER_UNKNOWN = 10.0, 0.5
_STRIDE = 4  # Sweeps between the stops of the first walk.


class RestartStuck(ChainMove):
    """A chain is stuck if it fits the data far worse than the best, and has far less weight.

    An upper bound on its weight is compared with a lower bound on that of the best chain.
    """

    @np.errstate(all="ignore")
    def after_warm_up(self, chains: Ensemble, sweeps: int) -> NDArray[np.bool_]:
        size = sum(len(x.positions) for x in self.unknowns)
        gap = _GAP + _GAP_PER_UNKNOWN * size
        if not np.ptp(chains.log_densities().likelihood) > gap:
            return np.zeros(chains.count, bool)
        margin = _MARGIN + _ERROR_PER_UNKNOWN * math.sqrt(size)
        parts = IndependentParts(chains.model, set().union(*connected_arrays(chains.model)))
        # A longer walk measures more of the spreads, so its bounds are tighter.
        for stride in sorted({_STRIDE, max(sweeps // STOPS, _STRIDE)}):
            weights = Weights(chains, parts)
            for densities in walk(chains, parts, stride):
                weights.observe(densities)
            lower, likelihoods = weights.lower_bound().sum(axis=0), np.sum(weights.likelihoods, 1)
            best = int(np.nan_to_num(lower, nan=-np.inf).argmax())
            fits_worse = likelihoods.max(axis=0) < likelihoods[:, best].min() - gap
            is_stuck: NDArray[np.bool_] = fits_worse.copy()
            if fits_worse.any():
                least = lower[best] - weights.narrowing(best)
                is_stuck &= weights.upper_bound().sum(axis=0) < least + NEGLIGIBLE - margin
            if (is_stuck == fits_worse).all():
                break
        sources = np.arange(chains.count)
        sources[is_stuck] = np.resize(sources[~is_stuck], is_stuck.sum())
        chains.copy_chains(sources)
        return is_stuck
