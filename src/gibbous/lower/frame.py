"""Expressions as lane code, at one row of a table.

Whatever the data settle is computed beforehand by NumPy and loaded from a column. A frame remembers
the values that it has computed, and hands them down to the loops inside it.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
import operator
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from gibbous.algebra.expressions import (
    ONE,
    Array,
    Binder,
    Call,
    Counter,
    Domain,
    Expr,
    Number,
    Reduce,
    Ref,
    call,
    is_test,
    power,
    split_power,
)
from gibbous.distributions.declaration import Block
from gibbous.lanes import across
from gibbous.lanes.program import Function
from gibbous.lanes.values import REAL, Memory, Value, Variable, clamp, floor
from gibbous.lower.forms import Forms
from gibbous.lower.motion import (
    is_block,
    is_branch,
    is_costly_call,
    movable_parts,
    sole_reference,
)
from gibbous.lower.primitives import ARRAY_PRIMITIVES, PRIMITIVES, constant_power
from gibbous.lower.rows import PLAINLY, Manner, Row
from gibbous.lower.state import State
from gibbous.lower.sums import Staged, compute_sums
from gibbous.model.alike import Merged
from gibbous.model.tables import Table

_MOST_SELECTED = 8  # An unknown index picks among this many by masks, and gathers beyond.
_HOT_ROWS = 8  # From this many rows, short routines are written out in the loop.
_SMALL_COLUMN = 100_000
_COMPARISONS = {"less": operator.lt, "at_most": operator.le, "equal": Value.equals}


def is_hot(table: Table) -> bool:
    return table.size >= _HOT_ROWS


class _Lookup(NamedTuple):
    """A function of one element of an array, tabulated for all its elements."""

    results: Memory
    element: Ref
    inputs: frozenset[str]


@dataclass(frozen=True)
class Frame:
    state: State
    row: Row
    forms: Forms
    known: dict[Expr, Any] = field(default_factory=dict)  # Values, and the blocks of arrays.
    lookups: dict[Expr, _Lookup] = field(default_factory=dict)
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
        lookups = {
            x: found
            for x, found in self.lookups.items()
            if found.inputs.isdisjoint(changed) and not x.counters & hidden
        }
        return Frame(self.state, row or self.row, self.forms.copy(), known, lookups, self.staged)

    def given(self, ref: Ref, value: Value) -> Frame:
        frame = self.inner(changed=[ref.name])
        frame.known[ref] = value
        return frame

    # Loops

    def each(
        self,
        domain: Domain,
        uses: Iterable[Expr] = (),
        changed: Collection[str] = (),
        merged: Merged | None = None,
        manner: Manner = PLAINLY,
    ) -> Iterator[Frame]:
        """Loop over a domain, whose `masks` are left to the caller.

        The parts of `uses` that the body leaves as they are, for all it has `changed`, come first.
        """
        table = merged.nest.table if merged else self.row.table.under(domain)
        if table.size and domain.loops:
            self.hoist(uses, domain.counters, changed, table)
        was_hot = self.code.is_hot
        self.code.is_hot = is_hot(table)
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
        self.code.is_hot = is_hot(table)
        is_run = start.typical is None  # Of any length, which only the caller knows.
        apart = self.code.meter.apart(self.code.row_work) if is_run else contextlib.nullcontext()
        with apart, self.code.loop(stop, start) as number:
            yield self.inner(Row(self.code, table.flattened, (number,)), changed)

    def hoist(
        self,
        uses: Iterable[Expr],
        counters: frozenset[Counter],
        changed: Collection[str],
        table: Table | None = None,
    ) -> None:
        def stays(x: Expr) -> bool:
            return x.unknowns.isdisjoint(changed)

        uses = list(uses)
        found = (movable_parts(x, stays, self.forms, counters) for x in uses)
        self.values(*dict.fromkeys(itertools.chain.from_iterable(found)))
        for x in uses if table else ():
            self._tabulate(x, counters, changed, table)

    def _tabulate(
        self, x: Expr, counters: frozenset[Counter], changed: Collection[str], table: Any
    ) -> None:
        """Take `log(tau[z[i]])`, say, once for each element of `tau`, if that is less work."""
        if not x.unknowns or x in self.lookups or x in self.known:
            return
        if is_costly_call(x) and (ref := sole_reference(x, counters)) is not None:
            size = len(self.state.model.store.values(ref.name))
            inputs = frozenset(
                {ref.name, *(y.name for y in _outside(x, ref) if isinstance(y, Ref))}
            )
            if inputs.isdisjoint(changed) and 2 * size * self.row.table.size <= table.size:
                results = self.code.workspace(size)
                with self.code.loop(self.code.number(size)) as position:
                    frame = replace(self.inner(), lookups={})  # They go by row, and this has none.
                    frame.known[ref] = self.state.array(self.code, ref.name)[position]
                    results[position] = frame.real(x)
                self.lookups[x] = _Lookup(results, ref, inputs)
                return
        if isinstance(x, Binder):
            if x.domain.counters & (counters | self.row.table.counters.keys()):
                return
            counters, table = counters | x.domain.counters, table.under(x.domain)
        for child in self.forms[x].children:
            self._tabulate(child, counters, changed, table)

    # Values

    def values(self, *expressions: Expr) -> list[Any]:
        compute_sums(self, expressions)
        return [self._value(x) for x in expressions]

    def reals(self, *expressions: Expr) -> list[Value]:
        return [value.to_real() for value in self.values(*expressions)]

    def real(self, x: Expr) -> Value:
        return self.reals(x)[0]

    def test(self, x: Expr) -> Value:
        (value,) = self.values(x)
        return _truth(value)

    def _real(self, x: Expr) -> Value:
        value: Value = self._value(x)
        return value.to_real()

    def _value(self, x: Expr) -> Any:
        if x not in self.known:
            self.known[x] = self._computed(self.forms[x])
        return self.known[x]

    def _computed(self, x: Expr) -> Any:
        if isinstance(x, Number):
            return self.code.convert(x.value, REAL)
        if isinstance(x, Array):
            return self._block(x)
        if x in self.lookups:
            return self._element(*self.lookups[x][:2])
        if not x.unknowns and self._is_worth_a_column(x):
            return self._column(x)
        match x:
            case Ref(name, _, is_known):
                data = self.state.model.store.values(name)
                memory = self.code.table(data) if is_known else self.state.array(self.code, name)
                return self._element(memory, x)
            case Reduce():
                compute_sums(self, [x])
                return self.known[x]
            case Call("add", terms):
                return functools.reduce(operator.add, map(self._real, self._gathered("add", terms)))
            case Call("multiply", factors):
                return self._product(factors)
            case Call("pow", (base, Number(exponent))):
                size = constant_power(self._real(base), abs(exponent))
                return size if exponent > 0 else 1 / size
            case Call("ifelse", (test, yes, no)):
                if is_branch(x) and not self.row.hand:
                    return self._branch(test, yes, no)
                return _truth(self._value(test)).select(self._real(yes), self._real(no))
            case Call(function, (Array() as array, *indices)):
                if not indices:
                    return ARRAY_PRIMITIVES[function](self._value(array))
                block = self._value(Call(function, (array,)))
                return block.memory[self.place_in(block, indices)]
            case Call(function, arguments):
                if is_test(x):
                    return self._test(function, arguments)
                return PRIMITIVES[function](*map(self._real, arguments))
        raise TypeError(x)

    def _test(self, function: str, arguments: Sequence[Expr]) -> Value:
        if function in _COMPARISONS:
            return _COMPARISONS[function](*map(self._real, arguments))  # type: ignore[no-any-return]
        if function == "is_integer":
            return floor(value := self._real(arguments[0])).equals(value)
        truths = [_truth(self._value(x)) for x in arguments]
        if function == "not":
            return ~truths[0]
        return functools.reduce(operator.and_ if function == "and" else operator.or_, truths)

    def _branch(self, test: Expr, yes: Expr, no: Expr) -> Value:
        result = Variable(self.code.real(0))
        for condition, value in ((test, yes), (call("not", test), no)):
            if value != Number(0.0):
                for frame in self.each(Domain((), (condition,))):
                    result.set(frame.real(value))
        return result.value

    def _product(self, factors: Sequence[Expr]) -> Value:
        above, below = [], []
        for factor in factors:
            base, exponent = split_power(factor)
            is_ready = factor in self.known or factor in self.lookups
            if isinstance(exponent, Number) and exponent.value < 0 and not is_ready:
                below.append(power(base, -exponent))
            else:
                above.append(factor)
        tests = [x for x in above if is_test(x) and x.unknowns]
        above = self._gathered("multiply", [x for x in above if x not in tests]) or [ONE]
        product = functools.reduce(operator.mul, map(self._real, above))
        if below:
            product /= functools.reduce(operator.mul, map(self._real, below))
        for k, factor in enumerate(above):
            others = [*above[:k], *above[k + 1 :]]
            is_risky = any(map(self._may_be_zero, below)) or any(map(self.may_be_infinite, others))
            if is_risky and self._may_be_zero(factor):
                product = self._real(factor).equals(0.0).select(0.0, product)
        for test in tests:
            product = _truth(self._value(test)).select(product, 0.0)
        return product

    def _may_be_zero(self, x: Expr) -> bool:
        if not x.unknowns and self._is_worth_a_column(x):
            return not self.row.table.evaluate(x).all()
        values = self.state.model.facts.interval(x)
        return values.lowest <= 0 <= values.highest

    def may_be_infinite(self, x: Expr) -> bool:
        if not x.unknowns and self._is_worth_a_column(x):
            return not np.isfinite(self.row.table.evaluate(x)).all()
        if isinstance(x, Ref):  # A drawn value is finite.
            return x.name in self.state.model.stored
        if isinstance(x, Binder) or (is_costly_call(x) and x.function != "ilogit"):  # type: ignore[attr-defined]
            return True
        return any(map(self.may_be_infinite, x.children))

    # Data

    def _cells(self, x: Expr) -> int:
        counters = self.row.table.counters
        return math.prod(np.broadcast_shapes(*(counters[c].shape for c in x.counters)))

    def _is_worth_a_column(self, x: Expr) -> bool:
        """Not for `x[i] * t[j]`, say, whose column would be far larger than its data."""
        if not isinstance(x, Call) or x.function not in ("add", "multiply"):
            return not is_block(x)
        return self._cells(x) <= max(_SMALL_COLUMN, *map(self._cells, x.arguments))

    def _gathered(self, function: str, parts: Sequence[Expr]) -> list[Expr]:
        """The operands of a sum or product, with those that the data settle as one."""
        fixed = tuple(x for x in parts if not x.unknowns)
        if len(fixed) < 2 or not self._is_worth_a_column(joined := Call(function, fixed)):
            return list(parts)
        return [joined, *(x for x in parts if x.unknowns)]

    def _column(self, x: Expr) -> Value:
        table = self.row.table
        if isinstance(x, Ref) and self._cells(x) > _SMALL_COLUMN:  # Read it where it is.
            position = self.row.linear(table.positions(x))
            if position is not None:
                return self.code.table(self.state.model.store.values(x.name))[position]
        return self.row.real(table.evaluate(x))

    # Arrays

    def position(self, ref: Ref) -> Value:
        """Of a reference whose indices the data settle."""
        return self.row.integer(self.row.table.positions(ref))

    def write(self, ref: Ref, value: Value) -> None:
        memory = self.state.array(self.code, ref.name)
        if positions := self.positions_by_hand(ref):
            across.spread(memory, positions, value)
        else:
            memory[self.position(ref)] = value

    def positions_by_hand(self, ref: Ref) -> list[Value]:
        """None unless rows are dealt, and the data settle a position that goes with the row."""
        if not self.row.hand or any(index.unknowns for index in ref.indices):
            return []
        return self.row.by_hand(self.row.table.positions(ref))

    def _indices(self, ref: Ref) -> tuple[Value, list[tuple[Value, int, int]]]:
        """The first position that it can have, and each index that moves, with length and step."""
        shape = self.state.model.store.shape(ref.name)
        first = self.position(ref.with_children([ONE if x.unknowns else x for x in ref.indices]))
        return first, [
            (self._real(index), shape[axis], math.prod(shape[axis + 1 :]))
            for axis, index in enumerate(ref.indices)
            if index.unknowns
        ]

    def place(self, ref: Ref) -> Value:
        """An index that depends on an unknown is clamped, so no lane goes outside the array."""
        (first, moving), number = self._indices(ref), self.code.number
        steps = (clamp(k - 1, 0.0, number(n - 1.0)) * number(float(step)) for k, n, step in moving)
        return (
            first + functools.reduce(operator.add, steps).varying().to_integer()
            if moving
            else first
        )

    def _element(self, memory: Memory, ref: Ref) -> Value:
        if positions := self.positions_by_hand(ref):
            return across.gather(memory, positions)
        shape = self.state.model.store.shape(ref.name)
        if (
            math.prod(n for n, x in zip(shape, ref.indices, strict=True) if x.unknowns)
            > _MOST_SELECTED
        ):
            return memory[self.place(ref)]
        first, moving = self._indices(ref)
        if first.is_varying:
            return memory[self.place(ref)]
        return _selected(memory + first, moving)

    def place_in(self, block: Block, indices: Sequence[Expr]) -> Value:
        position, last = self.code.integer(0), (block.length - 1).to_real()
        for index in indices:
            own = clamp(self._real(index) - 1, 0.0, last).to_integer()
            position = position * block.length + own
        return position

    def blank(self, axes: Domain) -> Block:
        lengths = self.row.table.evaluate(axes.loops[0].last).astype(np.int32)
        capacity = max(self.row.most_under(axes), 1)
        return Block(self.code.workspace(capacity), self.row.integer(lengths), capacity)

    def entries(
        self, axes: Domain, uses: Iterable[Expr] = (), changed: Collection[str] = ()
    ) -> Iterator[tuple[Frame, Value]]:
        """Loop over the elements of a vector or matrix, with their places in its block."""
        position = Variable(self.code.integer(0))
        for frame in self.each(axes, uses, changed):
            yield frame, position.value
            position.add(1)

    def _block(self, array: Array) -> Block:
        block = self.blank(array.domain)
        for frame, position in self.entries(array.domain, [array.body]):
            block.memory[position] = frame.real(array.body)
        return block


def _truth(value: Value) -> Value:
    return ~value.equals(0.0) if value.kind == REAL else value


def _selected(memory: Memory, indices: Sequence[tuple[Value, int, int]]) -> Value:
    if not indices:
        return memory[0]
    (index, length, step), *rest = indices
    result = _selected(memory, rest)
    for k in range(1, length):
        result = (index > float(k)).select(_selected(memory + k * step, rest), result)
    return result


def _outside(x: Expr, part: Expr) -> Iterator[Expr]:
    if x != part:
        yield x
        for child in x.children:
            yield from _outside(child, part)
