"""A row of a table in generated code: loops over rows, and loads from NumPy columns."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gibbous.algebra.expressions import Array, Binder, Domain, Expr
from gibbous.algebra.rewrite import counters_of
from gibbous.lanes import across
from gibbous.lanes.program import Function, Part
from gibbous.lanes.values import Memory, Value, maximum, minimum
from gibbous.model import duplicates
from gibbous.model.duplicates import MergedRows
from gibbous.model.tables import Column, Table, masks
from gibbous.tracing import traceably


class Manner(NamedTuple):
    """How a loop is run."""

    most_unrolled: int = 0  # Runs of no more rows get a copy of the block for each, and no loop.
    hands: int = 1  # The lanes of one chain among which its rows are dealt.
    part: Part | None = None  # Only so much of it is run.


PLAINLY = Manner()


class Hand(NamedTuple):
    """Where rows are *dealt* among a chain's lanes, each lane is at the next row along an axis.

    A lane that is past the last row is not live.
    """

    table: Table
    axis: int
    among: int
    is_live: Value


@dataclass(frozen=True)
class Row:
    """`indices` are uniform integers, one for each axis of the table."""

    code: Function
    table: Table
    indices: tuple[Value, ...] = ()
    copies: Column | None = None  # If its table is merged.
    hand: Hand | None = None

    @property
    def number(self) -> Value:
        """Its place among all the rows."""
        return self.integer(self.table.row_numbers) if self.hand else self._offset(self.table.shape)

    def merged(self, domain: Domain, terms: Sequence[Expr]) -> MergedRows | None:
        """For a sum of some terms over a domain."""
        if self.hand:
            return None
        return duplicates.merged(self.table.nest(domain), self.table.size, [*masks(domain), *terms])

    def weighted(self, term: Value) -> Value:
        """A term of the sum whose loop this row is in."""
        term = term if self.copies is None else term * self.real(self.copies)
        is_dealt_here = self.hand and self.hand.table is self.table
        return self.hand.is_live.select(term, 0.0) if self.hand and is_dealt_here else term

    def hands_for(self, table: Table, uses: Iterable[Expr], min_rows: float) -> int:
        """Among how many lanes the rows of a table under this one can be dealt, to good effect."""
        hands = self.code.program.target.hands
        is_long = table.size >= min_rows * hands * self.table.size
        return (
            hands if hands > 1 and is_long and not self.hand and all(map(_keeps_step, uses)) else 1
        )

    def each(
        self, domain: Domain, merged: MergedRows | None = None, manner: Manner = PLAINLY
    ) -> Iterator[Row]:
        """Emit loops over a domain around the caller's block, unless they never run."""
        nest, copies = merged[:2] if merged else (self.table.nest(domain), None)
        code, table = self.code, nest.table
        if not table.size:
            return
        is_divided = manner.hands > 1 or manner.part
        if nest.offsets is not None:
            starts, stops = (
                x.reshape(self.table.shape) for x in (nest.offsets[:-1], nest.offsets[1:])
            )
            if is_divided:
                ends = self.integer(starts), self.integer(stops)
                with self._divided(table, 0, *ends, manner) as own:
                    yield Row(code, table, (own[0],), copies, own[1])
            elif not self.hand and (stops - starts).max() <= manner.most_unrolled:
                yield from self._unrolled(table, starts, stops - starts, copies)
            else:
                with code.loop(self.integer(stops), self.integer(starts)) as index:
                    yield Row(code, table, (index,), copies, self.hand)
            return
        indices, hand = list(self.indices), self.hand
        longest = len(indices) + int(np.argmax([*table.shape[len(indices) :], 0]))
        with ExitStack() as loops:
            for axis, n in list(enumerate(table.shape))[len(indices) :]:
                if is_divided and axis == longest:
                    ends = code.integer(0), code.number(n)
                    index, hand = loops.enter_context(self._divided(table, axis, *ends, manner))
                else:
                    index = (
                        loops.enter_context(code.loop(code.number(n))) if n > 1 else code.integer(0)
                    )
                indices.append(index)
            yield Row(code, table, tuple(indices), None, hand)

    @contextmanager
    def _divided(
        self, table: Table, axis: int, start: Value, stop: Value, manner: Manner
    ) -> Iterator[tuple[Value, Hand | None]]:
        code, hands = self.code, manner.hands
        length = (stop - start).typical or 1
        if manner.part:  # This is a loop from the root, so it has the whole axis.
            multiple = manner.part.row_multiple
            length = -(-table.shape[axis] // (manner.part.among * multiple)) * multiple
            start = manner.part.number * code.number(length)
            stop = minimum(start + code.number(length), stop)
        rounds = maximum(stop - start + (hands - 1), 0) // hands
        with code.loop(rounds.typically(length / hands)) as done:
            index = start + done * hands
            is_live = across.turns(code, hands) < (stop - index)
            yield index, Hand(table, axis, hands, is_live) if hands > 1 else None

    def _unrolled(
        self, table: Table, starts: Column, lengths: Column, copies: Column | None
    ) -> Iterator[Row]:
        """The k-th rows of all the runs make a table of their own, in step with this one."""
        length, number = self.integer(lengths), self.number
        with ExitStack() as tests:
            for k in range(lengths.max()):
                if k >= lengths.min():
                    tests.enter_context(self.code.when(length > k, likely=True))
                rows = np.minimum(starts.ravel() + k, table.size - 1)
                own = None if copies is None else copies[rows]
                yield Row(self.code, table.take(rows), (number,), own)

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
        return self._load(column)

    def integer(self, column: Column) -> Value:
        found = self.linear(column)
        if found is None:
            found = self._load(column)
        return Value(self.code, found.ir).typically(float(column.mean()))

    def linear(self, column: Column) -> Value | None:
        """An integer column by arithmetic, if it rises evenly along each axis."""
        first, steps = int(column.flat[0]), []
        for axis in range(column.ndim):
            rises = np.diff(column, axis=axis)
            if rises.size and rises.min() != rises.max():
                return None
            steps.append(int(rises.flat[0]) if rises.size else 0)
        return (
            None if self.hand and steps and steps[self.hand.axis] else self._weighted(steps, first)
        )

    def by_hand(self, column: Column) -> list[Value]:
        """An integer column in the row of each hand, or nothing if they cannot differ."""
        if not (hand := self._hand_along(column)):
            return []
        table, start = self._turned(column, hand)
        return [table[start + k] for k in range(hand.among)]

    def _hand_along(self, column: Column) -> Hand | None:
        return self.hand if self.hand and column.ndim and column.shape[self.hand.axis] > 1 else None

    def _load(self, column: Column) -> Value:
        if hand := self._hand_along(column):
            return across.consecutive(*self._turned(column, hand), hand.among)
        return self.code.column(column)[self._offset(column.shape)]

    def _turned(self, column: Column, hand: Hand) -> tuple[Memory, Value]:
        """A table in which the hands' rows lie side by side, and the place of the first.

        Those past the end repeat the last row.
        """
        padding = [(0, 0)] * (column.ndim - 1) + [(0, hand.among - 1)]
        turned = np.pad(np.moveaxis(column, hand.axis, -1), padding, mode="edge")
        *steps, last = _steps(turned.shape)
        steps.insert(hand.axis, last)
        return self.code.column(turned), self._weighted(steps)

    def _offset(self, shape: Sequence[int]) -> Value:
        return self._weighted(_steps(shape))

    def _weighted(self, steps: Sequence[int], first: int = 0) -> Value:
        pairs = ((index, step) for index, step in zip(self.indices, steps, strict=False) if step)
        terms = [index if step == 1 else index * self.code.number(step) for index, step in pairs]
        terms += [self.code.number(first)] if first else []
        return functools.reduce(operator.add, terms) if terms else self.code.integer(0)


def _steps(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[k + 1 :]) * (n > 1) for k, n in enumerate(shape)]


def _keeps_step(x: Expr) -> bool:
    """Whether the loops that it takes are the same in every row, so that lanes can share them."""
    if isinstance(x, Binder) and (x.unknowns or isinstance(x, Array)):
        own = x.domain
        limits = (part for part in own.parts if part not in masks(own))
        if not own.loops or not counters_of(limits) <= own.counters:
            return False
    return all(map(_keeps_step, x.children))
