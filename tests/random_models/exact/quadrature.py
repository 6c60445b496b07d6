"""The posterior of up to three unknowns, by quasi-Monte Carlo quadrature over an adaptive grid.

The grid only places the points. Each is weighted by the exact density, so a poor grid costs only
accuracy, which is measured. A log density takes an array of shape (unknowns, points, 1).
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special
from scipy.stats import qmc

_CELLS = {1: 400, 2: 56, 3: 22}  # Along each axis, by the number of axes.
_LADDER = np.geomspace(1e-18, 1e18, 160)  # Steps that suit any units.
_REACH = np.arcsinh(1e9)  # The first grid spans a billion widths of the peak.
_NEGLIGIBLE = 1e-7  # The mass that a grid may leave beyond each of its ends.
_DEEPEST_VALLEY = 2  # In the log of a marginal density.


class Unsuitable(Exception):
    """The posterior is improper, has several modes, or is too hard to integrate."""


@dataclass(frozen=True)
class Points:
    coordinates: np.ndarray
    weights: np.ndarray
    log_evidence: float

    @property
    def effective_size(self):
        return 1 / (self.weights**2).sum()


@dataclass(frozen=True)
class _Axis:
    """Cells of a variable t, whose coordinate is centre + width sinh(t)."""

    centre: float
    width: float
    edges: np.ndarray

    def at(self, t):
        return self.centre + self.width * np.sinh(t)

    @property
    def middles(self):
        return (self.edges[1:] + self.edges[:-1]) / 2

    def log_volumes(self, t, cells=slice(None)):
        return np.log(self.width * np.cosh(t) * np.diff(self.edges)[cells])

    def adapted(self, masses, count):
        """Drop the negligible ends, and put more cells where there is more mass."""
        first, last = np.searchsorted(np.cumsum(masses), [_NEGLIGIBLE, 1 - _NEGLIGIBLE])
        first, stop = max(first - 1, 0), min(last + 2, len(masses))
        edges = self.edges[first : stop + 1]
        lengths = np.diff(edges)
        needs = np.sqrt(masses[first:stop] * lengths)
        places = np.r_[0, np.cumsum(2 * needs / needs.sum() + lengths / lengths.sum())]
        return _Axis(
            self.centre, self.width, np.interp(np.linspace(0, 3, count + 1), places, edges)
        )


def _heights(log_density, coordinates):
    parts = np.array_split(coordinates, coordinates.shape[1] // 4096 + 1, axis=1)
    with np.errstate(all="ignore"):
        heights = np.concatenate([log_density(part[..., None]) for part in parts])
    return np.where(np.isnan(heights), -np.inf, heights)  # Far out, infinities meet.


def _first_axes(log_density, start):
    """Climb towards the peak one coordinate at a time, and measure its width along each."""
    peak, steps = np.array(start, dtype=float), np.r_[0, -_LADDER, _LADDER]

    def along(axis):
        return _heights(log_density, peak[:, None] + np.outer(np.eye(len(peak))[axis], steps))

    for _ in range(12):
        for axis in range(len(peak)):
            peak[axis] += steps[along(axis).argmax()]
    axes = []
    for axis, centre in enumerate(peak):
        heights = along(axis)
        has_fallen = (heights[1:] < heights[0] - 0.5).reshape(2, -1)
        if not has_fallen.any(axis=1).all():
            raise Unsuitable("the density has no peak")
        short, long = np.sort(_LADDER[has_fallen.argmax(axis=1)])
        edges = np.linspace(-_REACH, _REACH, _CELLS[len(peak)] + 1)
        axes.append(_Axis(centre, max(short, long / 1000), edges))  # The peak may be at a bound.
    return axes


def _masses(log_density, axes):
    """The share of each cell, by the midpoint rule."""
    middles = np.array(np.meshgrid(*(x.at(x.middles) for x in axes), indexing="ij"))
    heights = _heights(log_density, middles.reshape(len(axes), -1)).reshape(middles.shape[1:])
    if not np.isfinite(heights.max()):
        raise Unsuitable("the grid misses the posterior")
    return special.softmax(heights + sum(np.ix_(*(x.log_volumes(x.middles) for x in axes))))


def _marginal(masses, axis):
    return np.moveaxis(masses, axis, 0).reshape(masses.shape[axis], -1).sum(axis=1)


def _check_shape(axis, masses):
    if masses[abs(axis.middles) > _REACH - 4].sum() > 1e-5:
        raise Unsuitable("the posterior is improper")
    below = np.cumsum(masses)
    heights = np.log(masses + 1e-300) - axis.log_volumes(axis.middles)
    heights = heights[(below > 1e-4) & (below - masses < 1 - 1e-4)]
    rims = np.minimum(np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1])
    if (rims - heights).max() > _DEEPEST_VALLEY:
        raise Unsuitable("the posterior has several modes")


def _placed(masses, uniforms):
    """Cells and places within them, by inverting each axis's CDF given the cells before it."""
    flat, cells, fractions = np.zeros(len(uniforms), dtype=int), [], []
    for axis, count in enumerate(masses.shape):
        table = masses.sum(axis=tuple(range(axis + 1, masses.ndim))).reshape(-1, count)
        shares = (table / table.sum(axis=1, keepdims=True)).ravel()
        ends = np.cumsum(shares)  # Each row adds 1, so one search serves them all.
        targets = flat + uniforms[:, axis]
        flat = np.searchsorted(ends, targets).clip(flat * count, (flat + 1) * count - 1)
        cells.append(flat % count)
        fractions.append((1 - (ends[flat] - targets) / shares[flat]).clip(0, 1))
    return cells, fractions


