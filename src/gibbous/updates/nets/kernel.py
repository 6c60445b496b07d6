"""The code that follows a network's layout. Networks and evidence differ only in their tables."""

from __future__ import annotations

from gibbous.lanes import random
from gibbous.lanes.choices import normalise, pick
from gibbous.lanes.program import Function, Program
from gibbous.lanes.schema import Field, FieldRole
from gibbous.lanes.values import Memory, Value, floor
from gibbous.lower.lookups import Tables
from gibbous.lower.state import Purpose, stream_of
from gibbous.updates.nets.layout import Layout

POSITIONS = "positions"  # The workspace with each variable's position among its values.
# The workspace with each value's conditional probabilities, added up over the draws that are kept.
SUMS = "sums"


def emit_kernel(program: Program, layout: Layout) -> None:
    """Define `run(count, sweeps for each, address)`.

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
                    chosen = code.workspace(1)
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
    return code.workspace(len(layout.counts), POSITIONS)


def _tables(code: Function, layout: Layout) -> Tables:
    return Tables(code, code.table(layout.entries), _positions(code, layout))


def _emit_draws(code: Function, layout: Layout) -> None:
    """A function of (start, stop, whether they count in the sums, the purpose of the stream)."""
    code.is_hot, (start, stop, is_kept, purpose) = True, code.arguments
    tables, weights = _tables(code, layout), code.workspace(int(layout.counts.max()))
    sums, share = (
        code.field(Field(SUMS, FieldRole.SCRATCH, len(layout.states))),
        is_kept.to_real().varying(),
    )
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
        own = sums + code.table(layout.firsts)[variable]

        def probability(k: Value) -> Value:
            own[k] += weights[k] * share
            return weights[k]

        tables.positions[variable] = pick(stream_of(code, purpose), count, probability)
