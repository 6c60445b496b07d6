"""Moving chains that warm-up has left where the posterior has next to no weight.

Such a chain would never arrive, and would spoil every summary. A chain in a mode of some weight is
left there, so that R-hat shows it. These moves are not reversible, so a warm-up must follow them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.lower.state import Purpose, state_key
from gibbous.model.binding import Role
from gibbous.model.mixtures.components import Components, components_of
from gibbous.run.engine.ensemble import Ensemble
from gibbous.run.starting.prior import HEIGHTS, VIOLATIONS
from gibbous.updates.given import GivenDraw
from gibbous.updates.swaps import MOST_COMPONENTS, is_permutable, takes_every_value
from gibbous.updates.unknown import Unknown

LEAST_ODDS = 0.03  # Of one mode against another, for it to matter.
# A weight that is estimated from a short walk must be lower by this much, on the log scale: a
# constant, and more for each unknown, since each adds to the error of the volume.
_MARGIN, _MARGIN_PER_UNKNOWN = 10.0, 0.5
_STOPS, _STRIDE = 25, 4


class Heights(NamedTuple):
    """Logarithms, up to constants, for each chain."""

    density: NDArray[np.float64]
    likelihood: NDArray[np.float64]


def heights_of(ensemble: Ensemble) -> Heights:
    """With a draw of whatever the sweep has summed out."""
    if not ensemble.is_textbook:
        ensemble.call("catch_up", Purpose.START)
    return _heights_now(ensemble)


@np.errstate(over="ignore")
def _heights_now(ensemble: Ensemble) -> Heights:
    ensemble.call("check")
    heights = np.where(ensemble.read(VIOLATIONS) > 0, -np.inf, ensemble.read(HEIGHTS))
    observed = [k for k, (role, _) in enumerate(ensemble.model.pieces) if role is not Role.UNKNOWN]
    return Heights(heights.sum(axis=0), heights[observed].sum(axis=0))


def rescue(ensemble: Ensemble) -> int:
    """Returns how many chains were moved."""
    updates = ensemble.plan.updates
    unknowns = list(dict.fromkeys(x for update in updates for x in update.unknowns))
    if not unknowns or any(isinstance(update, GivenDraw) for update in updates):
        return 0  # A user's conditional need not be that of the joint density.
    is_moved = _join_the_others(ensemble, unknowns)
    for components in components_of(ensemble.model):
        is_moved |= _renumber(ensemble, components, unknowns)
    return int(is_moved.sum())


@np.errstate(all="ignore")
def _join_the_others(ensemble: Ensemble, unknowns: Sequence[Unknown]) -> NDArray[np.bool_]:
    """A stranded chain has far less likelihood, density and weight than the best, all three.

    The density alone would favour the neck of a funnel, and the likelihood a narrow spike.
    """
    margin = _MARGIN + _MARGIN_PER_UNKNOWN * sum(len(x.positions) for x in unknowns)
    if not np.ptp(heights_of(ensemble).likelihood) > margin:
        return np.zeros(ensemble.count, bool)
    heights, log_volume = _walk(ensemble, unknowns)
    weight = heights[:, 0].mean(axis=0) + log_volume
    best = np.nan_to_num(weight, nan=-np.inf).argmax()
    is_lower = heights.max(axis=0) < heights[..., [best]].min(axis=0) - margin
    is_stranded: NDArray[np.bool_] = is_lower.all(axis=0) & (weight < weight[best] - margin)
    sources = np.arange(ensemble.count)
    sources[is_stranded] = np.resize(sources[~is_stranded], is_stranded.sum())
    ensemble.copy_chains(sources)
    return is_stranded


def _walk(
    ensemble: Ensemble, unknowns: Sequence[Unknown]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The heights, by stop, kind and chain, and the log of the volume that each chain spans."""

    def point() -> NDArray[np.float64]:
        return np.vstack([ensemble.read(state_key(x.name), x.positions) for x in unknowns])

    first, heights = point(), []
    mean, square = np.zeros_like(first), np.zeros_like(first)
    for _ in range(_STOPS):
        ensemble.sample(None, 1, _STRIDE, None)
        heights.append(heights_of(ensemble))
        mean += (gap := point() - first) / _STOPS
        square += gap**2 / _STOPS
    is_whole = np.concatenate([[x.subject.space.is_discrete] * len(x.positions) for x in unknowns])
    least = np.where(is_whole, 1 / (2 * math.pi * math.e), 1e-30)  # One whole value has volume 1.
    return np.array(heights), np.log((square - mean**2).clip(least[:, None])).sum(axis=0) / 2


def _renumber(
    ensemble: Ensemble, components: Components, unknowns: Sequence[Unknown]
) -> NDArray[np.bool_]:
    """Where only priors tell the components apart, swap two if that is far more probable.

    A swap keeps volumes, so the ratio of densities is about that of the two numberings' weights.
    """
    labels = [x for x in unknowns if x.name in components.labels]
    others = [x for x in unknowns if x not in labels and is_permutable(x, components)]
    others += [x for x in unknowns if x.name in components.shares]
    is_moved = np.zeros(ensemble.count, bool)
    is_closed = all(takes_every_value(x, components) for x in labels)
    if components.ordered or not others or not is_closed or components.count > MOST_COMPONENTS:
        return is_moved

    def swap(first: int, second: int, chains: NDArray[np.bool_]) -> None:
        orders = np.tile(np.arange(components.count), (ensemble.count, 1))
        orders[chains, first], orders[chains, second] = second, first
        for x in (*others, *labels):
            values = ensemble.read(state_key(x.name))
            shaped = values.T.reshape(-1, *x.model.store.shape(x.name))
            swapped = components.renumbered(x.name, shaped, orders).reshape(len(shaped), -1)
            values[x.positions] = swapped.T[x.positions]
            ensemble.write(state_key(x.name), values)
        ensemble.call("fill")  # It computes the stored nodes.

    height = heights_of(ensemble).density
    for _ in range(components.count):  # As many passes as sorting takes.
        before = height
        for pair in itertools.combinations(range(components.count), 2):
            swap(*pair, np.ones_like(is_moved))
            found = _heights_now(ensemble).density
            is_better = found > height - math.log(LEAST_ODDS)
            swap(*pair, ~is_better)
            height, is_moved = np.where(is_better, found, height), is_moved | is_better
        if (height == before).all():
            break
    return is_moved
