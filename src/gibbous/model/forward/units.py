"""What new data mean for a fitted model: which units are other units, and which summaries stay.

Two axes count the same *units* if one loop runs along both, as `i` does in `y[i] ~ dpois(x[i])`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gibbous.algebra.expressions import (
    Array,
    Binder,
    Counter,
    Expr,
    Extent,
    Reduce,
    Ref,
    multiply,
    operands,
)
from gibbous.algebra.rewrite import map_children, names_in, transform, walk
from gibbous.errors import GibbousError
from gibbous.model.axes import Place
from gibbous.model.links import joined
from gibbous.model.statements import Statement, Values
from gibbous.model.store import Store
from gibbous.model.tables import Floats

FITTED = "#fitted"


def uses(x: Expr, counters: Collection[Counter]) -> Iterator[tuple[Counter, Place]]:
    """Yield each axis in an expression that is subscripted by one of some counters."""
    if isinstance(x, Ref):
        yield from ((k, (x.name, axis)) for axis, k in enumerate(x.indices) if k in counters)  # type: ignore[misc]
    inside = x.counters.intersection(counters) if isinstance(x, Binder) else counters
    for child in x.children:
        yield from uses(child, inside)


def overlap(first: Sequence[int], second: Sequence[int]) -> tuple[slice, ...]:
    """Return the slices that arrays of two shapes have in common."""
    return tuple(slice(min(a, b)) for a, b in zip(first, second, strict=True))


class Units:
    """The kinds of unit in a fitted model. `outcomes` names the arrays that will be predicted."""

    def __init__(
        self, statements: Sequence[Statement], store: Store, outcomes: Collection[str]
    ) -> None:
        self._store, tied = store, list[set[Place]]()
        for s in statements:
            shared: dict[tuple[Counter, int], set[Place]] = {}
            for x in (s.element, *s.inputs_by_element):
                for counter, place in uses(x, s.domain.counters | s.axes.counters):
                    shared.setdefault((counter, self._length(place)), set()).add(place)
            tied += shared.values()
        self._kinds = {place: kind for kind in map(frozenset, joined(tied)) for place in kind}
        self.observed = {x for name in outcomes for kind in self._of(name) for x in kind}

    def _length(self, place: Place) -> int:
        return self._store.shape(place[0])[place[1]]

    def _of(self, name: str) -> set[frozenset[Place]]:
        return {kind for place, kind in self._kinds.items() if place[0] == name}

    def summarised(self, names: Collection[str], drawn: Collection[str]) -> set[Place]:
        """Return the axes of some arrays along which a sum describes the fitted sample."""
        return {
            place
            for place, kind in self._kinds.items()
            if place[0] in names
            and any(name in drawn for name, _ in kind)
            and (place in self.observed or len(self._store.shape(place[0])) == 1)
        }

    def renewed(self, latent: Collection[str], data: Values) -> set[str]:
        """Return the latent arrays whose units the new data replace, and do not just extend."""
        replaced = set()
        for name, values in data.items():
            kinds = self._of(name)
            kinds = {kind for kind in kinds if kind <= self.observed} or kinds
            if kinds and name in self._store.data and not self.continues(name, values, gaps=True):
                replaced |= {other for other in latent if kinds <= self._of(other)}
        return replaced

    def continues(self, name: str, values: np.ndarray, gaps: bool = False) -> bool:
        """Say whether new values agree with the old where both reach, but for any new `gaps`."""
        old = self._store.array(name)
        new = values.reshape(values.shape + (1,) * (old.ndim - values.ndim))
        if new.ndim != old.ndim:
            return False
        old, new = (x[overlap(old.shape, new.shape)] for x in (old, new))
        return bool(((old == new) | np.isnan(new) & (np.isnan(old) | gaps)).all())

    def shape_after(self, name: str, data: Values) -> tuple[int, ...]:
        """Return the shape that an array must have to follow the lengths of the new data."""
        lengths = list(self._store.shape(name))
        for axis in range(len(lengths)):
            for other, k in self._kinds.get((name, axis), ()):
                if other in data:
                    lengths[axis] = (*data[other].shape, *[1] * (k + 1))[k]
        return tuple(lengths)

    def check_lengths(self, store: Store, names: Collection[str]) -> None:
        """Check that axes over the same units still agree, or old values would be mixed in."""
        for kind in set(self._kinds.values()):
            lengths = {store.shape(x)[k]: x for x, k in sorted(kind) if x in names}
            if len(lengths) > 1:
                (n, first), (m, second), *_ = lengths.items()
                cause = f"{first} and {second} ran over the same units, "
                cause += f"but now {first} has {n} and {second} has {m}"
                cure = "Give new values for every array along that axis, and for its count."
                raise GibbousError(cause, cure=cure)


class Summaries:
    """Rewrites statements so that summaries of the data, such as `mean(x[])`, stay as fitted.

    A slope was learnt for `x[i] - mean(x[])` with the old mean, and a new one would change what it
    means. A summary runs along one of `summed`, and is the same all along each of `units`.
    """

    def __init__(self, store: Store, summed: Collection[Place], units: Collection[Place]) -> None:
        self._store, self._summed, self._units = store, summed, units
        self._named: set[str] = set()  # The arrays that hold summaries.
        self.data: dict[str, Floats] = {}  # The old arrays, as the new statements read them.

    def kept_in(self, statements: Sequence[Statement]) -> list[Statement]:
        """Return the statements with each summary reading the fitted arrays, kept in `data`."""
        while True:
            count, rewritten = len(self._named), list(map(self._statement, statements))
            if len(self._named) == count:
                return rewritten

    def _statement(self, statement: Statement) -> Statement:
        varying = self._along_units(statement.domain.counters, statement.node, *statement.inputs)
        rewritten = statement.map_inputs(lambda x: self._kept(x, varying))
        read = names_in(rewritten.inputs)
        if read and all(name.endswith(FITTED) for name in read):
            self._named.add(statement.name)
        return rewritten

    def _along_units(self, counters: Collection[Counter], *roots: Expr) -> set[Counter]:
        return {k for x in roots for k, place in uses(x, counters) if place in self._units}

    def _kept(self, x: Expr, varying: set[Counter]) -> Expr:
        """Point summaries at the old data, with constant factors such as the divisor of a mean."""
        factors = operands("multiply", x)
        fixed = [y for y in factors if not y.counters & varying and self._is_constant(y)]
        if not isinstance(x, Array) and any(map(self._summarises, fixed)):
            others = (self._kept(y, varying) for y in factors if y not in fixed)
            kept = [*(transform(y, self._old) for y in fixed), *others]
            return multiply(*kept) if kept[1:] else kept[0]
        if isinstance(x, Binder):
            varying = varying | self._along_units(x.domain.counters, x.body)
        return map_children(x, lambda child: self._kept(child, varying))

    def _is_constant(self, x: Expr) -> bool:
        read = {y.name for y in walk(x) if isinstance(y, Ref)}
        return not any(np.isnan(self._store.values(name)).any() for name in read)

    def _summarises(self, x: Expr) -> bool:
        sums = (y for y in walk(x) if isinstance(y, Reduce))
        places = (place for y in sums for _, place in uses(y.body, y.domain.counters))
        return any(place in self._summed for place in places) or bool(names_in([x]) & self._named)

    def _old(self, x: Expr) -> Expr:
        if not isinstance(x, Ref | Extent):
            return x
        self.data[x.name + FITTED] = self._store.array(x.name)
        return replace(x, name=x.name + FITTED)
