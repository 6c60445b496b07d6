"""A normalised density that is close to a posterior: a mixture, fitted to its draws by EM.

In each component the real coordinates are jointly normal, and those with a few values are
independent. A count with many values is spread over the unit interval above it, and taken as real.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.model.tables import Floats

_MAX_LEVELS = 24  # A whole number that has shown more values is better fitted by normals.
_ITERATIONS = 10
_MIN_GAIN = 0.02  # In the mean log density of other draws, for more components to be worth having.
_DRAWS_PER_DIMENSION = 5  # That a component needs, on average.
_MAX_FITTED_NUMBERS = 100_000  # More draws would improve a fit in few dimensions very little,
_MIN_FITTED_DRAWS = 20  # but it needs this many for each dimension.
_WIDE_SHARE = 0.05
_MIN_VARIANCE = 1e-14  # As a share of the posterior's.


def log_sum(logs: Floats, axis: int = 0) -> Floats:
    """Return the logarithm of the sum of some exponentials, along an axis."""
    return np.asarray(np.logaddexp.reduce(logs, axis))


class _Draws(NamedTuple):
    """Standardised real coordinates, and for the others the number of each one's level."""

    reals: Floats
    levels: NDArray[np.int64]

    def take(self, rows: slice) -> _Draws:
        return _Draws(self.reals[rows], self.levels[rows])


class _Component(NamedTuple):
    log_weight: float
    mean: Floats
    axes: Floats  # Orthonormal columns.
    sds: Floats  # Along those.
    log_probabilities: Floats  # Of each level. The last is for a value that was never seen.

    def log_density(self, draws: _Draws) -> Floats:
        z = (draws.reals - self.mean) @ (self.axes / self.sds)
        constant = self.log_weight - np.log(self.sds * math.sqrt(2 * math.pi)).sum()
        discrete = self.log_probabilities[draws.levels].sum(axis=1)
        return np.asarray(constant - np.vecdot(z, z) / 2 + discrete)


