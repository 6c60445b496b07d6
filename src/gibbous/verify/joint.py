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
        indices = np.unravel_index(self.positions[k], self.shape)
        return element(self.name, [int(i) + self.first_index for i in indices])


class Joint(ABC):
    """*States* are a matrix, by unknown scalar and state. *Heights* are by factor and state."""

    unknowns: Sequence[Unknowns]
    factors: Sequence[str]  # In words.
    work: float  # Of the heights of one state, in the meter's units.
    has_prior: bool  # Whether `weighted_prior` can draw.

    @abstractmethod
    def heights(self, states: Floats) -> Floats:
        """The log density of each factor, which is -inf where the state is impossible."""

    @abstractmethod
    def weighted_prior(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Independent states from the prior, and the log likelihood of each."""

    @property
    def names(self) -> list[str]:
        return [x.name for x in self.unknowns]

    @cached_property
    def rows(self) -> list[range]:
        """Those of the states that each array has."""
        ends = np.cumsum([0, *(len(x.positions) for x in self.unknowns)]).tolist()
        return list(map(range, ends, ends[1:]))

    @property
    def size(self) -> int:
        return self.rows[-1].stop if self.rows else 0

    def watched(self, most: int) -> dict[str, int]:
        """By label, about so many rows of the states, evenly spread through each array."""
        each = max(most // len(self.unknowns), 2)
        return {
            own.label(k): rows[k]
            for own, rows in zip(self.unknowns, self.rows, strict=True)
            for k in range(0, len(rows), math.ceil(len(rows) / each))
        }

    def states(self, arrays: Mapping[str, Floats]) -> Floats:
        """From arrays with any leading axes, which are flattened."""
        flat = ((x, arrays[x.name].reshape(-1, math.prod(x.shape))) for x in self.unknowns)
        return np.vstack([values.T[x.positions] for x, values in flat], dtype=float)

    def arrays(self, states: Floats) -> dict[str, Floats]:
        """By state and their own axes, with NaN for the other elements."""
        found = {}
        for own, rows in zip(self.unknowns, self.rows, strict=True):
            values = np.full((states.shape[1], math.prod(own.shape)), np.nan)
            values[:, own.positions] = states[rows.start : rows.stop].T
            found[own.name] = values.reshape(-1, *own.shape)
        return found
