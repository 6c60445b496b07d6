"""Arrays that the user hands over: their numbers, and the names and labels of their axes."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import located
from gibbous.read.data.objects import as_array, axes_of, categories_of
from gibbous.read.python.places import here


@dataclass(frozen=True)
class Input:
    """An array from the user, with the name and labels of each axis that has them."""

    values: NDArray[np.float64]
    names: tuple[str | None, ...]
    labels: tuple[tuple[Hashable, ...], ...]
    categories: tuple[Hashable, ...]  # What the values stand for, if they are codes.


def read_input(name: str, given: Any) -> Input:
    """Convert a user's array, list, or pandas or xarray object. `name` is for errors."""
    with located(here()):
        values = as_array(name, given, first=0)
    axes = axes_of(given, first=0) or (None,) * values.ndim
    labels = (x.labels if x and len(set(x.labels)) == len(x.labels) else () for x in axes)
    names = tuple(x.name if x else None for x in axes)
    return Input(values, names, tuple(labels), categories_of(given))
