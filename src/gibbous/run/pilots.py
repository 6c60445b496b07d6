"""Looking for a mode that every chain has missed, which no R-hat can show.

Chains start near typical values, since wild starts leave them stuck. So in a small model, batches
of overdispersed pilot chains start from far wider. Any region in which one stays is weighed against
that of the run's chains, by log mass = E[log density] + entropy.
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
from gibbous.run.ensemble import Ensemble
from gibbous.run.programs import Programs
from gibbous.run.starting.starter import Starter
from gibbous.run.warmup import WarmUp
from gibbous.updates.given import GivenDraw
from gibbous.updates.unknown import positions_by_array

_MIN_ODDS = 0.03  # Of one mode against another, for it to matter.
_MAX_SCALARS = 24  # With more, a short walk cannot measure the volume of a mode.
_MAX_LABELS = 200  # Whole numbers beside those. Each adds to the error of that volume.
_RADII = (10.0, 100.0, 3.0, 30.0, 1000.0)  # Of the starts of each batch, as far as work allows.
# A batch's chains, their sweeps of warm-up and of burn-in, their draws, and the sweeps in each.
_BATCH, _WARMUP, _BURN_IN, _DRAWS, _THINNING = 8, 90, 50, 60, 2
_SHARE_OF_WORK, _FREE_WORK = 0.5, 5e8
_ROUNDING = 1e-13  # Relative to a value.
_MIN_AWAY = 0.5  # The share of a pilot's draws that must be an sd beyond a chain's range.


class Mode(NamedTuple):
    """A mode that the chains missed, located by the unknown that sets it furthest apart."""

    element: str
    value: float
    share: float  # Of the weight of the two, roughly.


class _Sample(NamedTuple):
    points: Array  # By scalar, chain and draw.
    log_densities: Array  # By chain and draw.
    labels: Array  # As the points.


class Scalars(NamedTuple):
    """The unknown positions of each array. Only those that are not `labels` tell modes apart."""

    points: dict[str, NDArray[np.int64]]
    labels: dict[str, NDArray[np.int64]]


def missed_mode(
    ensemble: Ensemble, programs: Programs, seed: int, thin: int, work: float
) -> Mode | None:
    """Look for a mode that some converged chains have missed, leaving them as they are.

    The search is limited to a share of the `work` that those chains have done.
    """
    if not (scalars := _scalars(programs)):
        return None
    sweeps = _WARMUP + _BURN_IN + _DRAWS * _THINNING
    batches = max(_SHARE_OF_WORK * work, _FREE_WORK) / (sweeps * max(programs.textbook_work, 1))
    if batches < 1:
        return None
    copy = _ensemble(programs, count := min(ensemble.count, _BATCH), seed)
    copy.restore(ensemble.snapshot(), slice(count))
    main = _sample(copy, scalars, _DRAWS * _BATCH // count, _THINNING * thin)
    names = [(name, int(k)) for name, positions in scalars.points.items() for k in positions]
    for batch in _batches(programs, scalars, seed, _RADII[: int(batches)]):
        for k, value, odds in _other_modes(batch, main):
            element = programs.model.store.element_at(*names[k])
            return Mode(element, value, odds / (1 + odds))
    return None


def _scalars(programs: Programs) -> Scalars | None:
    """List the unknowns, if they are few, some are continuous, and they have a joint density."""
    updates = programs.plan.updates
    unknowns = dict.fromkeys(x for update in updates for x in update.unknowns)
    is_given = any(isinstance(update, GivenDraw) for update in updates)
    if is_given or any(len(x.positions) > _MAX_LABELS for x in unknowns):
        return None
    arrays = {name: np.unique(x) for name, x in positions_by_array([*unknowns]).items()}
    whole = {x.name for x in unknowns if x.target.space.is_discrete}
    real, labels = (
        {k: x for k, x in arrays.items() if (k in whole) == is_whole} for is_whole in (False, True)
    )
    real_count, label_count = (sum(map(len, x.values())) for x in (real, labels))
    if not 0 < real_count <= _MAX_SCALARS or label_count > _MAX_LABELS:
        return None
    return (
        Scalars(arrays, {}) if real_count + label_count <= _MAX_SCALARS else Scalars(real, labels)
    )


def _ensemble(programs: Programs, count: int, seed: int) -> Ensemble:
    return Ensemble(programs, count, seed, Driver(threads=1, progress=False))


def _batches(
    programs: Programs, scalars: Scalars, seed: int, radii: tuple[float, ...]
) -> Iterator[_Sample]:
    for number, radius in enumerate(radii, 1):
        with contextlib.suppress(GibbousError):  # Far out, a model may overflow.
            batch = _ensemble(programs, _BATCH, seed + number)
            for group in batch.groups:
                starter = Starter(group, [{}] * _BATCH, programs.model, programs.main)
                starter.scatter(radius, programs.repairs)
            WarmUp(batch, Stage.first(_WARMUP)).run()
            batch.sample(None, _BURN_IN, 1, None)
            yield _sample(batch, scalars, _DRAWS, _THINNING)


def _sample(ensemble: Ensemble, scalars: Scalars, draws: int, stride: int) -> _Sample:
    def read(arrays: Mapping[str, NDArray[np.int64]]) -> Array:
        values = [ensemble.read(x, positions) for x, positions in arrays.items()]
        return np.vstack([np.empty((0, ensemble.count)), *values])

    rows = []
    for _ in range(draws):
        ensemble.sample(None, 1, stride, None)
        ensemble.redraw()
        log_densities = ensemble.log_densities().joint
        rows.append((read(scalars.points), log_densities, read(scalars.labels)))
    return _Sample(*(np.stack(x, axis=-1) for x in zip(*rows, strict=True)))


@np.errstate(all="ignore")
def _other_modes(batch: _Sample, main: _Sample) -> list[tuple[int, float, float]]:
    """Return a scalar, its value and the odds for each pilot that stays in a weighty place."""
    # Those of the typical chain: one that has just strayed to another mode must not hide it.
    lower, upper, spread = (np.median(f(main.points, 2), 1) for f in (np.min, np.max, np.std))

    def gaps_of(points: Array) -> Array:
        return np.asarray(np.maximum(points.T - upper, lower - points.T) / spread)

    modes, main_points = [], main.points.reshape(len(main.points), -1)
    is_main = ~(gaps_of(main_points) > 1).any(axis=1)
    main_points, main_log_densities = main_points[:, is_main], main.log_densities.ravel()[is_main]
    main_entropy = _entropy(
        main.labels.reshape(len(main.labels), main.log_densities.size)[:, is_main]
    )
    for pilot, log_densities in enumerate(batch.log_densities):
        gaps = gaps_of(points := batch.points[:, pilot])
        is_away = (gaps > 1).any(axis=1) & np.isfinite(points).all(axis=0)
        is_frozen = _is_unresolved(points) & ~_is_unresolved(main_points)
        if is_away.mean() > _MIN_AWAY and not is_frozen.any():
            both = np.hstack([main_points, points := points[:, is_away]])
            is_whole = (both % 1 == 0).all(axis=1)
            is_positive = (both > 0).all(axis=1) & ~is_whole
            log_odds = _log_mass(points, log_densities[is_away], is_whole, is_positive)
            log_odds -= _log_mass(main_points, main_log_densities, is_whole, is_positive)
            log_odds += _entropy(batch.labels[:, pilot, is_away]) - main_entropy
            if log_odds > math.log(_MIN_ODDS):
                k = int(np.nanargmax(np.median(gaps[is_away], axis=0)))
                modes.append((k, float(np.median(points[k])), math.exp(min(log_odds, 30))))
    return modes


def _is_unresolved(points: Array) -> NDArray[np.bool_]:
    """Say which scalars move by no more than their rounding, so that their density is noise."""
    size = abs(points).mean(axis=1)
    is_count = (points % 1 == 0).all(axis=1) & (size < 1 / _ROUNDING)
    return np.asarray((points.std(axis=1) < _ROUNDING * size) & ~is_count)


def _entropy(labels: Array) -> float:
    """Estimate the entropy of labels as if independent, with the Miller-Madow correction."""
    total, size = 0.0, labels.shape[1]
    for draws in labels:
        shares = np.unique(draws, return_counts=True)[1] / size
        total += (len(shares) - 1) / (2 * size) - shares @ np.log(shares)
    return total


def _log_mass(
    points: Array, log_densities: Array, is_whole: NDArray[np.bool_], is_positive: NDArray[np.bool_]
) -> float:
    """Estimate a region's log mass, less a constant, taking its entropy for a normal's."""
    free = np.where(is_positive[:, None], np.log(points), points)
    covariance = np.atleast_2d(np.cov(free)) + np.diag(is_whole / (2 * math.pi * math.e))
    # The floor is for what a constraint fixes, such as the last share of a simplex.
    covariance += np.diag(1e-9 * np.diag(covariance) + 1e-300)
    log_jacobian = free[is_positive].sum(axis=0)
    return float((log_densities + log_jacobian).mean() + np.linalg.slogdet(covariance)[1] / 2)
