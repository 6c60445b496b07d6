"""Working across the lanes of a vector, where each chain has several: its *hands*.

Lane k holds chain k % chains, and the hands of a chain take a loop's rows in turn.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from llvmlite import ir

from gibbous.lanes.code import Code
from gibbous.lanes.values import INTEGER, MASK, REAL, SHORT, Memory, Value


def _turns(code: Code, hands: int) -> list[int]:
    return [lane * hands // code.width for lane in range(code.width)]


def turns(code: Code, hands: int) -> Value:
    """Which hand of its chain each lane is, from 0, as a real."""
    return Value(code, ir.VectorType(REAL, code.width)([*map(float, _turns(code, hands))]))


def _shuffled(x: Value, lanes: Iterable[int]) -> Value:
    order = ir.VectorType(SHORT, x.code.width)(list(lanes))
    return Value(x.code, x.code.builder.shuffle_vector(x.ir, x.ir, order))


def total(x: Value, hands: int) -> Value:
    """Over the hands of each chain. It is added in pairs, so that they all round alike."""
    width, x = x.code.width, x.varying()
    for halvings in range(1, hands.bit_length()):
        x += _shuffled(x, (lane ^ (width >> halvings) for lane in range(width)))
    return x


def consecutive(table: Memory, start: Value, hands: int) -> Value:
    """An element for each hand, from a table that all chains share."""
    code, type_ = start.code, ir.VectorType(table.kind, hands)
    loaded = Value(code, code.builder.load((table + start).pointer.ir, typ=type_, align=4))
    found = _shuffled(loaded, _turns(code, hands))
    if table.kind == SHORT:
        return Value(code, code.builder.sext(found.ir, code.type_of(INTEGER, True)))
    return found


def _lanes_of(code: Code, hand: int, hands: int) -> Value:
    return Value(code, ir.VectorType(MASK, code.width)([k == hand for k in _turns(code, hands)]))


def gather(memory: Memory, positions: Sequence[Value]) -> Value:
    """For each hand, from its own position."""
    found = memory[positions[0]]
    for hand, position in list(enumerate(positions))[1:]:
        found = _lanes_of(found.code, hand, len(positions)).select(memory[position], found)
    return found


def add(memory: Memory, positions: Sequence[Value], values: Value) -> None:
    """Each hand adds to its own lanes, which `total` later brings together."""
    for hand, position in enumerate(positions):
        memory[position] += _lanes_of(values.code, hand, len(positions)).select(values, 0.0)


def spread(memory: Memory, positions: Sequence[Value], values: Value) -> None:
    """Store each hand's value at its position, in all the hands of its chain."""
    width, values = values.code.width, values.to_real().varying()
    chains = width // len(positions)
    for hand, position in enumerate(positions):
        memory[position] = _shuffled(values, (hand * chains + k % chains for k in range(width)))
