"""NumPy's indexing, from 0: by numbers, labels, slices, data and unknowns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from gibbous.algebra.expressions import ONE, ZERO, Array, Expr, Number, Ref, call, is_test
from gibbous.algebra.rewrite import at, over
from gibbous.errors import did_you_mean
from gibbous.model.statements import Requirement
from gibbous.read.python.axes import Axes, TermAxis, common, described
from gibbous.read.python.inputs import read_input
from gibbous.read.python.places import fault, here
from gibbous.read.python.tensors import Symbolic, Tensor, constant, tabulated, tensor_of


@dataclass(frozen=True)
class _Run:
    """A slice: its axis, and where each of its places is in the whole. None is a new axis."""

    axis: TermAxis
    place: Callable[[Expr], Expr] | None


def indexed(x: Tensor, key: Any) -> Tensor:
    """Return `x[key]`, by NumPy's rules for basic and advanced indexing."""
    written = list(key) if isinstance(key, tuple) else [key]
    if isinstance(key, np.ndarray) and key.dtype == bool and key.ndim > 1:
        if key.shape != tuple(axis.size for axis in x.axes[: key.ndim]):
            raise fault(f"a mask of shape {key.shape} does not fit the shape {described(x.axes)}")
        written = list(np.nonzero(key))
    remaining = iter(x.axes)
    picks = [
        _Run(TermAxis.fixed(1), None) if item is None else _pick(item, next(remaining))
        for item in _filled(written, x.axes)
    ]
    arrays = [pick for pick in picks if isinstance(pick, Tensor)]
    shared, needed = common([array.axes for array in arrays])
    runs = [pick.axis for pick in picks if isinstance(pick, _Run)]
    # As in NumPy, the axes of index arrays stay in place only if the arrays stand together.
    places = [k for k, pick in enumerate(picks) if isinstance(pick, Tensor)]
    first = places[0] if places and places[-1] - places[0] == len(places) - 1 else 0
    span = here()

    def element(*k: Expr) -> Expr:
        inner, rest = k[first : first + len(shared)], iter(k[:first] + k[first + len(shared) :])
        indices = []
        for pick in picks:
            if isinstance(pick, Tensor):
                indices.append(pick.at(shared, inner) + 1)
            elif (place := next(rest)) and pick.place:
                indices.append(pick.place(place))
        picked = at(x.expression, *indices)
        return replace(picked, span=span) if isinstance(picked, Ref) else picked

    axes = (*runs[:first], *shared, *runs[first:])
    return replace(tabulated(axes, element, [x, *arrays], needed), categories=x.categories)


def _filled(items: list[Any], axes: Axes) -> list[Any]:
    """Add a slice for each axis that a key leaves out."""
    spare = len(axes) - sum(item is not None and item is not ... for item in items)
    dots = [k for k, item in enumerate(items) if item is ...]
    if spare < 0 or dots[1:]:
        cause = f"there are too many indices for the shape {described(axes)}"
        raise fault(cause, "Give at most one for each axis, and at most one ...")
    k = dots[0] if dots else len(items)
    return [*items[:k], *[slice(None)] * spare, *items[k + 1 :]]


def _pick(item: Any, axis: TermAxis) -> Tensor | _Run:
    if isinstance(item, slice):
        return _run(item, axis)
    if isinstance(item, Symbolic) or (
        isinstance(item, list) and any(isinstance(x, Symbolic) for x in item)
    ):
        return _by_term(tensor_of(item), axis)
    given = np.asarray(item, dtype=object if isinstance(item, list) else None)
    flat = given.reshape(-1)
    if flat.size and isinstance(flat[0], bool | np.bool_):
        if given.shape != (axis.size,):
            cause = f"a mask of shape {given.shape} does not fit the axis {described([axis])}"
            raise fault(cause, "Among other indices, a mask has one axis. Use np.nonzero(mask).")
        return constant(np.flatnonzero(given).astype(float))
    if flat.size and isinstance(flat[0], str):
        return constant(np.reshape(_looked_up(flat.tolist(), axis), given.shape).astype(float))
    read = read_input("the index", item)
    _check_categories(read.categories, axis)
    values = read.values
    is_valid = (values >= -axis.size) & (values < axis.size) & (values == np.floor(values))
    if not is_valid.all():
        cause = f"there is no index {values[~is_valid][0]:g} in the axis {described([axis])}"
        raise fault(cause, f"An index is a whole number, here from 0 to {axis.size - 1}.")
    if not values.ndim:
        return Tensor(_from_either_end(int(values), axis))
    return constant(np.where(values < 0, values + axis.size, values))


