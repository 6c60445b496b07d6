"""The joint density of a few single numbers on a grid, and its marginals by quadrature."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gibbous.algebra.expressions import Ref
from gibbous.errors import GibbousError, listing
from gibbous.model.binding import Role
from gibbous.model.evaluation.batch import Batch, cost_of, joint_log_density
from gibbous.model.factors import BoundFactors
from gibbous.model.tables import Floats

_CELLS = {1: 4_000, 2: 700, 3: 110}  # Along each axis, by the number of axes.
_REACH = 4.0  # A grid spans sinh(4) = 27 standard deviations each way, once unconstrained.
_CHUNK_VALUES = 2_000_000
_MAX_VALUES = 2_000_000_000  # Points times data: about a minute's work.


@dataclass(frozen=True)
class GridAxis:
    """Cells that cover the values of one variable."""

    name: str
    points: Floats
    widths: Floats
    is_integer: bool


class Grid:
    """The posterior of a model with between `fewest` and `most` unknowns, each a single number."""

    def __init__(self, model: BoundFactors, fewest: int, most: int) -> None:
        splits = model.binding.pieces.items()
        unknowns = [s for s, split in splits if set(split) != {Role.OBSERVED}]
        self._model, self.names = model, [s.name for s in unknowns]
        if (
            model.stored
            or not fewest <= len(unknowns) <= most
            or any(s.element.indices for s in unknowns)
        ):
            wanted = f"{'at most ' * (fewest < most)}{most}"
            cause = f"this needs {wanted} unknowns, each one number, and the model has "
            cure = "Use traces and autocorrelation, or ArviZ."
            raise GibbousError(cause + listing(dict.fromkeys(self.names)), cure=cure)

    def _range(self, name: str) -> tuple[float, float, bool]:
        values = self._model.facts.interval(Ref(name))
        return values.infimum, values.upper, values.is_integer

    def window(self, name: str, draws: Floats, cells: int) -> GridAxis:
        """Cover the bulk of some draws with cells of equal width, for a plot."""
        lower, upper, is_integer = self._range(name)
        start, stop = np.quantile(draws, [0.005, 0.995])
        margin = 0.15 * (stop - start) or 1.0
        start, stop = max(start - margin, lower), min(stop + margin, upper)
        if is_integer:
            return _integers(name, np.linspace(start, stop + 1, 4 * cells))
        return _cells(name, np.linspace(start, stop, cells + 1))

    def whole(self, name: str, draws: Floats) -> GridAxis:
        """Cover a support with cells that grow away from the draws and shrink towards a bound."""
        lowest, highest, is_integer = self._range(name)
        steps = np.sinh(np.linspace(-_REACH, _REACH, _CELLS[len(self.names)] + 1))

        def around(free: Floats) -> Floats:
            lower, centre, upper = np.quantile(free[np.isfinite(free)], [0.1, 0.5, 0.9])
            return np.asarray(centre + steps * ((upper - lower) / 2.56 or 1.0))

        with np.errstate(all="ignore"):
            if is_integer:
                return _integers(name, np.clip(around(draws), lowest, highest + 1))
            if math.isfinite(highest - lowest):
                odds = np.exp(-around(np.log((draws - lowest) / (highest - draws))))
                return _cells(name, lowest + (highest - lowest) / (1 + odds))
            if math.isfinite(lowest):
                return _cells(name, lowest + np.exp(around(np.log(draws - lowest)).clip(max=700)))
        return _cells(name, np.minimum(around(draws), highest))

    def log_density(self, axes: Sequence[GridAxis]) -> Floats:
        """Evaluate the joint log density on a grid, with -inf wherever it is not finite."""
        store, joint = self._model.store, joint_log_density(self._model)
        mesh = np.meshgrid(*(axis.points for axis in axes), indexing="ij")
        size = cost_of(self._model)
        if size * mesh[0].size > _MAX_VALUES:
            cause = "there are too many data to evaluate the density on a grid"
            raise GibbousError(cause, cure="Use traces and autocorrelation, or ArviZ.")
        states = {axis.name: x.reshape(-1) for axis, x in zip(axes, mesh, strict=True)}
        batch = Batch(store, states, mesh[0].size)
        chunks = np.array_split(np.arange(batch.count), 1 + batch.count * size // _CHUNK_VALUES)
        values = np.concatenate([batch.take(rows).evaluate(joint) for rows in chunks if rows.size])
        return np.where(np.isfinite(values), values, -np.inf).reshape(mesh[0].shape)

    def marginals(self, axes: Sequence[GridAxis]) -> list[Floats]:
        """Return the marginal density at each point of each axis, by the midpoint rule."""
        widths = np.meshgrid(*(np.log(axis.widths) for axis in axes), indexing="ij", sparse=True)
        masses = self.log_density(axes) + sum(widths)
        masses = np.exp(masses - masses.max())
        others = [tuple(j for j in range(len(axes)) if j != k) for k in range(len(axes))]
        return [masses.sum(j) / masses.sum() / x.widths for j, x in zip(others, axes, strict=True)]


def _cells(name: str, edges: Floats) -> GridAxis:
    edges = np.unique(edges)
    return GridAxis(name, (edges[1:] + edges[:-1]) / 2, np.diff(edges), False)


def _integers(name: str, edges: Floats) -> GridAxis:
    """Make cells of integers. In a cell wider than 1, the middle one stands for the others."""
    edges = np.unique(np.floor(edges))
    return GridAxis(name, np.floor((edges[1:] + edges[:-1]) / 2), np.diff(edges), True)
