"""Symbolic arrays, and the few operations from which all others are made."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Expr, Like, Number, Ref
from gibbous.algebra.rewrite import at, over, tabulate
from gibbous.model.statements import Requirement
from gibbous.read.bugs.arrays import concatenate
from gibbous.read.python.axes import Axes, TermAxis, common, positions
from gibbous.read.python.inputs import read_input
from gibbous.read.python.places import fault, here

MAX_OPERATIONS = 5_000
DEEPEST = 50


@dataclass(frozen=True)
class Constant:
    """An array that has no name of the user's. Equal arrays get the same one here."""

    name: str
    values: NDArray[np.float64] = field(compare=False)


@dataclass(frozen=True)
class Member:
    """A named array, and the builder that it belongs to."""

    name: str
    builder: object


Note: TypeAlias = Requirement | Constant | Member


@dataclass(frozen=True, eq=False)
class Tensor:
    """An expression, with its axes, and notes for whichever statement comes to use it."""

    expression: Expr
    axes: Axes = ()
    notes: tuple[Note, ...] = ()
    categories: tuple[Hashable, ...] = ()  # What its values stand for, if they are codes.

    def at(self, whole: Axes, indices: Sequence[Expr]) -> Expr:
        """Return an element of the tensor, when it is broadcast to some axes."""
        return at(self.expression, *positions(self.axes, whole, indices))


class Symbolic:
    """The base class of whatever holds a tensor, as a `Term` does."""

    _tensor: Tensor


def tensor_of(given: Any) -> Tensor:
    """Convert a term, a number, an array or a list of them to a tensor."""
    # xarray wraps the result of `data_array * term` in another array.
    held = getattr(given, "data", None) if hasattr(given, "coords") else given
    if isinstance(held, Tensor | Symbolic):
        return held._tensor if isinstance(held, Symbolic) else held
    if isinstance(given, list | tuple) and _has_terms(given):
        return stacked([tensor_of(x) for x in given], 0)
    if hasattr(given, "truncated"):
        cure = 'Name a variable that has it, with random("x", ...), and use what that returns.'
        raise fault("a distribution is not a value", cure)
    read = read_input("the value", given)
    if np.isnan(read.values).any():
        raise fault("a value here is missing", "Only what is observed may have NaN in it.")
    return constant(read.values, read.categories)


def _has_terms(items: Sequence[Any], levels: int = 8) -> bool:
    nested = (x for x in items if isinstance(x, list | tuple) and levels)
    return any(isinstance(x, Symbolic) for x in items) or any(
        _has_terms(x, levels - 1) for x in nested
    )


def constant(values: NDArray[np.float64], categories: tuple[Hashable, ...] = ()) -> Tensor:
    """Make the tensor of an array of numbers, which is named by a digest of its values."""
    axes = tuple(map(TermAxis.fixed, values.shape))
    if not values.ndim:
        return Tensor(Number(float(values)))
    digest = hashlib.blake2b(values.tobytes() + repr(values.shape).encode(), digest_size=12)
    name, span = "#" + digest.hexdigest(), here()
    expression = tabulate([x.length for x in axes], lambda *k: Ref(name, k, span=span))
    return Tensor(expression, axes, (Constant(name, values),), categories)


def tabulated(
    axes: Axes, body: Callable[..., Like], parts: Iterable[Tensor], notes: Iterable[Note] = ()
) -> Tensor:
    """Make the tensor whose elements are `body(*indices)`, which reads some other tensors."""
    expression = tabulate([axis.length for axis in axes], body)
    level = [expression]
    for _ in range(DEEPEST if expression.size > DEEPEST else 0):
        level = [child for x in level for child in x.children][:MAX_OPERATIONS]
    if expression.size > DEEPEST and (level or expression.size > MAX_OPERATIONS):
        raise fault(
            "this expression is too long, or nested too deeply",
            "Replace Python loops by operations on whole arrays, write a recursion as "
            "x[1:] = f(x[:-1]) on an array(), and name parts with deterministic().",
        )
    inherited = (note for part in parts for note in part.notes)
    return Tensor(expression, axes, tuple(dict.fromkeys([*inherited, *notes])))


def elementwise(function: Callable[..., Like], *given: Any) -> Tensor:
    """Apply a function of single numbers to some values, broadcast together."""
    parts = [tensor_of(x) for x in given]
    axes, needed = common([part.axes for part in parts])
    return tabulated(axes, lambda *k: function(*(x.at(axes, k) for x in parts)), parts, needed)


def axis_number(axis: Any, count: int) -> int:
    """Check an axis, which may count from the end, and return its number from 0."""
    if not isinstance(axis, Integral) or not -count <= int(axis) < count:
        raise fault(f"there is no axis {axis!r} in an array with {count}", "Axes count from 0.")
    return int(axis) % count


def chosen_axes(x: Tensor, axis: int | Sequence[int] | None) -> list[int]:
    """Return the numbers of the axes that NumPy's `axis=` would choose."""
    count = len(x.axes)
    wanted = range(count) if axis is None else axis if isinstance(axis, tuple | list) else [axis]
    return sorted({axis_number(k, count) for k in wanted})


def reduced(function: str, x: Tensor, dropped: Sequence[int], keepdims: bool = False) -> Tensor:
    """Reduce a tensor along some axes, by "add", "multiply", "min" or "max"."""
    kept = [k for k in range(len(x.axes)) if keepdims or k not in dropped]

    def element(*outer: Expr) -> Expr:
        def term(*inner: Expr) -> Expr:
            places = dict(zip([*kept, *dropped], [*outer, *inner], strict=True))
            return at(x.expression, *(places[k] for k in range(len(x.axes))))

        return over(function, tabulate([x.axes[k].length for k in dropped], term))

    axes = tuple(TermAxis.fixed(1) if k in dropped else x.axes[k] for k in kept)
    return tabulated(axes, element, [x])


def transposed(x: Tensor, order: Sequence[int]) -> Tensor:
    """Return a tensor with its axes in another order."""

    def element(*k: Expr) -> Expr:
        return at(x.expression, *(k[order.index(axis)] for axis in range(len(order))))

    return tabulated(tuple(x.axes[k] for k in order), element, [x])


def trailing(x: Tensor, rank: int, whole: Axes, indices: Sequence[Expr]) -> Expr:
    """Return one of a stack of vectors or matrices, when the stack is broadcast to some axes."""
    split = len(x.axes) - rank
    outer = positions(x.axes[:split], whole, indices)
    return tabulate([a.length for a in x.axes[split:]], lambda *k: at(x.expression, *outer, *k))


def stacked(parts: Sequence[Tensor], axis: int) -> Tensor:
    """Join tensors along a new axis, as `np.stack` does."""
    shape, needed = common([part.axes for part in parts])
    axis = axis_number(axis, len(shape) + 1)

    def element(*k: Expr) -> Expr:
        others = k[:axis] + k[axis + 1 :]
        return at(concatenate([part.at(shape, others) for part in parts]), k[axis])

    return tabulated(
        (*shape[:axis], TermAxis.fixed(len(parts)), *shape[axis:]), element, parts, needed
    )
