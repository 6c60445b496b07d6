"""Gibbs sampling of a discrete Bayes net, by code that follows a list of tables.

Every step draws one node from a product of tables, with the other nodes at their values:

    p(x[v] = k | rest) ∝ Π_t table_t(x[v] = k, rest)

A Gibbs update, a step of backward sampling after variable elimination, and a forward draw all have
this form. Blocks of nodes are drawn jointly, by variable elimination in each sweep (Jensen,
Kjærulff and Kong 1995). Networks differ only in their `Layout`, so they share their machine code.

The state is `POSITIONS`. The probabilities from which the nodes are drawn are added up in `SUMS`,
for Rao-Blackwellised estimates of the marginal tables (Gelfand and Smith 1990).
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gibbous.lanes import random
from gibbous.lanes.choices import normalise, pick
from gibbous.lanes.program import Function, Program
from gibbous.lanes.schema import Field, FieldRole
from gibbous.lanes.values import Memory, Value, floor
from gibbous.lower.lookups import Tables
from gibbous.lower.state import Purpose, stream_of
from gibbous.model.nets.evidence import Posterior
from gibbous.model.nets.potentials import PotentialTable, exponentiate, product
from gibbous.model.sparse.elimination import Source, run_ends, steps_of
from gibbous.model.sparse.lookups import blocks, lookups

POSITIONS = "positions"  # The field with each node's position among its possible values.
SUMS = "sums"  # The field with each value's probabilities, added up over the draws that are kept.

_WORK_OF_AN_ENTRY = 30  # In the meter's units.
_MAX_MERGED = 1 << 11  # Entries. Larger tables would save lookups, but miss the cache.


class TableDraw(NamedTuple):
    """A draw of one node in proportion to a product, with the other nodes at their values."""

    variable: int
    potentials: Sequence[PotentialTable]


class Layout:
    """A network's sweep as flat arrays: one of the entries of all tables, and indices into it.

    A sweep draws the blocks, each of which is an order of elimination over the `potentials`, and
    then the `singles`. The `rest` of the nodes are drawn only when a draw is kept. A draw that
    `is_ready` looks up its probabilities, and any other adds up logarithms.
    """

    def __init__(
        self,
        posterior: Posterior,
        orders: Sequence[Sequence[int]],
        potentials: Sequence[PotentialTable],
        singles: Sequence[TableDraw],
        rest: Sequence[TableDraw],
        is_random_scan: bool,
    ) -> None:
        self._counts = counts = posterior.counts
        self._sources: dict[PotentialTable, Source] = {}
        self._size = 0
        draws = [*singles, *rest]
        prepared = [self._prepared(draw) for draw in draws]
        self.singles, self.is_random_scan = len(singles), is_random_scan
        self.variables = np.array([draw.variable for draw in draws])
        self.counts = np.array(counts)
        self.is_ready = np.array([is_ready for is_ready, _ in prepared])
        self.runs = run_ends(len(tables) for _, tables in prepared)  # Of each draw's lookups.
        pairs = zip(draws, prepared, strict=True)
        reads = [(self._source(x), [draw.variable]) for draw, (_, tables) in pairs for x in tables]
        self.lookups = lookups(counts, reads)
        self.blocks = blocks(counts, [*map(self._source, potentials if orders else ())], orders)
        self.entries = np.empty(self._size)
        while self._sources:
            potential, (base, _) = self._sources.popitem()
            self.entries[base : base + potential.table.size] = potential.table.ravel()
        # For each value of each variable in turn: the position of its state.
        self.firsts, self.states = run_ends(counts), np.concatenate(posterior.values)

    @property
    def sweep_work(self) -> int:
        """The work of one sweep, in the meter's units."""
        plan, read = self.blocks.elimination, self.runs[self.singles]
        singles = 2 * self.singles + self.lookups.sizes[:read].sum() + self.lookups.given[read] / 2
        return _WORK_OF_AN_ENTRY * int(singles + np.diff(plan.cliques) @ np.diff(plan.sources))

    def _source(self, potential: PotentialTable) -> Source:
        if potential not in self._sources:
            self._sources[potential] = self._size, steps_of(potential.scope, potential.table.shape)
            self._size += potential.table.size
        return self._sources[potential]

    def _prepared(self, draw: TableDraw) -> tuple[bool, list[PotentialTable]]:
        """Multiply small tables together, and say whether that leaves one of probabilities."""
        groups = list(self._groups(draw))
        merged = [self._merged(draw.variable, x) if len(x) > 1 else x[0] for x in groups]
        if len(merged) > 1 or (merged and merged[0].table.size > _MAX_MERGED):
            return False, merged
        whole = self._merged(draw.variable, merged)
        exponentiate(whole.table, -1)
        sums = np.maximum(whole.table.sum(-1, keepdims=True), 1)
        return True, [PotentialTable(whole.scope, whole.table / sums)]

    def _groups(self, draw: TableDraw) -> Iterator[list[PotentialTable]]:
        """Group the tables that hold the drawn node, so that the product of each group is small."""
        group, scope = list[PotentialTable](), set[int]()
        relevant = (x for x in draw.potentials if draw.variable in x.scope)
        for potential in sorted(relevant, key=lambda x: x.table.size):
            scope.update(potential.scope)
            if group and math.prod(self._counts[v] for v in scope) > _MAX_MERGED:
                yield group
                group, scope = [], set(potential.scope)
            group.append(potential)
        yield from [group] if group else []

    def _merged(self, variable: int, potentials: Sequence[PotentialTable]) -> PotentialTable:
        scope = (*sorted({v for x in potentials for v in x.scope} - {variable}), variable)
        return PotentialTable(scope, product(potentials, scope, self._counts))


