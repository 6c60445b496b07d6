"""The plates of a model, and which of them the axes of each new array lie along."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from numbers import Integral
from typing import Any, TypeAlias

from gibbous.errors import did_you_mean
from gibbous.model.dimensions import Dimension
from gibbous.model.tables import MAX_ROWS
from gibbous.read.python.axes import Axes, TermAxis
from gibbous.read.python.inputs import Input
from gibbous.read.python.places import fault

Dims: TypeAlias = str | Sequence[str | None] | None
Shape: TypeAlias = int | Sequence[int] | None


class OpenPlates:
    """The plates of a model in the making, which give each new array its axes."""

    def __init__(self, free_name: Callable[[str], str]) -> None:
        """Start with none. `free_name` reserves a name for a length, near the one asked for."""
        self.known: dict[str, Dimension] = {}
        self._free_name = free_name

    def add(self, name: str, given: int | Iterable[Hashable]) -> Dimension:
        """Add a plate, given its length or its labels."""
        if not isinstance(name, str) or not name or "/" in name or name in ("chain", "draw"):
            raise fault(f"{name!r} cannot name a plate", "Use a word other than chain and draw.")
        if name in self.known:
            raise fault(f"there is already a plate {name}", "Make each plate once, before its use.")
        labels: tuple[Hashable, ...] = ()
        if (
            isinstance(given, Iterable)
            and not isinstance(given, str)
            and getattr(given, "ndim", True)
        ):
            labels = tuple(given.tolist() if hasattr(given, "tolist") else given)
            if len({str(label) for label in labels}) < len(labels):
                raise fault(f"the labels of {name} repeat", "Give each once, as unique() does.")
            given = len(labels)
        length = self._free_name(f"n_{name}" if name.isidentifier() else "n")
        self.known[name] = Dimension(length, _size(given), name, labels)
        return self.known[name]

    def axes_of(
        self, name: str, dims: Dims, shape: Shape, given: Input | None, implied: Axes = ()
    ) -> Axes:
        """Give an array axes, by its values, its shape, its plates, and then what is implied."""
        sizes: Sequence[int | None] | None = None
        if shape is not None:
            sizes = tuple(map(_size, shape if isinstance(shape, tuple | list) else [shape]))
        if given:
            if sizes not in (None, given.values.shape):
                cause = f"{name} has the shape {sizes}, but its values have {given.values.shape}"
                raise fault(cause, "Leave out shape=.")
            sizes = given.values.shape
        plates = _plates(name, dims, given, len(implied if sizes is None else sizes))
        if sizes is not None and len(sizes) != len(plates):
            cause = f"{name} has the shape {sizes}, but dims= names {len(plates)} axes"
            raise fault(cause, "Give a plate, or None, for each axis.")
        hints = [*[None] * len(plates), *implied][len(implied) :]
        return tuple(
            self._axis(name, k, plate, None if sizes is None else sizes[k], hints[k], given)
            for k, plate in enumerate(plates)
        )

    def _axis(
        self,
        name: str,
        k: int,
        plate: str | None,
        size: int | None,
        hint: TermAxis | None,
        given: Input | None,
    ) -> TermAxis:
        labels = given.labels[k] if given else ()
        if size is None and plate not in self.known:
            if hint is None or (plate and hint.size == 1 and not hint.dimension):
                what = f"the plate {plate}" if plate else f"axis {k}"
                cure = did_you_mean(plate or "", self.known) + "Give it one with plate() or shape=."
                raise fault(f"{what} of {name} has no length yet", cure)
            size = hint.size
        if plate in self.known:
            return _checked(name, TermAxis.along(self.known[plate]), size, labels)
        assert size is not None
        if plate:
            return TermAxis.along(self.add(plate, labels or size))
        if hint and hint.size == size and (hint.dimension or not given):
            return _checked(name, hint, size, labels)
        if not given:
            return TermAxis.fixed(size)
        length = self._free_name(f"n_{name}" + f"_{k}" * (given.values.ndim > 1))
        return TermAxis.along(Dimension(length, size, None, labels))


def _plates(name: str, dims: Dims, given: Input | None, count: int) -> list[str | None]:
    if dims is None:
        return list(given.names) if given else [None] * count
    plates = list(dims) if isinstance(dims, tuple | list) else [dims]
    if not all(plate is None or isinstance(plate, str) for plate in plates):
        cure = 'Name plates, as in dims=("site", "visit"). Lengths go in shape=.'
        raise fault(f"{dims!r} cannot be the dims of {name}", cure)
    if given and set(plates) == set(given.names) and tuple(plates) != given.names:
        cause = f"the values of {name} have the axes {given.names}, but dims= has another order"
        raise fault(cause, "Transpose them, or leave out dims=.")
    return plates  # type: ignore[return-value]


def _size(given: Any) -> int:
    if not isinstance(given, Integral) or not 0 <= int(given) <= MAX_ROWS:
        cure = f"A length is a whole number, from 0 to {MAX_ROWS:,}."
        raise fault(f"{given!r} cannot be the length of an axis", cure)
    return int(given)


def _checked(name: str, axis: TermAxis, size: int | None, labels: Sequence[Hashable]) -> TermAxis:
    if size not in (None, axis.size):
        cause = f"{name} has {size} values along {axis.plate}, but that plate has {axis.size}"
        raise fault(cause, "Check the order of its axes, or give this one a plate of its own.")
    expected = tuple(axis.dimension.labels) if axis.dimension else ()
    if labels != expected and set(labels) == set(expected):
        cause = f"{name} lists the labels of {axis.plate or 'an axis'} in another order"
        raise fault(cause, "Values are matched by position, so reindex them first.")
    return axis
