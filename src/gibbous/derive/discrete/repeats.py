"""Stored arrays that repeat themselves, such as one transition matrix for every animal and year.

An array's *row axes* are those whose subscripts the data settle in each row of whatever reads it.
Each place along them has a *slice*. Slices that are the same functions of the unknowns are alike,
and the first of them can be read, and computed, for all.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from gibbous.algebra.expressions import ONE, Expr, Ref, equal
from gibbous.algebra.rewrite import at, refs, transform
from gibbous.model import duplicates
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Statement

S = TypeVar("S", bound=Statement)


class Repeats:
    """For some factors. The slices of an array that other factors read too are all computed."""

    def __init__(self, model: BoundFactors, factors: Iterable[Statement]) -> None:
        self._store, factors = model.store, list(factors)
        statements = [s for step in model.stored_steps for s in step.statements]
        read = set().union(*(x.unknowns for x in factors))
        self._names = sorted(model.with_indirect_inputs(read) & {s.name for s in statements})
        for name in self._names:  # Constants are alike by value, and all else is at first unique.
            values = self._store.values(name)
            kinds = np.unique(values, return_inverse=True, equal_nan=False)[1]
            self._store.under_name(f"{name}#kind", like=name)[:] = kinds
        for step in model.stored_steps:
            if step.order is None and step.statements[0].name in self._names:
                self._compare_elements(step.statements[0])
        self._axes = {
            name: axes
            for name in self._names
            if self._find_firsts(name, axes := self._row_axes(name, [*factors, *statements]))
        }
        shared = set().union(*(x.unknowns for _, x in model.pieces if x not in factors))
        self.thinned = self._axes.keys() - shared

    def _compare_elements(self, statement: Statement) -> None:
        def by_kind(x: Expr) -> Expr:
            if not isinstance(x, Ref) or x.name not in self._names or x.is_known:
                return x
            is_settled = not any(index.unknowns for index in x.indices)
            return Ref(x.name, (Ref(f"{x.name}#kind", x.indices, True),)) if is_settled else x

        table, kinds = self._store.elements(statement), self._store.values(f"{statement.name}#kind")
        value = at(statement.inputs[0], *statement.axes.indices)
        firsts, own = duplicates.unique_rows([transform(value, by_kind)], table)
        positions = table.flat_positions(statement.element)
        kinds[positions] = kinds[positions[firsts]][own]

    def _row_axes(self, name: str, statements: Iterable[Statement]) -> list[int]:
        varying = {
            axis
            for statement in statements
            for ref in refs(statement.element, *statement.inputs)
            if ref.name == name
            for axis, index in enumerate(ref.indices)
            if index.unknowns or index.counters - statement.domain.counters
        }
        return [axis for axis in range(len(self._store.shape(name))) if axis not in varying]

    def _find_firsts(self, name: str, axes: list[int]) -> bool:
        """Note where the first slice that is like each one lies, if that saves much."""
        store, front = self._store, list(range(len(axes)))
        lengths = tuple(store.shape(name)[axis] for axis in axes)
        kinds = store.values(f"{name}#kind").reshape(store.shape(name))
        slices = np.moveaxis(kinds, axes, front).reshape(np.prod(lengths, dtype=int), -1)
        is_defined = np.zeros(kinds.size, bool)
        for statement in store.definitions[name]:
            is_defined[store.positions(statement)] = True
        is_defined |= ~np.isnan(store.values(name))
        used = np.moveaxis(is_defined.reshape(kinds.shape), axes, front).reshape(slices.shape)
        firsts, own = duplicates.distinct(np.where(used, slices, -1).T, len(slices))
        if not axes or len(firsts) > duplicates.MAX_UNIQUE_SHARE * used.any(axis=1).sum():
            return False
        for axis, index in zip(axes, np.unravel_index(firsts[own], lengths), strict=True):
            spread = np.expand_dims(index.reshape(lengths), tuple({*range(kinds.ndim)} - {*axes}))
            store.under_name(f"{name}#{axis}", like=name).reshape(kinds.shape)[:] = spread + 1
        return True

    def _first(self, x: Expr) -> Expr:
        if not isinstance(x, Ref) or x.name not in self._axes:
            return x
        axes = self._axes[x.name]
        place = tuple(index if axis in axes else ONE for axis, index in enumerate(x.indices))
        return x.with_children(
            [
                Ref(f"{x.name}#{axis}", place, is_known=True) if axis in axes else index
                for axis, index in enumerate(x.indices)
            ]
        )

    def redirected(self, statement: S) -> S:
        """Reading only the first slice of each kind."""
        if self._axes.keys().isdisjoint(statement.unknowns):
            return statement
        return statement.map_inputs(lambda x: transform(x, self._first))

    def needed(self, statement: S) -> S:
        """The rows of a stored statement that redirected ones read."""
        if statement.name not in self.thinned:
            return self.redirected(statement)
        pairs = zip(self._first(statement.element).children, statement.element.indices, strict=True)
        return self.redirected(statement).where(*(equal(a, b) for a, b in pairs if a != b))
