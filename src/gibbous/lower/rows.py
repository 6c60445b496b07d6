"""A row of a table in generated code: loops over rows, and loads from NumPy columns."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from gibbous.algebra.expressions import Domain, Expr
from gibbous.lanes.program import Function
from gibbous.lanes.values import Value
from gibbous.model import alike
from gibbous.model.alike import Merged
from gibbous.model.tables import Column, Table, masks
from gibbous.tracing import traceably


@dataclass(frozen=True)
class Row:
    """`indices` are uniform integers, one for each axis of the table."""

    code: Function
    table: Table
    indices: tuple[Value, ...] = ()
    copies: Column | None = None  # If its table is merged.

    @property
    def number(self) -> Value:
        """Its place among all the rows."""
        return self._offset(self.table.shape)

    def merged(self, domain: Domain, terms: Sequence[Expr]) -> Merged | None:
        """For a sum of some terms over a domain."""
        return alike.merged(self.table.nest(domain), self.table.size, [*masks(domain), *terms])

    def weighted(self, term: Value) -> Value:
        return term if self.copies is None else term * self.real(self.copies)

    def each(
        self, domain: Domain, merged: Merged | None = None, most_copies: int = 0
    ) -> Iterator[Row]:
        """Emit loops over a domain around the caller's block, unless they never run.

        Runs of no more than `most_copies` rows get a copy of the block for each, and no loop.
        """
        nest, copies = merged[:2] if merged else (self.table.nest(domain), None)
        code = self.code
        if not nest.table.size:
            return
        if nest.offsets is not None:
            starts, stops = (
                x.reshape(self.table.shape) for x in (nest.offsets[:-1], nest.offsets[1:])
            )
            for index in self._run(starts, stops, most_copies):
                yield Row(code, nest.table, (index,), copies)
            return
        with ExitStack() as loops:
            inner = [
                loops.enter_context(code.loop(code.number(n))) if n > 1 else code.integer(0)
                for n in nest.table.shape[len(self.indices) :]
            ]
            yield Row(code, nest.table, (*self.indices, *inner))

    def _run(self, starts: Column, stops: Column, most_copies: int) -> Iterator[Value]:
        code, lengths, start = self.code, stops - starts, self.integer(starts)
        if lengths.max() > most_copies:
            with code.loop(self.integer(stops), start) as index:
                yield index
            return
        yield from (start + k for k in range(lengths.min()))
        with ExitStack() as tests:
            length = self.integer(lengths)
            for k in range(lengths.min(), lengths.max()):
                tests.enter_context(code.when(length > k, likely=True))
                yield start + k

    def most_under(self, domain: Domain) -> int:
        """The greatest number of passes through a domain that one row makes."""
        nest = self.table.nest(domain)
        if nest.offsets is None:
            return nest.table.size // max(self.table.size, 1)
        return int(np.diff(nest.offsets).max(initial=0))

    def real(self, column: Column) -> Value:
        column = traceably(np.asarray, column, float)
        if column.size == 1 or column.min() == column.max():
            return self.code.number(column.min())
        return self.code.table(column)[self._offset(column.shape)]

    def integer(self, column: Column) -> Value:
        found = self.linear(column)
        if found is None:
            found = self.code.table(column)[self._offset(column.shape)]
        return Value(self.code, found.ir).typically(float(column.mean()))

    def linear(self, column: Column) -> Value | None:
        """An integer column by arithmetic, if it rises evenly along each axis."""
        first, steps = int(column.flat[0]), []
        for axis in range(column.ndim):
            rises = np.diff(column, axis=axis)
            if rises.size and rises.min() != rises.max():
                return None
            steps.append(int(rises.flat[0]) if rises.size else 0)
        return self._weighted(steps, first)

    def _offset(self, shape: Sequence[int]) -> Value:
        return self._weighted([math.prod(shape[k + 1 :]) * (n > 1) for k, n in enumerate(shape)])

    def _weighted(self, steps: Sequence[int], first: int = 0) -> Value:
        pairs = ((index, step) for index, step in zip(self.indices, steps, strict=False) if step)
        terms = [index if step == 1 else index * self.code.number(step) for index, step in pairs]
        terms += [self.code.number(first)] if first else []
        return functools.reduce(operator.add, terms) if terms else self.code.integer(0)