def _check_coverage(log_density, points, axes, masses):
    """Let the points wander by Metropolis steps, to find any mass that the grid neglects.

    That happens along a ridge which runs between the middles of the cells.
    """
    rng, count = np.random.default_rng(0), 4096
    here = rng.choice(points.coordinates[..., 0], count, p=points.weights, axis=1)
    heights = _heights(log_density, here)
    for _ in range(20):
        differences = rng.permutation(here, axis=1) - rng.permutation(here, axis=1)
        there = here + differences * 10 ** rng.uniform(-1.5, 0, count)
        new_heights = _heights(log_density, there)
        moves = new_heights - heights > -rng.exponential(size=count)
        here, heights = np.where(moves, there, here), np.where(moves, new_heights, heights)
    cells, is_neglected = [], np.zeros(count, dtype=bool)
    for axis, coordinate in zip(axes, here, strict=True):
        t = np.arcsinh((coordinate - axis.centre) / axis.width)
        is_neglected |= (t < axis.edges[0]) | (t > axis.edges[-1])
        cells.append(np.searchsorted(axis.edges[1:-1], t))
        heights += axis.log_volumes(t, cells[-1])
    is_neglected |= heights - points.log_evidence > np.log(100 * masses[tuple(cells)])
    if is_neglected.sum() > 1:
        raise Unsuitable("the grid neglects some of the posterior")


def integrate(log_density, start, refinement=0):
    """Weighted points of the posterior. Each refinement has a finer grid and 4 times the points."""
    axes = _first_axes(log_density, start)
    masses = _masses(log_density, axes)
    for fineness in (1, 1 + refinement / 2):
        count = int(fineness * _CELLS[len(axes)])
        axes = [x.adapted(_marginal(masses, k), count) for k, x in enumerate(axes)]
        masses = _masses(log_density, axes)
    for k, axis in enumerate(axes):
        _check_shape(axis, _marginal(masses, k))

    # A cell may hold mass that its middle does not show, so each gets some of its neighbours'.
    spread = ndimage.maximum_filter(masses, size=3)
    masses = 0.75 * masses + 0.24 * spread / spread.sum() + 0.01 / masses.size
    uniforms = qmc.Sobol(len(axes), rng=refinement).random_base2(13 + 2 * refinement)
    cells, fractions = _placed(masses, uniforms)
    coordinates, log_weights = [], -np.log(masses[tuple(cells)] * len(uniforms))
    for axis, cell, fraction in zip(axes, cells, fractions, strict=True):
        t = axis.edges[cell] + fraction * np.diff(axis.edges)[cell]
        coordinates.append(axis.at(t))
        log_weights += axis.log_volumes(t, cell)
    log_weights += _heights(log_density, np.array(coordinates))
    weights = special.softmax(log_weights)
    is_kept = weights > 1e-14
    points = Points(
        np.array(coordinates)[:, is_kept, None], weights[is_kept], special.logsumexp(log_weights)
    )
    if points.effective_size < len(uniforms) / 5:
        raise Unsuitable("the weights are too uneven")
    _check_coverage(log_density, points, axes, masses)
    return points
