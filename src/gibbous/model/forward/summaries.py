"""Keeping summaries of the fitted data, such as `mean(x[])`, at the values that they had.

A slope was learnt for `x[i] - mean(x[])` with the old mean. The new one would change what it means.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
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
from gibbous.model.axes import Place
from gibbous.model.forward.units import uses
from gibbous.model.statements import Statement
from gibbous.model.store import Store
from gibbous.model.tables import Floats

FITTED = "#fitted"


class Summaries:
    """A summary runs along one of `summed`, and is the same all along each of `units`."""

    def __init__(self, store: Store, summed: Collection[Place], units: Collection[Place]) -> None:
        self._store, self._summed, self._units = store, summed, units
        self._named: set[str] = set()  # The arrays that hold summaries.
        self.data: dict[str, Floats] = {}  # The old arrays, as the new statements read them.

    def kept_in(self, statements: Sequence[Statement]) -> list[Statement]:
        while True:
            count, found = len(self._named), list(map(self._statement, statements))
            if len(self._named) == count:
                return found

    def _statement(self, statement: Statement) -> Statement:
        varying = self._along_units(statement.domain.counters, statement.node, *statement.inputs)
        found = statement.map_inputs(lambda x: self._kept(x, varying))
        read = names_in(found.inputs)
        if read and all(name.endswith(FITTED) for name in read):
            self._named.add(statement.name)
        return found

    def _along_units(self, counters: Collection[Counter], *roots: Expr) -> set[Counter]:
        return {k for x in roots for k, place in uses(x, counters) if place in self._units}

    def _kept(self, x: Expr, varying: set[Counter]) -> Expr:
        """The divisor of a mean is a factor beside its sum, so constant factors go with it."""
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
