"""Expressions as lane code, at one row of a table.

A frame remembers the values that it has computed, and hands them down to the loops inside it. Such
a loop is a generator, which yields the frame of its body once, and closes the loop when resumed.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gibbous.algebra.expressions import Counter, Domain, Expr, Ref
from gibbous.lanes import across
from gibbous.lanes.arrays import Block
from gibbous.lanes.program import Function
from gibbous.lanes.values import Value, Variable
from gibbous.lower.arithmetic import computed
from gibbous.lower.elements import positions_by_hand
from gibbous.lower.forms import Forms
from gibbous.lower.motion import movable_parts
from gibbous.lower.rows import PLAINLY, Manner, Row
from gibbous.lower.state import State
from gibbous.lower.sums import Staged, compute_sums
from gibbous.lower.tabulation import Tabulated, tabulate
from gibbous.model.duplicates import MergedRows
from gibbous.model.tables import Table
from gibbous.primitives.logic import truth


@dataclass(frozen=True)
class Frame:
    state: State
    row: Row
    forms: Forms
    known: dict[Expr, Any] = field(default_factory=dict)  # Values, and the blocks of arrays.
    tabulated: dict[Expr, Tabulated] = field(default_factory=dict)
    staged: dict[Expr, Staged] = field(default_factory=dict)

    @staticmethod
    def root(state: State, code: Function) -> Frame:
        return Frame(state, Row(code, state.model.store.root), Forms(state.model.facts))

    @property
    def code(self) -> Function:
        return self.row.code

    def inner(
        self,
        row: Row | None = None,
        changed: Collection[str] = (),
        counters: frozenset[Counter] = frozenset(),
    ) -> Frame:
        """For a nested block. It forgets what depends on changed arrays or on new counters."""
        hidden = counters & self.row.table.counters.keys()
        known = {
            x: value
            for x, value in self.known.items()
            if x.unknowns.isdisjoint(changed) and not x.counters & counters
        }
        tabulated = {
            x: found
            for x, found in self.tabulated.items()
            if found.inputs.isdisjoint(changed) and not x.counters & hidden
        }
        return Frame(self.state, row or self.row, self.forms.copy(), known, tabulated, self.staged)

    def given(self, ref: Ref, value: Value) -> Frame:
        """One in which a reference has this value, whatever the state holds."""
        frame = self.inner(changed=[ref.name])
        frame.known[ref] = value
        return frame

    # Loops

    def is_hot(self, table: Table) -> bool:
        """Say whether a loop over a table is long enough to have short routines written out."""
        return table.size >= self.state.model.heuristics.min_hot_rows

    def each(
        self,
        domain: Domain,
        uses: Iterable[Expr] = (),
        changed: Collection[str] = (),
        merged: MergedRows | None = None,
        manner: Manner = PLAINLY,
    ) -> Iterator[Frame]:
        """Loop over a domain, whose `masks` are left to the caller.

        The parts of `uses` that the body leaves as they are, for all it has `changed`, come first.
        """
        table = merged.nest.table if merged else self.row.table.under(domain)
        if table.size and domain.loops:
            self.hoist(uses, domain.counters, changed, table)
        was_hot = self.code.is_hot
        self.code.is_hot = self.is_hot(table)
        for row in self.row.each(domain, merged, manner):
            yield self.inner(row, changed, domain.counters)
        self.code.is_hot = was_hot

    def between(
        self,
        table: Table,
        start: Value,
        stop: Value,
        uses: Iterable[Expr],
        changed: Collection[str],
    ) -> Iterator[Frame]:
        """From the root, loop over a run of a table's rows."""
        self.hoist(uses, frozenset(table.counters), changed)
        self.code.is_hot = self.is_hot(table)
        is_run = start.typical is None  # Of any length, which only the caller knows.
        apart = self.code.meter.apart(self.code.row_work) if is_run else contextlib.nullcontext()
        with apart, self.code.loop(stop, start) as number:
            yield self.inner(Row(self.code, table.flattened, (number,)), changed)

    def over(
        self, table: Table, uses: Iterable[Expr] = (), changed: Collection[str] = ()
    ) -> Iterator[Frame]:
        """From the root, loop over all of a table's rows."""
        code = self.code
        return self.between(table, code.integer(0), code.number(table.size), uses, changed)

    def hoist(
        self,
        uses: Iterable[Expr],
        counters: frozenset[Counter],
        changed: Collection[str],
        table: Table | None = None,
    ) -> None:
        """Compute here what a coming loop, over some counters, would find the same in each pass."""

        def stays(x: Expr) -> bool:
            return x.unknowns.isdisjoint(changed)

        uses = list(uses)
        found = (movable_parts(x, stays, self.forms, counters) for x in uses)
        self.values(*dict.fromkeys(itertools.chain.from_iterable(found)))
        if table:
            for x in uses:
                tabulate(self, x, counters, changed, table)

    # Values

    def values(self, *expressions: Expr) -> list[Any]:
        compute_sums(self, expressions)
        return [self.operand(x) for x in expressions]

    def reals(self, *expressions: Expr) -> list[Value]:
        return [value.to_real() for value in self.values(*expressions)]

    def real(self, x: Expr) -> Value:
        return self.reals(x)[0]

    def test(self, x: Expr) -> Value:
        (value,) = self.values(x)
        return truth(value)

    def real_operand(self, x: Expr) -> Value:
        value: Value = self.operand(x)
        return value.to_real()

    def operand(self, x: Expr) -> Any:
        """For a part of an expression whose sums `values` has already put into shared loops."""
        if x not in self.known:
            self.known[x] = computed(self, self.forms[x])
        return self.known[x]

    # Arrays

    def position(self, ref: Ref) -> Value:
        """Of a reference whose indices the data settle."""
        return self.row.integer(self.row.table.positions(ref))

    def write(self, ref: Ref, value: Value) -> None:
        memory = self.state.array(self.code, ref.name)
        if positions := positions_by_hand(self, ref):
            across.spread(memory, positions, value)
        else:
            memory[self.position(ref)] = value

    def blank(self, axes: Domain) -> Block:
        """Room for a vector or matrix with these axes."""
        lengths = self.row.table.evaluate(axes.loops[0].last).astype(np.int32)
        capacity = max(self.row.most_under(axes), 1)
        return Block(self.code.scratch(capacity), self.row.integer(lengths), capacity)

    def entries(
        self, axes: Domain, uses: Iterable[Expr] = (), changed: Collection[str] = ()
    ) -> Iterator[tuple[Frame, Value]]:
        """Loop over the elements of a vector or matrix, with their places in its block."""
        position = Variable(self.code.integer(0))
        for frame in self.each(axes, uses, changed):
            yield frame, position.value
            position.add(1)
