"""What every data reader yields, and how it is merged into one `Data`."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError, GibbousWarning, Span, element

Array = NDArray[np.float64]

MOST_DIMENSIONS = 32
# A few characters, such as 1:1e12, must not be able to fill the memory.
MOST_GENERATED = 50_000_000
_LEVELS_SHOWN = 6


@dataclass(frozen=True)
class Axis:
    """The name of an array's dimension, and a label for each position along it."""

    name: str | None
    labels: tuple[Hashable, ...]


class Data(dict[str, Array]):
    """Arrays of doubles by name: 0-d for a scalar, and NaN where a value is missing.

    `labels[name]` has an item for each axis of that array: an `Axis`, or None.
    `in_bugs_format` says whether any came from a file that BUGS reads and JAGS does not.
    """

    def __init__(self, *args: Any, **arrays: Array) -> None:
        super().__init__(*args, **arrays)
        self.labels: dict[str, tuple[Axis | None, ...]] = {}
        self.in_bugs_format = False


@dataclass(frozen=True)
class Entry:
    """One named array as a source gives it. The values are the entry's own."""

    name: str
    values: Array
    axes: tuple[Axis | None, ...] = ()
    span: Span | None = None
    in_bugs_format: bool = False


def is_generator_state(name: str) -> bool:
    """Whether a name holds the random state of JAGS or R, which is not data."""
    return name.startswith(".RNG.") or name == ".Random.seed"


def element_at(name: str, position: int, shape: Sequence[int], first: int = 1) -> str:
    """The element at a row-major position, as a model would write it."""
    return element(name, [int(index) + first for index in np.unravel_index(position, shape)])


def coded(name: str, words: Sequence[str | None], place: str) -> Array:
    """A table's column of words as codes from 1 in alphabetical order, like an R factor."""
    levels = sorted({word for word in words if word}, key=lambda word: (word.casefold(), word))
    codes: dict[str | None, int] = {level: code for code, level in enumerate(levels, 1)}
    key = [f"{codes[level]} = {level}" for level in levels[:_LEVELS_SHOWN]]
    key += ["..."] * (len(levels) > _LEVELS_SHOWN)
    message = f"{place}: column {name} holds words, so it is coded: {', '.join(key)}"
    warnings.warn(message, GibbousWarning, stacklevel=2)
    return np.array([codes.get(word) for word in words], dtype=np.float64)


def merged(entries: Iterable[tuple[Entry, str]]) -> Data:
    """The entries, each given with its origin, as one `Data`. Repeats must agree."""
    data, origins = Data(), {}
    for entry, origin in entries:
        name, values = entry.name, entry.values
        data.in_bugs_format |= entry.in_bugs_format
        axes = entry.axes or (None,) * values.ndim
        if name not in data:
            data[name], data.labels[name] = np.asarray(values, order="C"), axes
            origins[name] = origin
            continue
        if difference := _difference(name, data[name], values):
            what, first, second = difference
            raise GibbousError(
                f"{name} is given twice: {what} {first} in {origins[name]}, "
                f"but {second} in {origin}",
                cure="Remove or rename one of them.",
            )
        if values.ndim == data[name].ndim:
            pairs = zip(data.labels[name], axes, strict=True)
            data.labels[name] = tuple(known or axis for known, axis in pairs)
    return data


def _difference(name: str, first: Array, second: Array) -> tuple[str, str, str] | None:
    # R cannot tell a scalar from a vector of one value.
    if first.shape != second.shape and not first.size == second.size == 1:
        one, other = (" by ".join(map(str, array.shape)) or "1" for array in (first, second))
        return "its size is", one, other
    differs = np.flatnonzero((first != second) & ~(np.isnan(first) & np.isnan(second)))
    if not differs.size:
        return None
    at = int(differs[0])
    # Every digit is shown, since the two may differ only by rounding.
    one, other = (str(a.flat[at]).removesuffix(".0").replace("nan", "NA") for a in (first, second))
    return f"{element_at(name, at, first.shape)} is", one, other