class Proposal:
    """A mixture with as many components as improve its fit to draws that it has not seen.

    The draws are by point and coordinate, in the order of time.
    """

    def __init__(
        self,
        points: Floats,
        is_discrete: NDArray[np.bool_],
        max_components: int,
        generator: np.random.Generator,
    ) -> None:
        self._generator, size = generator, points.shape[1]
        wanted = max(_MAX_FITTED_NUMBERS // size, _MIN_FITTED_DRAWS * size)
        if len(points) > (wanted := min(wanted, _MAX_FITTED_NUMBERS // 10 + size * size)):
            points = points[np.sort(generator.choice(len(points), wanted, replace=False))]
        seen = {k: np.unique(points[:, k]) for k in np.flatnonzero(is_discrete)}
        self._values = {k: x for k, x in seen.items() if len(x) <= _MAX_LEVELS}
        self._ends = np.cumsum([0, *map(len, self._values.values())])
        self._is_real = ~np.isin(np.arange(size), list(self._values))
        self._is_count = is_discrete[self._is_real]
        reals = points[:, self._is_real]
        self._centre, self._scale = reals.mean(axis=0), np.maximum(reals.std(axis=0), 1e-300)

        draws, cut = self._draws(self.spread(points)), len(points) * 3 // 4
        fitted, unseen = draws.take(slice(cut)), draws.take(slice(cut, None))
        most = min(max_components, cut // (_DRAWS_PER_DIMENSION * (size + 4)))
        count = chosen = 1
        self._components = self._fit(fitted, 1)
        best = log_sum(self._by_component(self._components, unseen)).mean()
        while (count := 2 * count) <= min(most, 4 * chosen):
            components = self._fit(fitted, count)
            if (score := log_sum(self._by_component(components, unseen)).mean()) > best + _MIN_GAIN:
                best, chosen, self._components = score, count, components
        self._components = self._maximised(draws, self._shares(self._components, draws))
        # Without wider copies, rare draws in a long tail would make most of the error, unseen.
        wider = 1 + 2 / math.sqrt(size)
        self._components = [
            x._replace(log_weight=x.log_weight + math.log(share), sds=scale * x.sds)
            for x in self._components
            for share, scale in ((1 - _WIDE_SHARE, 1), (_WIDE_SHARE, wider))
        ]

    def spread(self, points: Floats) -> Floats:
        """Return some points with each count moved at random within the unit interval above it."""
        columns, spread = np.flatnonzero(self._is_real)[self._is_count], points.copy()
        spread[:, columns] += self._generator.random((len(points), len(columns)))
        return spread

    def _draws(self, points: Floats) -> _Draws:
        levels = np.empty((len(points), len(self._values)), np.int64)
        for j, (k, values) in enumerate(self._values.items()):
            places = values.searchsorted(points[:, k]).clip(max=len(values) - 1)
            levels[:, j] = np.where(values[places] == points[:, k], self._ends[j] + places, -1)
        return _Draws((points[:, self._is_real] - self._centre) / self._scale, levels)

    @staticmethod
    def _by_component(components: list[_Component], draws: _Draws) -> Floats:
        return np.array([x.log_density(draws) for x in components])

    def _shares(self, components: list[_Component], draws: _Draws) -> Floats:
        logs = np.maximum(self._by_component(components, draws), -1e300)
        shares = np.exp(logs - logs.max(axis=0))
        return np.asarray(shares / shares.sum(axis=0))

    def _fit(self, draws: _Draws, count: int) -> list[_Component]:
        """Run EM from the cells of k-means++ seeds (Arthur and Vassilvitskii, 2007)."""
        distances, nearest = [], np.ones(len(draws.reals))
        for _ in range(count):
            seed = self._generator.choice(len(nearest), p=nearest / nearest.sum())
            gaps = draws.reals - draws.reals[seed]
            distances.append(
                np.vecdot(gaps, gaps) + 4 * (draws.levels != draws.levels[seed]).sum(1)
            )
            nearest = np.min(distances, axis=0) + 1e-9
        cells = np.argmin(distances, axis=0) == np.arange(count)[:, None]
        components = self._maximised(draws, cells.astype(float))
        for _ in range(_ITERATIONS * (count > 1)):
            components = self._maximised(draws, self._shares(components, draws))
        return components

    def _maximised(self, draws: _Draws, shares: Floats) -> list[_Component]:
        totals = shares.sum(axis=1)
        is_kept = totals >= min(draws.reals.shape[1] + 4, totals.max())
        weights = totals[is_kept] / totals[is_kept].sum()
        return [self._component(draws, *x) for x in zip(shares[is_kept], weights, strict=True)]

    def _component(self, draws: _Draws, shares: Floats, weight: float) -> _Component:
        """Fit one component to some weighted draws.

        Its axes come from the earlier half, and its variances along them from the later. That keeps
        noise from passing for correlation in many dimensions: Lam, "Nonparametric
        eigenvalue-regularized precision or covariance matrix estimator" (2016).
        """
        total = shares.sum()
        mean = shares @ draws.reals / total
        gaps = (draws.reals - mean) * np.sqrt(shares)[:, None]
        half = int(np.searchsorted(shares.cumsum(), total / 2))
        axes = np.linalg.eigh(gaps[:half].T @ gaps[:half])[1]
        variances = np.square(gaps[half:] @ axes).sum(axis=0) / shares[half:].sum()

        each = np.repeat(shares, draws.levels.shape[1])
        counts = np.bincount(draws.levels.ravel(), each, self._ends[-1]) + 0.5
        sizes = np.diff(self._ends)
        logs = np.append(np.log(counts / (total + 0.5 * sizes.repeat(sizes))), -np.inf)
        sds = np.sqrt(np.maximum(variances, _MIN_VARIANCE))
        return _Component(math.log(weight), mean, axes, sds, logs)

    def log_density(self, spread: Floats) -> Floats:
        """Return the log density at some points whose counts have been `spread`."""
        logs = self._by_component(self._components, self._draws(spread))
        return np.asarray(log_sum(logs) - np.log(self._scale).sum())

    def draw(self, count: int) -> tuple[Floats, Floats]:
        """Return independent points, with whole numbers for counts, and the log density of each."""
        generator, parts = self._generator, []
        weights = np.exp([x.log_weight for x in self._components])
        for x, size in zip(self._components, generator.multinomial(count, weights), strict=True):
            parts.append(part := np.empty((size, len(self._is_real))))
            reals = x.mean + generator.standard_normal((size, len(x.mean))) @ (x.axes * x.sds).T
            part[:, self._is_real] = self._centre + self._scale * reals
            for j, (k, values) in enumerate(self._values.items()):
                logs = x.log_probabilities[self._ends[j] : self._ends[j + 1]]
                part[:, k] = generator.choice(values, size, p=np.exp(logs))
        log_density = self.log_density(points := np.concatenate(parts))
        columns = np.flatnonzero(self._is_real)[self._is_count]
        points[:, columns] = np.floor(points[:, columns])
        return points, log_density
