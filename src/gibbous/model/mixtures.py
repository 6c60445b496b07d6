"""Label switching: the components of each mixture, and whether they are exchangeable.

The structure says what a renumbering touches. The joint density then has to be the same after a
swap and after a rotation, which generate every permutation, at a state that the sampler reached.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Binder, Call, Counter, Expr, Number, Ref, operands
from gibbous.algebra.rewrite import at, counters_of, refs, shape_of, walk
from gibbous.errors import GibbousError
from gibbous.model.binding import ROLE_SUFFIX, Role
from gibbous.model.factors import BoundFactors
from gibbous.model.reads import occurrences
from gibbous.model.statements import Statement, Stochastic
from gibbous.model.store import Store

_CATEGORY, _PART = Counter("#category"), Counter("#part")
_MAX_TERMS = 30_000_000  # In one factor. A larger one is not worth NumPy's time and memory.
_ROUNDING = 1e-10


@dataclass
class Components:
    """The labels and the axes of arrays that renumbering a mixture's components would touch.

    Whether the density would stay the same is the question of `symmetries`.
    """

    count: int
    labels: dict[str, int]  # Each with the value that stands for the first component.
    axes: dict[str, list[int]] = field(default_factory=dict)
    shares: list[str] = field(default_factory=list)  # Probabilities of one of two components.
    ordered: list[str] = field(default_factory=list)  # Arrays that tie a component to the others.

    @property
    def names(self) -> list[str]:
        """Return every array that a renumbering touches."""
        return list(dict.fromkeys([*self.axes, *self.shares, *self.labels]))

    @property
    def is_sorted(self) -> bool:
        """Say whether the components are only the elements of a vector that the model sorts."""
        return self.names == self.ordered

    def renumbered(self, name: str, values: NDArray[Any], order: NDArray[Any]) -> NDArray[Any]:
        """Permute the draws of an array, so that component k is the old `order[draw, k]`."""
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
    """Find each mixture, from a label in a subscript or from a law that is a mixture itself."""
    mixtures: list[Components] = []
    for statement in model.statements:
        for ref in _unknown_refs(statement.inputs):
            for index, count in zip(ref.indices, model.store.shape(ref.name), strict=True):
                label = _shifted(index)
                if label and count > 1 and not any(label[0] in x.labels for x in mixtures):
                    mixtures.append(_grown(Components(count, {label[0]: 1 - label[1]}), model))
        for ref in _unknown_refs(_parts(statement)):
            if _PART in ref.indices and not any(ref.name in x.axes for x in mixtures):
                count = model.store.shape(ref.name)[axis := ref.indices.index(_PART)]
                seed = Components(count, {}, {ref.name: [axis]})
                mixtures += [_grown(seed, model)] if count > 1 else []
    return mixtures


def sorted_vectors(model: BoundFactors) -> list[Components]:
    """Find the unknown vectors that are sorted, whose order before sorting may mean nothing."""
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
    """Return one component's parameters, for a law such as `dnormmix` that sums out its label."""
    if not isinstance(statement, Stochastic) or statement.axes.loops:
        return []
    arguments = statement.law.arguments
    is_mixture = len(arguments) > 1 and all(len(shape_of(x)) == 1 for x in arguments)
    return [at(x, _PART) for x in arguments] if is_mixture else []


def _unknown_refs(expressions: Sequence[Expr]) -> Iterator[Ref]:
    return (ref for ref in refs(*expressions) if not ref.is_known)


def _shifted(x: Expr) -> tuple[str, int] | None:
    """Return the array and the number, if x is an unknown plus a whole number."""
    match operands("add", x):
        case [Ref(name, _, False)]:
            return name, 0
        case [Ref(name, _, False), Number(shift)] if shift.is_integer():
            return name, int(shift)
    return None


def _grown(mixture: Components, model: BoundFactors) -> Components:
    before = None
    while before != (before := repr(mixture)):
        for statement in model.statements:
            _note(mixture, statement, model)
    return mixture


def _note(mixture: Components, statement: Statement, model: BoundFactors) -> None:
    """Follow the components through one statement."""
    inputs = statement.inputs_by_element
    if statement.name in mixture.labels:
        inputs = [at(x, _CATEGORY) if len(shape_of(x)) == 1 else x for x in statement.inputs]
        _note_label(mixture, statement)
    inputs = _parts(statement) or inputs
    if _is_ordering(mixture, statement, inputs):
        mixture.ordered += [statement.name] * (statement.name not in mixture.ordered)
        return
    if mixture.count == 2 and statement.name in mixture.axes and not statement.element.counters:
        _note_share(mixture, statement, model)
    places = [
        (ref.name, axis, index)
        for ref in _unknown_refs([statement.element, *inputs])
        for axis, index in enumerate(ref.indices)
        if model.store.shape(ref.name)[axis] == mixture.count
    ]

    def is_label(x: Expr) -> bool:
        return (label := _shifted(x)) is not None and label[0] in mixture.labels

    picks = {_CATEGORY, *(x for name, axis, x in places if axis in mixture.axes.get(name, ()))}
    for x in (y for each in inputs for y in walk(each)):
        if isinstance(x, Call) and x.function == "equal" and any(map(is_label, x.arguments)):
            picks.update(y for y in x.arguments if isinstance(y, Counter))
    for name, shift in filter(None, map(_shifted, picks)):
        mixture.labels.setdefault(name, 1 - shift)
    for name, axis, index in places:
        if is_label(index) or (isinstance(index, Counter) and index in picks):
            mixture.axes[name] = sorted({axis, *mixture.axes.get(name, ())})


