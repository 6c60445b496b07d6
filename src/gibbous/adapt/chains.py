"""The interface through which an update adapts, in Python, between the windows of warm-up.

It holds no algorithm and no state: `Update.tune` reads the fields of all the chains, and sets them.
"""

from __future__ import annotations

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gibbous.lanes.schema import Field, FieldRole
from gibbous.model.tables import Floats

# This is 1 if something outside the sweep has changed the state since the last one.
DISTURBED = Field("sweep#is_disturbed", FieldRole.CACHE)


class Chains(Protocol):
    """All the chains of a run, as an update sees them between two windows.

    Whatever is learnt must be written to a field, or a resumed warm-up would not have it.
    """

    def read(self, field: Field | str, elements: NDArray[np.integer] | slice = ...) -> Floats:
        """Return a copy of a field, by element and chain."""

    def write(self, field: Field | str, values: ArrayLike) -> None:
        """Set a field, by element and chain. One column serves for all the chains."""

    def works(self, name: str) -> list[float]:
        """Return the work of each part of an update's code that was metered apart."""

    def call(self, function: str, *arguments: int) -> None:
        """Run a compiled function in every chain."""


class Window(NamedTuple):
    """A window of warm-up that has just ended."""

    number: int  # From 0, which is the burn-in.
    left: int  # The windows still to come.
    max_work: float  # A block that costs more in a sweep is sure to lose to single updates.

    @property
    def is_last(self) -> bool:
        """Say whether what is tuned now is final."""
        return not self.left


def pool(x: Floats, separately: bool = False) -> Floats:
    """Average the finite values of each row over the chains, or with `separately` keep them apart.

    The sum is in the order of the chains, so it depends on no vector's width. What is not finite
    becomes 0.
    """
    is_finite = np.isfinite(x)
    x = np.where(is_finite, x, 0)
    return x if separately else x.sum(1, keepdims=True) / is_finite.sum(1, keepdims=True).clip(1)