def _looked_up(words: Sequence[str], axis: TermAxis) -> list[int]:
    labels = axis.dimension.labels if axis.dimension else ()
    places = {label: k for k, label in enumerate(labels)}
    for word in (word for word in words if word not in places):
        cure = did_you_mean(str(word), map(str, labels)) + "Labels are given to plate()."
        raise fault(f"the axis {described([axis])} has no label {word!r}", cure)
    return [places[word] for word in words]


def _check_categories(categories: tuple[Any, ...], axis: TermAxis) -> None:
    """Check that categories are the axis's labels, since codes are positions among them."""
    labels = tuple(axis.dimension.labels) if axis.dimension else ()
    if categories and labels and labels[: len(categories)] != categories:
        cause = f"the categories of this index are not the labels of {described([axis])}, in order"
        raise fault(cause, "Make the plate from column.cat.categories.")


def _by_term(index: Tensor, axis: TermAxis) -> Tensor:
    expression = index.expression
    if is_test(expression.body if isinstance(expression, Array) else expression):
        cure = "Use math.where(test, a, b), or a NumPy mask."
        raise fault("a comparison of terms cannot be an index, as its shape would vary", cure)
    _check_categories(index.categories, axis)
    if axis.dimension:  # Binding checks every subscript against its whole array.
        return index
    inside = tabulated(index.axes, lambda *k: _is_within(at(expression, *k), axis), [])
    cause, cure = "an index is outside this axis of {} values", "Indices start at 0."
    needed = Requirement(over("and", inside.expression), cause, (axis.length,), here(), cure)
    return replace(index, notes=(*index.notes, needed))


def _is_within(index: Expr, axis: TermAxis) -> Expr:
    """Test that an index is within an axis. An unknown that has no value yet passes."""
    return call("not", call("or", index < 0, index >= axis.length))


def _from_either_end(index: int, axis: TermAxis) -> Expr:
    return axis.length + index if index < 0 else Number(float(index))


def _run(written: slice, axis: TermAxis) -> _Run:
    """Convert a slice. Each end keeps its distance from the end that it was counted from."""
    parts = written.start, written.stop, written.step
    if not all(x is None or isinstance(x, Integral) for x in parts) or written.step == 0:
        cure = "For a range that varies, multiply by a mask, or index by an array."
        raise fault("the ends and the step of a slice must be Python integers", cure)
    start, stop, step = written.indices(axis.size)

    def end(given: Any, value: int, default: Expr) -> Expr:
        if given is None:
            return default
        if given in (value, value - axis.size):
            return _from_either_end(int(given), axis)
        return Number(float(value)) if value <= 0 else axis.length + (value - axis.size)

    ends = (ZERO, axis.length) if step > 0 else (axis.length - 1, -ONE)
    first, last = end(written.start, start, ends[0]), end(written.stop, stop, ends[1])
    size = len(range(start, stop, step))
    length = (last - first) * step if abs(step) == 1 else -call("floor", (first - last) / step)
    if (stop - start) * step < 0:
        length = ZERO
    whole = axis if (first, length, step) == (ZERO, axis.length, 1) else TermAxis(length, size)
    return _Run(whole, lambda k: first + 1 + (step * k - step))
