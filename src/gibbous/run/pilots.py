"""Looking for a mode that every chain has missed, which no R-hat can show.

Chains start near typical values, since wild starts strand them. So in a small model, scouts are
sent from far wider starts, and whatever place one settles in is weighed against the chains' own.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.adapt.schedule import Stage
from gibbous.errors import GibbousError
from gibbous.model.tables import Floats as Array
from gibbous.run.engine.driver import Driver
from gibbous.run.engine.ensemble import Ensemble
from gibbous.run.engine.programs import Programs
from gibbous.run.starting.starter import Starter
from gibbous.run.warmup import WarmUp
from gibbous.updates.given import GivenDraw
from gibbous.updates.unknown import positions_by_array

_MIN_ODDS = 0.03  # Of one mode against another, for it to matter.
_MAX_SCALARS = 24  # With more, a short walk cannot measure the volume of a mode.
_MAX_LABELS = 200  # Whole numbers beside those. Each adds to the error of that volume.
_RADII = (10.0, 100.0, 3.0, 30.0, 1000.0)  # Of the starts of each party, as far as work allows.
_PARTY, _WARMUP, _SETTLING, _STOPS, _STRIDE = 8, 90, 50, 60, 2
_SHARE_OF_WORK, _FREE_WORK = 0.5, 5e8
_MIN_AWAY = 0.5  # Of a scout's stops, which are a standard deviation past a chain's range.


class Mode(NamedTuple):
    """Where it is, in the unknown that sets it furthest apart."""

    element: str
    value: float
    share: float  # Of the weight of the two, roughly.


class _Walk(NamedTuple):
    points: Array  # By scalar, chain and stop.
    heights: Array  # The log density, by chain and stop.
    labels: Array  # As the points.


class Scalars(NamedTuple):
    """The unknown positions of each array. Only those that are not `labels` tell modes apart."""

    points: dict[str, NDArray[np.int64]]
    labels: dict[str, NDArray[np.int64]]


def missed_mode(
    ensemble: Ensemble, programs: Programs, seed: int, thin: int, work: float
) -> Mode | None:
    """For chains that have converged, in so much work. They are left as they are."""
    if not (scalars := _scalars(programs)):
        return None
    sweeps = _WARMUP + _SETTLING + _STOPS * _STRIDE
    parties = max(_SHARE_OF_WORK * work, _FREE_WORK) / (sweeps * max(programs.textbook_work, 1))
    if parties < 1:
        return None
    copy = _ensemble(programs, count := min(ensemble.count, _PARTY), seed)
    copy.restore(ensemble.snapshot(), slice(count))
    home = _walk(copy, scalars, _STOPS * _PARTY // count, _STRIDE * thin)
    names = [(name, int(k)) for name, positions in scalars.points.items() for k in positions]
    for party in _parties(programs, scalars, seed, _RADII[: int(parties)]):
        for k, value, odds in _elsewhere(party, home):
            element = programs.model.store.element_at(*names[k])
            return Mode(element, value, odds / (1 + odds))
    return None


def _scalars(programs: Programs) -> Scalars | None:
    """None unless they are few, some are continuous, and they have a joint density."""
    updates = programs.plan.updates
    unknowns = dict.fromkeys(x for update in updates for x in update.unknowns)
    is_given = any(isinstance(update, GivenDraw) for update in updates)
    if is_given or any(len(x.positions) > _MAX_LABELS for x in unknowns):
        return None
    arrays = {name: np.unique(x) for name, x in positions_by_array([*unknowns]).items()}
    whole = {x.name for x in unknowns if x.target.space.is_discrete}
    real, labels = (
        {k: x for k, x in arrays.items() if (k in whole) == own} for own in (False, True)
    )
    real_count, label_count = (sum(map(len, x.values())) for x in (real, labels))
    if not 0 < real_count <= _MAX_SCALARS or label_count > _MAX_LABELS:
        return None
    return (
        Scalars(arrays, {}) if real_count + label_count <= _MAX_SCALARS else Scalars(real, labels)
    )


def _ensemble(programs: Programs, count: int, seed: int) -> Ensemble:
    return Ensemble(programs, count, seed, Driver(threads=1, progress=False))


def _parties(
    programs: Programs, scalars: Scalars, seed: int, radii: tuple[float, ...]
) -> Iterator[_Walk]:
    for number, radius in enumerate(radii, 1):
        with contextlib.suppress(GibbousError):  # Far out, a model may overflow.
            party = _ensemble(programs, _PARTY, seed + number)
            for group in party.groups:
                starter = Starter(group, [{}] * _PARTY, programs.model, programs.main)
                starter.scatter(radius, programs.repairs)
            WarmUp(party, Stage.first(_WARMUP)).run()
            party.sample(None, _SETTLING, 1, None)
            yield _walk(party, scalars, _STOPS, _STRIDE)


def _walk(ensemble: Ensemble, scalars: Scalars, stops: int, stride: int) -> _Walk:
    def read(arrays: Mapping[str, NDArray[np.int64]]) -> Array:
        found = [ensemble.read(x, own) for x, own in arrays.items()]
        return np.vstack([np.empty((0, ensemble.count)), *found])

    walked = []
    for _ in range(stops):
        ensemble.sample(None, 1, stride, None)
        ensemble.redraw()
        heights = ensemble.log_densities().joint
        walked.append((read(scalars.points), heights, read(scalars.labels)))
    return _Walk(*(np.stack(x, axis=-1) for x in zip(*walked, strict=True)))


@np.errstate(all="ignore")
def _elsewhere(party: _Walk, home: _Walk) -> list[tuple[int, float, float]]:
    """For each scout that keeps away, in a place of some weight: a scalar, its value, the odds."""
    # Those of the typical chain: one that has just strayed to another mode must not hide it.
    lower, upper, spread = (np.median(f(home.points, 2), 1) for f in (np.min, np.max, np.std))

    def gaps_of(points: Array) -> Array:
        return np.asarray(np.maximum(points.T - upper, lower - points.T) / spread)

    found, own = [], home.points.reshape(len(home.points), -1)
    is_home = ~(gaps_of(own) > 1).any(axis=1)
    own, own_heights = own[:, is_home], home.heights.ravel()[is_home]
    own_entropy = _entropy(home.labels.reshape(len(home.labels), home.heights.size)[:, is_home])
    for scout, heights in enumerate(party.heights):
        gaps = gaps_of(points := party.points[:, scout])
        is_away = (gaps > 1).any(axis=1) & np.isfinite(points).all(axis=0)
        if is_away.mean() > _MIN_AWAY:
            both = np.hstack([own, points := points[:, is_away]])
            is_whole = (both % 1 == 0).all(axis=1)
            is_positive = (both > 0).all(axis=1) & ~is_whole
            gain = _log_mass(points, heights[is_away], is_whole, is_positive)
            gain -= _log_mass(own, own_heights, is_whole, is_positive)
            gain += _entropy(party.labels[:, scout, is_away]) - own_entropy
            if gain > math.log(_MIN_ODDS):
                k = int(np.nanargmax(np.median(gaps[is_away], axis=0)))
                found.append((k, float(np.median(points[k])), math.exp(min(gain, 30))))
    return found


def _entropy(labels: Array) -> float:
    """As if they were independent, with Miller and Madow's correction for a small sample."""
    total, size = 0.0, labels.shape[1]
    for draws in labels:
        shares = np.unique(draws, return_counts=True)[1] / size
        total += (len(shares) - 1) / (2 * size) - shares @ np.log(shares)
    return total


def _log_mass(
    points: Array, heights: Array, is_whole: NDArray[np.bool_], is_positive: NDArray[np.bool_]
) -> float:
    """Up to a constant: the mean log density plus the entropy, which is taken for a normal's."""
    free = np.where(is_positive[:, None], np.log(points), points)
    covariance = np.atleast_2d(np.cov(free)) + np.diag(is_whole / (2 * math.pi * math.e))
    # The floor is for what a constraint fixes, such as the last share of a simplex.
    covariance += np.diag(1e-9 * np.diag(covariance) + 1e-300)
    log_jacobian = free[is_positive].sum(axis=0)
    return float((heights + log_jacobian).mean() + np.linalg.slogdet(covariance)[1] / 2)
