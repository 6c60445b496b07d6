"""Moving chains that warm-up has left where the posterior has next to no weight.

Such a chain would never arrive, and would spoil every summary. A chain in a mode of some weight is
left there, so that R-hat shows it. These moves are not reversible, so a warm-up must follow them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gibbous.lower.state import state_key
from gibbous.model.mixtures.components import Components, components_of
from gibbous.model.tables import Floats
from gibbous.run.engine.ensemble import Ensemble
from gibbous.run.starting.weights import STOPS, Weights, heights_now, heights_of, put
from gibbous.updates.given import GivenDraw
from gibbous.updates.swaps import swapped_with
from gibbous.updates.unknown import Unknown

_NEGLIGIBLE = math.log(0.001)  # The log odds of a mode that may be left out, against another.
# Weights come from a short walk, so they must differ by this much more on the log scale: a
# constant, and a part that grows with the root of the number of unknowns, as their errors add up.
_MARGIN, _ERROR_PER_UNKNOWN = 3.0, 0.5
# No walk is made unless log likelihoods are so far apart, and more for each unknown.
_GAP, _GAP_PER_UNKNOWN = 10.0, 0.5
_STRIDE = 4  # Sweeps between the stops of the first walk.


def rescue(ensemble: Ensemble, sweeps: int) -> int:
    """Move the chains that a warm-up of so many sweeps has stranded, and return how many."""
    updates = ensemble.plan.updates
    unknowns = list(dict.fromkeys(x for update in updates for x in update.unknowns))
    if not unknowns or any(isinstance(update, GivenDraw) for update in updates):
        return 0  # A user's conditional need not be that of the joint density.
    is_moved = _join_the_others(ensemble, unknowns, sweeps)
    for components in components_of(ensemble.model):
        is_moved |= _renumber(ensemble, components, unknowns)
    return int(is_moved.sum())


@np.errstate(all="ignore")
def _join_the_others(
    ensemble: Ensemble, unknowns: Sequence[Unknown], sweeps: int
) -> NDArray[np.bool_]:
    """A chain is stranded if it fits the data far worse than the best, and has far less weight.

    The most that its weight could be is compared with the least that the best chain's could be.
    """
    size = sum(len(x.positions) for x in unknowns)
    gap = _GAP + _GAP_PER_UNKNOWN * size
    if not np.ptp(heights_of(ensemble).likelihood) > gap:
        return np.zeros(ensemble.count, bool)
    margin = _MARGIN + _ERROR_PER_UNKNOWN * math.sqrt(size)
    # A longer walk measures more of the spreads, so its bounds are tighter.
    for stride in sorted({_STRIDE, max(sweeps // STOPS, _STRIDE)}):
        weights = Weights(ensemble, stride)
        best = int(np.nan_to_num(weights.uncorrelated, nan=-np.inf).argmax())
        fits_worse = weights.likelihoods.max(axis=0) < weights.likelihoods[:, best].min() - gap
        is_stranded: NDArray[np.bool_] = fits_worse.copy()
        if fits_worse.any():
            is_stranded &= weights.most < weights.least(best) + _NEGLIGIBLE - margin
        if (is_stranded == fits_worse).all():
            break
    sources = np.arange(ensemble.count)
    sources[is_stranded] = np.resize(sources[~is_stranded], is_stranded.sum())
    ensemble.copy_chains(sources)
    return is_stranded


def _renumber(
    ensemble: Ensemble, components: Components, unknowns: Sequence[Unknown]
) -> NDArray[np.bool_]:
    """Where only priors tell the components apart, swap two if that is far more probable.

    A swap keeps volumes, so the ratio of densities is about that of the two numberings' weights.
    """
    moved = swapped_with(components, unknowns, also=components.shares)
    is_moved = np.zeros(ensemble.count, bool)
    if components.ordered or not moved:
        return is_moved

    def swapped(arrays: Mapping[str, Floats], first: int, second: int) -> dict[str, Floats]:
        orders = np.tile(np.arange(components.count), (ensemble.count, 1))
        orders[:, first], orders[:, second] = second, first
        found = {name: values.copy() for name, values in arrays.items()}
        for x in moved:
            shaped = arrays[x.name].T.reshape(-1, *x.model.store.shape(x.name))
            values = components.renumbered(x.name, shaped, orders).reshape(len(shaped), -1)
            found[x.name][x.positions] = values.T[x.positions]
        return found

    height = heights_of(ensemble).density
    # These are kept, since a second swap would not undo the first: 1 - (1 - p) may be 0.
    kept = {x.name: ensemble.read(state_key(x.name)) for x in moved}
    for _ in range(components.count):  # As many passes as sorting takes.
        before = height
        for pair in itertools.combinations(range(components.count), 2):
            put(ensemble, tried := swapped(kept, *pair))
            found = heights_now(ensemble).density
            is_better = found > height - _NEGLIGIBLE
            kept = {name: np.where(is_better, tried[name], kept[name]) for name in kept}
            height, is_moved = np.where(is_better, found, height), is_moved | is_better
        if (height == before).all():
            break
    put(ensemble, kept)
    return is_moved
