"""What a sampler is tested against: a joint density and its prior, in many states at once."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import element
from gibbous.model.tables import Floats


@dataclass(frozen=True)
class Unknowns:
    """The elements of one array that a sweep moves."""

    name: str
    shape: tuple[int, ...]
    positions: NDArray[np.integer]  # In the flat array.
    nodes: NDArray[np.integer]  # For each: a number that the elements of one vector node share.
    is_discrete: NDArray[np.bool_]
    first_index: int = 1

    def label(self, k: int) -> str:
        """Return the name of the kth of these elements."""
        indices = np.unravel_index(self.positions[k], self.shape)
        return element(self.name, [int(i) + self.first_index for i in indices])


class Joint(ABC):
    """A model's joint density and prior, evaluated with no help from its sampler.

    States are a matrix with a row for each unknown scalar and a column for each state.
    """

    unknowns: Sequence[Unknowns]
    factors: Sequence[str]  # In words.
    work: float  # Of the log densities of one state, in the meter's units.
    has_prior: bool  # Whether `weighted_prior` can draw.

    @abstractmethod
    def log_densities(self, states: Floats) -> Floats:
        """Return the log density by factor and state, which is -inf where a state is impossible."""

    @abstractmethod
    def weighted_prior(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Draw independent states from the prior, and return them with their log likelihoods."""

    @property
    def names(self) -> list[str]:
        """Return the names of the arrays that have unknowns."""
        return [x.name for x in self.unknowns]

    @cached_property
    def rows(self) -> list[range]:
        """Return the rows of the states that each array has."""
        ends = np.cumsum([0, *(len(x.positions) for x in self.unknowns)]).tolist()
        return list(map(range, ends, ends[1:]))

    @property
    def size(self) -> int:
        """Return the number of unknown scalars."""
        return self.rows[-1].stop if self.rows else 0

    def watched(self, count: int) -> dict[str, int]:
        """Choose about so many rows, evenly spread through each array, and return them by label."""
        per_array = max(count // len(self.unknowns), 2)
        return {
            array.label(k): rows[k]
            for array, rows in zip(self.unknowns, self.rows, strict=True)
            for k in range(0, len(rows), math.ceil(len(rows) / per_array))
        }

    def states(self, arrays: Mapping[str, Floats]) -> Floats:
        """Gather states from arrays with any leading axes, which are flattened."""
        flat = ((x, arrays[x.name].reshape(-1, math.prod(x.shape))) for x in self.unknowns)
        return np.vstack([values.T[x.positions] for x, values in flat], dtype=float)

    def arrays(self, states: Floats) -> dict[str, Floats]:
        """Scatter states into arrays, by state and the model's axes. Other elements are NaN."""
        shaped = {}
        for array, rows in zip(self.unknowns, self.rows, strict=True):
            values = np.full((states.shape[1], math.prod(array.shape)), np.nan)
            values[:, array.positions] = states[rows.start : rows.stop].T
            shaped[array.name] = values.reshape(-1, *array.shape)
        return shaped
