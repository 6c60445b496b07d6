"""The axes of terms, and NumPy's rules for broadcasting them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from gibbous.algebra.expressions import ONE, Expr, Number, Ref, equal
from gibbous.model.dimensions import Dimension
from gibbous.model.statements import Requirement
from gibbous.read.python.places import fault, here


@dataclass(frozen=True)
class TermAxis:
    """An axis of a term. `size` is what its symbolic `length` is with the present data.

    A slice has no `dimension`.
    """

    length: Expr
    size: int
    dimension: Dimension | None = None

    @staticmethod
    def fixed(size: int) -> TermAxis:
        """Make an axis whose length no data can change."""
        return TermAxis(Number(float(size)), size)

    @staticmethod
    def along(dimension: Dimension) -> TermAxis:
        """Make an axis along a dimension, whose length follows the data."""
        return TermAxis(Ref(dimension.length, span=here()), dimension.size, dimension)

    @property
    def plate(self) -> str | None:
        """Return the name of its plate, if it has one."""
        return self.dimension.name if self.dimension else None


Axes: TypeAlias = tuple[TermAxis, ...]


def described(axes: Sequence[TermAxis]) -> str:
    """Write a shape for a message, such as `(site: 500, 4)`."""
    parts = [f"{x.plate}: {x.size}" if x.plate else str(x.size) for x in axes]
    return f"({', '.join(parts)}{',' * (len(parts) == 1 and not axes[0].plate)})"


def _preference(axis: TermAxis) -> tuple[bool, ...]:
    return axis.size != 1, axis.length != ONE, bool(axis.plate), bool(axis.dimension)


def broadcast(shapes: Sequence[Axes]) -> Axes:
    """Return the axes that some shapes broadcast to. `misfit` says whether each fits them."""
    shapes = sorted(shapes, key=len, reverse=True)
    columns = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=TermAxis.fixed(1))
    return tuple(max(column, key=_preference) for column in columns)[::-1]


def misfit(axes: Axes, whole: Axes) -> str | None:
    """Return None if some axes broadcast to others, and otherwise the cure."""
    pairs = list(zip(axes[::-1], whole[::-1], strict=False))
    plates = {axis.plate for axis in whole} - {None}
    # Equal lengths would let NumPy pass this, and pair each site with the wrong visits.
    strays = [a.plate for a, b in pairs if b.plate and a.plate != b.plate and a.plate in plates]
    if strays and whole[-1].plate != axes[-1].plate:
        return f"Axes are matched from the right. Line {strays[0]} up with None, as in x[:, None]."
    if len(axes) > len(whole) or any(a.size not in (1, b.size) for a, b in pairs):
        return "Axes are matched from the right, as in NumPy, and must have one length, or 1."
    return None


def requirements(axes: Axes, whole: Axes) -> list[Requirement]:
    """Return what other data must meet for some axes to go on fitting."""
    needed = []
    for a, b in zip(axes[::-1], whole[::-1], strict=False):
        other = ONE if _is_broadcast(a, b) else b.length
        if (test := equal(a.length, other)) != ONE:
            cause, cure = "the lengths {} and {} differ", "Give the arrays here equal lengths."
            needed.append(Requirement(test, cause, (a.length, other), here(), cure))
    return needed


def common(shapes: Sequence[Axes]) -> tuple[Axes, list[Requirement]]:
    """Broadcast shapes or raise an error, and return what other data must meet too."""
    whole = broadcast(shapes)
    for shape in shapes:
        if cure := misfit(shape, whole):
            shown = " and ".join(dict.fromkeys(described(x) for x in shapes if x))
            raise fault(f"the shapes {shown} do not broadcast", cure)
    return whole, [x for shape in shapes for x in requirements(shape, whole)]


def _is_broadcast(axes: TermAxis, whole: TermAxis) -> bool:
    return axes.length != whole.length and (axes.length == ONE or axes.size != whole.size)


def positions(axes: Axes, whole: Axes, indices: Sequence[Expr]) -> list[Expr]:
    """Return the indices into some axes, given those into the axes they are broadcast to."""
    skipped = len(whole) - len(axes)
    rest = zip(axes, whole[skipped:], indices[skipped:], strict=True)
    return [ONE if _is_broadcast(a, b) else index for a, b, index in rest]
