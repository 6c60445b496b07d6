"""Moving chains that warm-up has left where the posterior has next to no weight.

Such a chain would never arrive, and would spoil every summary. A chain in a mode of some weight is
left there, so that R-hat shows it. These moves are not reversible, so a warm-up must follow them.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.lower.state import Purpose, state_key
from gibbous.model.binding import Role
from gibbous.model.mixtures.components import Components, components_of
from gibbous.model.tables import Floats
from gibbous.run.engine.ensemble import Ensemble
from gibbous.run.starting.prior import HEIGHTS, VIOLATIONS
from gibbous.updates.given import GivenDraw
from gibbous.updates.swaps import swapped_with
from gibbous.updates.unknown import Unknown

LEAST_ODDS = 0.03  # Of one mode against another, for it to matter.
# A weight that is estimated from a short walk must be lower by this much, on the log scale: a
# constant, and more for each unknown, since each adds to the error of the volume.
_MARGIN, _MARGIN_PER_UNKNOWN = 10.0, 0.5
_STOPS, _STRIDE = 25, 4
_NUDGE = 0.01  # In standard deviations.
_MOST_PAIRED, _GROUPS = 40, 8  # With more unknowns, each array is nudged in so many groups.


class Heights(NamedTuple):
    """Logarithms, up to constants, for each chain."""

    density: Floats
    likelihood: Floats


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
    size = sum(len(x.positions) for x in unknowns)
    margin = _MARGIN + _MARGIN_PER_UNKNOWN * size
    if not np.ptp(heights_of(ensemble).likelihood) > margin:
        return np.zeros(ensemble.count, bool)
    heights, spreads = _walk(ensemble, unknowns)
    weight = heights[:, 0].mean(axis=0) + sum(np.log(x).sum(axis=0) for x in spreads.values())
    best = np.nan_to_num(weight, nan=-np.inf).argmax()
    is_lower = heights.max(axis=0) < heights[..., [best]].min(axis=0) - margin
    is_stranded: NDArray[np.bool_] = is_lower.all(axis=0) & (weight < weight[best] - margin)
    if is_stranded.any():  # The best is held to the least that its weight could be.
        least = weight[best] - _narrowing(ensemble, spreads, int(best))
        noise = math.sqrt(size) / 2
        is_stranded &= weight < least + math.log(LEAST_ODDS) - noise
    sources = np.arange(ensemble.count)
    sources[is_stranded] = np.resize(sources[~is_stranded], is_stranded.sum())
    ensemble.copy_chains(sources)
    return is_stranded


def _walk(ensemble: Ensemble, unknowns: Sequence[Unknown]) -> tuple[Floats, dict[Unknown, Floats]]:
    """The heights, by stop, kind and chain, and standard deviations, by element and chain."""

    def point() -> Floats:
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
    spreads = np.sqrt((square - mean**2).clip(least[:, None]))
    ends = np.cumsum([len(x.positions) for x in unknowns])
    return np.array(heights), dict(zip(unknowns, np.split(spreads, ends[:-1]), strict=True))


def _narrowing(ensemble: Ensemble, spreads: Mapping[Unknown, Floats], chain: int) -> float:
    """How far a chain's spreads may overstate its log volume: a thin ridge fills little of its box.

    The curvature of the log density tells. For many unknowns its diagonal must do, which errs high.
    """
    spreads = {x: own for x, own in spreads.items() if not x.subject.space.is_discrete}
    is_few, rng = sum(map(len, spreads.values())) <= _MOST_PAIRED, np.random.default_rng(0)
    point = {x.name: ensemble.read(state_key(x.name)) for x in spreads}
    here, nudges = _heights_now(ensemble).density[chain], []
    for x, own in spreads.items():
        steps = _NUDGE * own[:, chain] * rng.choice([-1, 1], len(own))
        count = len(own) if is_few else min(len(own), _GROUPS)
        nudges += [(x.name, x.positions[k::count], steps[k::count]) for k in range(count)]

    def curvature(*together: tuple[str, NDArray[np.int64], Floats]) -> float:
        fall = 2 * here
        for sign in (1, -1):
            moved = {name: point[name].copy() for name, _, _ in together}
            for name, positions, steps in together:
                moved[name][positions, chain] += sign * steps
            _put(ensemble, moved)
            fall -= _heights_now(ensemble).density[chain]
        _put(ensemble, {name: point[name] for name in moved})
        return float(fall / _NUDGE**2)

    counts, found = np.array([len(x[1]) for x in nudges]), np.array([*map(curvature, nudges)])
    usable = np.flatnonzero(np.isfinite(found))  # Not those that break a bound or a constraint.
    if not is_few:
        return float((counts * np.log((found / counts).clip(1)))[usable].sum() / 2)
    hessian = np.diag(found[usable])
    for (j, a), (k, b) in itertools.combinations(enumerate(usable), 2):
        hessian[k, j] = (curvature(nudges[a], nudges[b]) - found[a] - found[b]) / 2
    return float(np.log(np.linalg.eigvalsh(np.nan_to_num(hessian, posinf=0)).clip(1)).sum() / 2)


def _put(ensemble: Ensemble, arrays: Mapping[str, Floats]) -> None:
    for name, values in arrays.items():
        ensemble.write(state_key(name), values)
    ensemble.call("fill")  # It computes the stored nodes.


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
            _put(ensemble, tried := swapped(kept, *pair))
            found = _heights_now(ensemble).density
            is_better = found > height - math.log(LEAST_ODDS)
            kept = {name: np.where(is_better, tried[name], kept[name]) for name in kept}
            height, is_moved = np.where(is_better, found, height), is_moved | is_better
        if (height == before).all():
            break
    _put(ensemble, kept)
    return is_moved