def emit_run(program: Program, layout: Layout) -> None:
    """Define `run(count, thin, address)`, which makes `count` draws of `thin` sweeps each.

    With an address, it keeps each draw there, as a position among the states of every node.
    """
    with program.function() as draws:
        _emit_draws(draws, layout)
    with program.function() as blocks:
        if len(layout.blocks.variables):  # Most plans have none, and they are half of the code.
            _tables(blocks, layout).draw_blocks(layout.blocks, stream_of(blocks))
    with program.function("run") as code:
        count, thin, address, _ = code.arguments
        singles, nodes = code.number(layout.singles), code.number(len(layout.variables))
        is_random = code.number(int(layout.is_random_scan)) > 0
        with code.loop(count) as k:
            with code.loop(thin) as j:
                is_kept = ((address > 0) & (j + 1).equals(thin)).to_integer()
                code.call(blocks)
                with code.when(~is_random):
                    code.call(draws, 0, singles, is_kept, Purpose.SWEEP)
                with code.when(is_random), code.loop(singles):
                    chosen = code.scratch(1)
                    chosen[0] = floor(random.uniform(stream_of(code, Purpose.SCAN)) * singles)
                    first = chosen.first_lane().to_integer()
                    code.call(draws, first, first + 1, is_kept, Purpose.SWEEP)
            with code.when(address > 0):
                code.call(draws, singles, nodes, 1, Purpose.FORWARD)
                output, positions = code.memory_at(address) + k * nodes, _positions(code, layout)
                with code.loop(nodes) as v:
                    states = code.table(layout.states.astype(float)) + code.table(layout.firsts)[v]
                    output[v] = states[positions[v].to_integer()]


def _positions(code: Function, layout: Layout) -> Memory:
    return code.field(Field(POSITIONS, FieldRole.POSITION, len(layout.counts)))


def _tables(code: Function, layout: Layout) -> Tables:
    return Tables(code, code.table(layout.entries), _positions(code, layout))


def _emit_draws(code: Function, layout: Layout) -> None:
    """Emit a function of (first draw, end, whether they count in the sums, which stream)."""
    code.is_hot, (start, stop, is_kept, purpose) = True, code.arguments
    tables, weights = _tables(code, layout), code.scratch(int(layout.counts.max()))
    sums = code.field(Field(SUMS, FieldRole.SCRATCH, len(layout.states)))
    share = is_kept.to_real().varying()
    with code.loop(stop, start) as d:
        variable = code.table(layout.variables)[d]
        count, is_ready = code.table(layout.counts)[variable], code.table(layout.is_ready)[d] > 0
        first = code.table(layout.runs)[d]
        with tables.read(layout.lookups, first) as (k, entry):
            weights[k] = entry
        with code.when(~is_ready):
            with (
                code.loop_over_run(layout.runs, d, skip=1) as t,
                tables.read(layout.lookups, t) as (k, entry),
            ):
                weights[k] += entry
            normalise(weights, count)
        node_sums = sums + code.table(layout.firsts)[variable]

        def probability(k: Value) -> Value:
            node_sums[k] += weights[k] * share
            return weights[k]

        tables.positions[variable] = pick(stream_of(code, purpose), count, probability)
