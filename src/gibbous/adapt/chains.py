"""What an update may do between the windows of warm-up, with all the chains at once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gibbous.lanes.schema import Field, FieldRole

# This is 1 if something outside the sweep has changed the state since the last one.
DISTURBED = Field("sweep#is_disturbed", FieldRole.CACHE)


class Chains(Protocol):
    """Pooling is in the order of the chains, so it depends on no vector's width."""

    # What tuners have learnt so far. A warm-up that is resumed has new tuners, and only this.
    learnt: dict[str, NDArray[Any]]

    def read(self, key: Hashable, elements: slice = ...) -> NDArray[np.float64]:
        """A copy of a workspace, by element and chain."""

    def write(self, key: Hashable, values: ArrayLike) -> None:
        """By element and chain; one column serves for all the chains."""

    def works(self, key: Hashable) -> list[float]:
        """Of the blocks of an update's code that were metered apart."""

    def call(self, function: str, *arguments: int) -> None: ...


class Window(NamedTuple):
    """A stretch of warm-up that has just ended."""

    number: int  # From 0, which is the burn-in.
    left: int  # The windows still to come.
    most_work: float  # In a sweep, past which single updates would do better for certain.


@contextmanager
def remembered(chains: Chains, *tuners: object) -> Iterator[None]:
    """Keep the numbers, lists and arrays of some objects in `chains.learnt`, between windows."""
    places = {
        type(tuner).__name__ + name: (tuner, name)
        for tuner in filter(None, tuners)
        for name, value in vars(tuner).items()
        if isinstance(value, int | float | list | np.ndarray)
    }
    for key in places.keys() & chains.learnt.keys():
        is_array = isinstance(getattr(*places[key]), np.ndarray)
        setattr(*places[key], chains.learnt[key] if is_array else chains.learnt[key].tolist())
    yield
    chains.learnt |= {key: np.asarray(getattr(*place)) for key, place in places.items()}
