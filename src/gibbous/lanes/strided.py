"""Operations for a loop whose rows are strided over the several lanes that each chain has.

Lane k of a vector belongs to chain k % chains, and has the *offset* k // chains. In each pass, the
lanes of a chain take consecutive rows, in the order of their offsets. `lanes` is always the number
of lanes per chain.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from llvmlite import ir

from gibbous.lanes.values import INTEGER, MASK, REAL, SHORT, Code, Memory, Value


def _offsets(code: Code, lanes: int) -> list[int]:
    return [lane * lanes // code.width for lane in range(code.width)]


def offsets(code: Code, lanes: int) -> Value:
    """Return each lane's offset within its chain, as a real."""
    return Value(code, ir.VectorType(REAL, code.width)([*map(float, _offsets(code, lanes))]))


def _shuffled(x: Value, sources: Iterable[int]) -> Value:
    order = ir.VectorType(SHORT, x.code.width)(list(sources))
    return Value(x.code, x.code.builder.shuffle_vector(x.ir, x.ir, order))


def total(x: Value, lanes: int) -> Value:
    """Sum over the lanes of each chain. A butterfly of pairs makes them all round alike."""
    width, x = x.code.width, x.varying()
    for halvings in range(1, lanes.bit_length()):
        x += _shuffled(x, (lane ^ (width >> halvings) for lane in range(width)))
    return x


def consecutive(table: Memory, start: Value, lanes: int) -> Value:
    """Load element `start + offset` into each lane, from a table that all chains share."""
    code, type_ = start.code, ir.VectorType(table.kind, lanes)
    loaded = Value(code, code.builder.load((table + start).pointer.ir, typ=type_, align=4))
    result = _shuffled(loaded, _offsets(code, lanes))
    if table.kind == SHORT:
        return Value(code, code.builder.sext(result.ir, code.type_of(INTEGER, True)))
    return result


def _has_offset(code: Code, offset: int, lanes: int) -> Value:
    mask = [k == offset for k in _offsets(code, lanes)]
    return Value(code, ir.VectorType(MASK, code.width)(mask))


def gather(memory: Memory, positions: Sequence[Value]) -> Value:
    """Load into each lane from the position that goes with its offset."""
    result = memory[positions[0]]
    for offset, position in list(enumerate(positions))[1:]:
        result = _has_offset(result.code, offset, len(positions)).select(memory[position], result)
    return result


def add(memory: Memory, positions: Sequence[Value], values: Value) -> None:
    """Add each lane's value at its position, in that lane alone. `total` later combines them."""
    for offset, position in enumerate(positions):
        memory[position] += _has_offset(values.code, offset, len(positions)).select(values, 0.0)


def scatter(memory: Memory, positions: Sequence[Value], values: Value) -> None:
    """Store each lane's value at its position, in all the lanes of its chain."""
    width, values = values.code.width, values.to_real().varying()
    chains = width // len(positions)
    for offset, position in enumerate(positions):
        memory[position] = _shuffled(values, (offset * chains + k % chains for k in range(width)))
