"""R's vectors, lists and attributes as arrays, whether they came from text or a binary file."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from gibbous.errors import GibbousError, Span, number
from gibbous.model.tables import MOST_DIMENSIONS
from gibbous.read.data.arrays import Array, Axis, Entry, coded, is_generator_state
from gibbous.read.data.cells import quoted


@dataclass
class RValue:
    """An R object. At most one of `numbers`, `strings` and `members` is set."""

    numbers: Array | None = None
    strings: list[str | None] | None = None
    members: list[RValue] | None = None
    attributes: dict[str, RValue] = field(default_factory=dict)
    by_rows: bool = False
    span: Span | None = None

    def attribute(self, name: str) -> RValue:
        return self.attributes.get(name) or RValue()

    def words(self, attribute: str) -> list[str | None]:
        return self.attribute(attribute).strings or []

    @property
    def is_frame(self) -> bool:
        return self.members is not None and "data.frame" in self.words("class")


def variable(name: str, value: RValue, place: str) -> Iterator[Entry]:
    """A variable's array or, for a list or data frame, each member under its own name."""
    if value.members is None:
        if not is_generator_state(name):
            yield _array(name, value)
        return
    names = value.words("names")
    rows = _axis(value.attribute("row.names"))
    for n, member in enumerate(value.members):
        label = names[n] if n < len(names) else None
        if not label:
            cure = "Write one list in which each value has a name: list(N = 2, y = c(1, 2))."
            raise GibbousError(f"item {n + 1} of {name} has no name", member.span, cure)
        if value.is_frame:
            column = _column(label, member, place)
            fits = rows and column.values.shape == (len(rows.labels),)
            yield replace(column, axes=(rows,) if fits else (), span=member.span)
        elif member.is_frame:
            yield _matrix(label, member, place)
        elif not is_generator_state(label):
            yield _array(label, member)


def _column(name: str, column: RValue, place: str) -> Entry:
    if column.strings is not None:
        return coded(name, column.strings, place)
    entry = _array(name, column)
    return replace(entry, values=np.atleast_1d(entry.values))


def _matrix(name: str, frame: RValue, place: str) -> Entry:
    """A data frame inside a list is a matrix, as in rjags."""
    columns = list(variable(name, frame, place))
    if len({column.values.shape for column in columns}) != 1 or columns[0].values.ndim != 1:
        cause = f"the columns of {name} do not form a matrix"
        raise GibbousError(cause, frame.span, "Convert it with data.matrix() in R.")
    (rows,) = columns[0].axes or (None,)
    values = np.stack([column.values for column in columns], axis=1)
    return Entry(name, values, (rows, _axis(frame.attribute("names"))), frame.span)


def _array(name: str, value: RValue) -> Entry:
    if value.strings is not None:
        cause = f"{name} holds text, not numbers: {quoted(value.strings)[1:-1]}"
        cure = "Remove any quotes around numbers, make categories a factor, or leave it out."
        raise GibbousError(cause, value.span, cure)
    if value.numbers is None:
        cause = f"{name} is not a number, a vector or an array"
        raise GibbousError(cause, value.span, "Leave it out, or make it an array, padded with NA.")
    values = value.numbers
    labels, titles = [value.attribute("names")], []
    if "dim" in value.attributes:
        shape = _shape(name, value.attributes["dim"], values.size)
        values = values.reshape(shape, order="C" if value.by_rows else "F")
        dimnames = value.attribute("dimnames")
        labels, titles = dimnames.members or [], dimnames.words("names")
    axes = [_axis(each, titles[n] if n < len(titles) else None) for n, each in enumerate(labels)]
    entry = Entry(name, values, (), value.span, categories=tuple(value.words("levels")))
    if len(axes) != values.ndim:
        return entry
    for n, axis in enumerate(axes):
        if axis and len(axis.labels) != values.shape[n]:
            cause = f"{name} has {len(axis.labels)} names for {values.shape[n]} positions"
            raise GibbousError(cause, value.span, "Give one name for each, or remove the names.")
    return replace(entry, axes=tuple(axes))


def _shape(name: str, dim: RValue, count: int) -> list[int]:
    sizes = [] if dim.numbers is None else dim.numbers.ravel()[: MOST_DIMENSIONS + 1].tolist()
    valid = all(size >= 0 and size.is_integer() for size in sizes)
    if not (valid and 0 < len(sizes) <= MOST_DIMENSIONS and math.prod(filter(None, sizes)) < 2**53):
        cure = f"Give up to {MOST_DIMENSIONS} whole numbers, such as .Dim = c(2, 3)."
        raise GibbousError(f"these are not possible dimensions for {name}", dim.span, cure)
    if math.prod(sizes) != count:
        raise GibbousError(
            f"{name} has {count} values, but its dimensions, {' by '.join(map(number, sizes))}, "
            f"need {number(math.prod(sizes))}",
            dim.span,
            "Correct the dimensions, or write NA for each value that is missing.",
        )
    return [int(size) for size in sizes]


def _axis(labels: RValue, name: str | None = None) -> Axis | None:
    return Axis(name or None, tuple(labels.strings)) if labels.strings else None
