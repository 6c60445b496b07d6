"""A long loop whose rows are independent, in parts that threads can share.

The parts depend on the loop's size alone and are added up in order, so threads change no draw.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from gibbous.algebra.expressions import Expr
from gibbous.lanes import across, random, team
from gibbous.lanes.program import Part
from gibbous.lanes.random import STREAM_WORDS, Stream
from gibbous.lanes.schema import Field, FieldRole
from gibbous.lanes.values import Memory, Operand, Value, Variable
from gibbous.lower.rows import PLAINLY, Manner
from gibbous.model.tables import Table

if TYPE_CHECKING:
    from gibbous.lower.frame import Frame

_MAX_PARTS = 64
_STREAM = Field("part#stream", FieldRole.SCRATCH, STREAM_WORDS, is_integer=True)


class Parts:
    """For a loop from the root over a table. Each part has some `results` to be added up."""

    def __init__(self, root: Frame, table: Table, uses: Iterable[Expr], results: int = 0) -> None:
        self._root, self._name = root, root.code.program.local_name()
        limits = root.state.model.heuristics
        affordable = table.size // max(limits.min_rows_for_result * results, 1)
        most = min(table.size // limits.min_rows_in_part, affordable, max(table.shape, default=1))
        self.count = min(2 ** max(most.bit_length() - 1, 0), _MAX_PARTS)
        self.hands = root.row.hands_for(table, uses, limits.min_rows_for_lane) if affordable else 1

    def __bool__(self) -> bool:
        """Whether this differs from the plain loop."""
        return self.count > 1 or self.hands > 1

    @contextmanager
    def each(self, argument: Operand = 0) -> Iterator[tuple[Frame, Manner]]:
        """The root of a function that gets the argument, and how it runs its rows."""
        state, caller = self._root.state, self._root.code
        with state.program.function() as code:
            multiple = state.model.heuristics.part_row_multiple
            code.part = Part(code.arguments[1], self.count, self._name, multiple)
            manner = Manner(hands=self.hands, part=code.part if self.count > 1 else None)
            yield self._root.root(state, code), manner
        if self.count > 1:
            team.run_parts(caller, code, self.count, argument)
        else:
            caller.call(code, argument)

    def add_up(self, key: Hashable, size: int, total: Memory) -> None:
        """Add to an array what the parts have left in their workspaces of a key."""
        code = self._root.code
        results, length = self._copies(code.keyed(size, key)), code.number(size)
        with code.loop(length) as k:
            whole = Variable(results[k])
            with code.loop(code.number(self.count), 1) as part:
                whole.add(results[part * length + k])
            total[k] += across.total(whole.value, self.hands)

    def _copies(self, field: Field) -> Memory:
        code = self._root.code
        return code.field(Part(code.integer(0), self.count, self._name).copies_of(field))

    def totals(self, key: Hashable, size: int) -> list[Value]:
        """The same for a few numbers."""
        found = self._root.code.scratch(size)
        for k in range(size):
            found[k] = 0.0
        self.add_up(key, size, found)
        return [found[k] for k in range(size)]

    @contextmanager
    def drawing(self, stream: Stream) -> Iterator[tuple[Frame, Manner, Stream]]:
        """`each`, with a generator for each part, and for each lane if rows are dealt."""
        if not self:
            yield self._root, PLAINLY, stream
            return
        code = self._root.code
        seeds = self._copies(_STREAM)
        with code.loop(code.number(self.count)) as part:
            random.spawn(stream, seeds + part * STREAM_WORDS, self.hands)
        with self.each() as (root, manner):
            words = root.code.field_of_part(_STREAM)
            yield root, manner, Stream(words, root.code.mask(True))
