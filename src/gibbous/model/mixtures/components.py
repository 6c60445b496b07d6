"""The components of a mixture: the labels that pick them, and the axes of arrays that list them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Binder, Call, Counter, Expr, Number, Ref, operands
from gibbous.algebra.rewrite import at, counters_of, refs, shape_of, walk
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Statement, Stochastic

_CATEGORY, _PART = Counter("#category"), Counter("#part")


@dataclass
class Components:
    """What a renumbering would touch. Whether the density would stay the same is not asked."""

    count: int
    labels: dict[str, int]  # Each with the value that stands for the first component.
    axes: dict[str, list[int]] = field(default_factory=dict)
    shares: list[str] = field(default_factory=list)  # Probabilities of one of two components.
    ordered: list[str] = field(default_factory=list)  # Arrays that tie a component to the others.

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.axes, *self.shares, *self.labels]))

    @property
    def is_sorted(self) -> bool:
        """Whether they are only the elements of a vector that the model sorts."""
        return self.names == self.ordered

    def renumbered(self, name: str, values: NDArray[Any], order: NDArray[Any]) -> NDArray[Any]:
        """For values by draw, in each of which component k is to be the old `order[draw, k]`."""
        ones = [1] * (values.ndim - 1)
        for axis in self.axes.get(name, ()):
            shape = -1, *ones[:axis], self.count, *ones[axis + 1 :]
            values = np.take_along_axis(values, order.reshape(shape), axis + 1)
        if name in self.shares:
            values = np.where(order[:, 0].reshape(-1, *ones), 1 - values, values)
        if name in self.labels:
            old = np.nan_to_num(values - self.labels[name]).clip(0, self.count - 1).astype(int)
            new = np.take_along_axis(order.argsort(), old.reshape(len(old), -1), 1)
            values = new.reshape(values.shape) + self.labels[name] + 0 * values
        return values


def components_of(model: BoundFactors) -> list[Components]:
    found: list[Components] = []
    for statement in model.statements:
        for ref in _unknown_refs(statement.inputs):
            for index, count in zip(ref.indices, model.store.shape(ref.name), strict=True):
                label = _shifted(index)
                if label and count > 1 and not any(label[0] in x.labels for x in found):
                    found.append(_grown(Components(count, {label[0]: 1 - label[1]}), model))
        for ref in _unknown_refs(_parts(statement)):
            if _PART in ref.indices and not any(ref.name in x.axes for x in found):
                count = model.store.shape(ref.name)[axis := ref.indices.index(_PART)]
                seed = Components(count, {}, {ref.name: [axis]})
                found += [_grown(seed, model)] if count > 1 else []
    return found


def sorted_vectors(model: BoundFactors) -> list[Components]:
    """The unknown vectors that are sorted, whose own order may then mean nothing."""
    inputs = (x for statement in model.statements for each in statement.inputs for x in walk(each))
    sorts = [x.arguments[0] for x in inputs if isinstance(x, Call) and x.function == "sort"]
    names = {ref.name for ref in _unknown_refs(sorts)} & {x.name for x in model.stochastic}
    shapes = {name: model.store.shape(name) for name in sorted(names)}
    return [
        Components(shape[0], {}, {name: [0]}, ordered=[name])
        for name, shape in shapes.items()
        if len(shape) == 1 and shape[0] > 1
    ]


def _parts(statement: Statement) -> list[Expr]:
    """One component's parameters, in a law such as `dnormmix`, which has its label summed out."""
    if not isinstance(statement, Stochastic) or statement.axes.loops:
        return []
    arguments = statement.law.arguments
    is_mixture = len(arguments) > 1 and all(len(shape_of(x)) == 1 for x in arguments)
    return [at(x, _PART) for x in arguments] if is_mixture else []


def _unknown_refs(expressions: Sequence[Expr]) -> Iterator[Ref]:
    return (ref for ref in refs(*expressions) if not ref.is_known)


def _shifted(x: Expr) -> tuple[str, int] | None:
    """The array and the number, if it is an unknown plus a whole number."""
    match operands("add", x):
        case [Ref(name, _, False)]:
            return name, 0
        case [Ref(name, _, False), Number(shift)] if shift.is_integer():
            return name, int(shift)
    return None


def _grown(found: Components, model: BoundFactors) -> Components:
    before = None
    while before != (before := repr(found)):
        for statement in model.statements:
            _note(found, statement, model)
    return found


def _note(found: Components, statement: Statement, model: BoundFactors) -> None:
    """Follow the components through one statement."""
    inputs = statement.inputs_by_element
    if statement.name in found.labels:
        inputs = [at(x, _CATEGORY) if len(shape_of(x)) == 1 else x for x in statement.inputs]
        _note_label(found, statement)
    inputs = _parts(statement) or inputs
    if _is_ordering(found, statement, inputs):
        found.ordered += [statement.name] * (statement.name not in found.ordered)
        return
    if found.count == 2 and statement.name in found.axes and not statement.element.counters:
        _note_share(found, statement, model)
    places = [
        (ref.name, axis, index)
        for ref in _unknown_refs([statement.element, *inputs])
        for axis, index in enumerate(ref.indices)
        if model.store.shape(ref.name)[axis] == found.count
    ]

    def is_label(x: Expr) -> bool:
        return (label := _shifted(x)) is not None and label[0] in found.labels

    picks = {_CATEGORY, *(x for name, axis, x in places if axis in found.axes.get(name, ()))}
    for x in (y for each in inputs for y in walk(each)):
        if isinstance(x, Call) and x.function == "equal" and any(map(is_label, x.arguments)):
            picks.update(y for y in x.arguments if isinstance(y, Counter))
    for name, shift in filter(None, map(_shifted, picks)):
        found.labels.setdefault(name, 1 - shift)
    for name, axis, index in places:
        if is_label(index) or (isinstance(index, Counter) and index in picks):
            found.axes[name] = sorted({axis, *found.axes.get(name, ())})


def _note_label(found: Components, statement: Statement) -> None:
    source = _shifted(statement.inputs[0])
    if source and not isinstance(statement, Stochastic):
        found.labels.setdefault(source[0], found.labels[statement.name] - source[1])
    elif source and found.count == 2 and source[0] not in found.names:
        found.shares.append(source[0])  # As in `dbern(p)`.


def _note_share(found: Components, statement: Statement, model: BoundFactors) -> None:
    """As in `w[1] <- p`."""
    value = statement.inputs[0]
    if isinstance(value, Ref) and value.unknowns and not isinstance(statement, Stochastic):
        values = model.facts.interval(value)
        is_share = values.lower >= 0 and values.upper == 1
        found.shares += [value.name] * (is_share and value.name not in found.names)


def _is_ordering(found: Components, statement: Statement, inputs: Sequence[Expr]) -> bool:
    """Whether it defines a component's element by sorting, by a running sum, or from another's."""
    element, axes = statement.element, found.axes.get(statement.name, [])
    counters = counters_of(element.indices[axis] for axis in axes)
    for x in (y for each in inputs for y in walk(each)) if axes else ():
        match x:
            case Call("sort", (_, place)) if place in (element.indices[axis] for axis in axes):
                return True
            case Binder(domain) if counters_of(domain.parts) & counters:
                return True
            case Ref(element.name, indices) if any(indices[k] != element.indices[k] for k in axes):
                return True
    return False