def _note_label(mixture: Components, statement: Statement) -> None:
    source = _shifted(statement.inputs[0])
    if source and not isinstance(statement, Stochastic):
        mixture.labels.setdefault(source[0], mixture.labels[statement.name] - source[1])
    elif source and mixture.count == 2 and source[0] not in mixture.names:
        mixture.shares.append(source[0])  # As in `dbern(p)`.


def _note_share(mixture: Components, statement: Statement, model: BoundFactors) -> None:
    """Note a probability that stands as the weight of one of two components: `w[1] <- p`."""
    value = statement.inputs[0]
    if isinstance(value, Ref) and value.unknowns and not isinstance(statement, Stochastic):
        values = model.facts.interval(value)
        is_share = values.lower >= 0 and values.upper == 1
        mixture.shares += [value.name] * (is_share and value.name not in mixture.names)


def _is_ordering(mixture: Components, statement: Statement, inputs: Sequence[Expr]) -> bool:
    """Say whether it defines a component by sorting, by a running sum, or from another one."""
    element, axes = statement.element, mixture.axes.get(statement.name, [])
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


@dataclass(frozen=True)
class Symmetry:
    """A mixture whose posterior does not change when its components are renumbered."""

    components: Components
    tied: list[str]  # Computed arrays that depend on the numbering but do not follow it.


def symmetries(model: BoundFactors, state: Callable[[str], NDArray[np.float64]]) -> list[Symmetry]:
    """Return the mixtures whose labels can switch. `state` gives the flat values of an array."""
    candidates = components_of(model) + sorted_vectors(model)
    if not candidates or any(_terms(model, x) > _MAX_TERMS for _, x in model.pieces):
        return []
    try:
        here = _at_state(model, state)
        return list(filter(None, (_symmetry(model, x, here) for x in candidates)))
    except GibbousError:  # A computed node is not a number.
        return []


def _symmetry(model: BoundFactors, components: Components, here: Store) -> Symmetry | None:
    log_density, tied, fixed = _log_density(model, here), set[str](), set(components.names)
    numbers = np.arange(components.count)
    for order in np.r_[1, 0, numbers[2:]], np.roll(numbers, 1):

        def expected(name: str, order: NDArray[np.int64] = order) -> NDArray[np.float64]:
            values = here.values(name).reshape(1, *here.shape(name))
            return components.renumbered(name, values, order[None]).reshape(-1)

        there = _at_state(model, expected)
        gap = abs(_log_density(model, there) - log_density)
        if not (math.isfinite(log_density) and gap <= _ROUNDING * (1 + abs(log_density))):
            return None
        tied |= {x for x in here.definitions if not _is_same(there.values(x), expected(x))}
        fixed &= {x for x in tied if _is_same(there.values(x), here.values(x))}
    if any(x.name in tied for _, x in model.pieces):
        return None
    kept = replace(
        components,
        labels={x: first for x, first in components.labels.items() if x not in tied},
        axes={x: axes for x, axes in components.axes.items() if x not in tied},
        shares=[x for x in components.shares if x not in tied],
    )
    return Symmetry(kept, sorted(tied - fixed))


def _is_same(a: NDArray[np.float64], b: NDArray[np.float64]) -> bool:
    return bool(np.allclose(a, b, rtol=1e-7, atol=1e-12, equal_nan=True))


def _at_state(model: BoundFactors, state: Callable[[str], NDArray[np.float64]]) -> Store:
    names = {x.name for role, x in model.pieces if role is not Role.OBSERVED}
    is_sampled = {
        name: np.isin(model.store.values(name + ROLE_SUFFIX), (Role.UNKNOWN, Role.PARTLY_OBSERVED))
        for name in names
    }
    return model.binding.at_state({x: np.where(is_sampled[x], state(x), np.nan) for x in names})


def _terms(model: BoundFactors, factor: Stochastic) -> int:
    reads = occurrences(model.row_density(factor), model.store.table(factor))
    return max((x.table.size for x in reads), default=0)


def _log_density(model: BoundFactors, store: Store) -> float:
    tables = ((store.table(x), model.row_density(x)) for _, x in model.pieces)
    return sum(float(table.flat(table.evaluate(x)).sum()) for table, x in tables)
