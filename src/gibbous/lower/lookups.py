"""Following planned lookups in tables, and drawing blocks of variables from what they find."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Value, Variable
from gibbous.lower.elimination import Eliminator
from gibbous.model.sparse.lookups import Blocks, Lookups


class Tables(NamedTuple):
    """The entries of some tables, and each variable's position among its values, from 0."""

    code: Function
    entries: Memory
    positions: Memory

    @contextmanager
    def read(self, lookups: Lookups, t: Value) -> Iterator[tuple[Value, Value]]:
        """Loop over the entries of one lookup, with the number and the value of each."""
        code = self.code
        given = Variable(code.real(0))
        with code.loop_over_run(lookups.given, t) as n:
            step = code.table(lookups.given_steps.astype(float))[n]
            given.add(self.positions[code.table(lookups.given_variables)[n]] * step)
        first, table = given.value.to_integer(), self.entries + code.table(lookups.bases)[t]
        offsets = code.table(lookups.offsets) + code.table(lookups.patterns)[t]
        typical = lookups.sizes.sum() / max(len(lookups.sizes), 1)
        with code.loop(code.table(lookups.sizes)[t].typically(typical)) as e:
            yield e, (table + offsets[e])[first]

    def draw_blocks(self, blocks: Blocks, stream: Stream) -> None:
        """Draw each block in turn by variable elimination, from tables of logarithms."""
        code, count = self.code, len(blocks.buckets) - 1
        with code.loop(code.number(count)) as b:
            buckets, typical = code.table(blocks.buckets), len(blocks.variables) / max(count, 1)
            start, stop = buckets[b].typically(0), buckets[b + 1].typically(typical)
            eliminator = Eliminator(code, blocks.elimination, run=(start, stop))
            with code.loop_over_run(blocks.runs, b) as t:
                copy = eliminator.tables + code.table(blocks.places)[t]
                with self.read(blocks.lookups, t) as (e, entry):
                    copy[e] = entry
            eliminator.pass_messages()
            drawn = eliminator.draw(stream)
            with code.loop(stop, start) as k:
                self.positions[code.table(blocks.variables)[k]] = drawn[k]
