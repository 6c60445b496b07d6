"""Reaching an element of an array, whose subscripts may depend on unknowns."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence

from gibbous.algebra.expressions import ONE, Expr, Ref
from gibbous.lanes import strided
from gibbous.lanes.arrays import Block
from gibbous.lanes.values import Memory, Value, clamp
from gibbous.lower.frame import Frame


def _indices(frame: Frame, ref: Ref) -> tuple[Value, list[tuple[Value, int, int]]]:
    """Return a reference's first possible position, and each unknown index, length and step."""
    shape = frame.state.model.store.shape(ref.name)
    first = frame.position(ref.with_children([ONE if x.unknowns else x for x in ref.indices]))
    return first, [
        (frame.real_operand(index), shape[axis], math.prod(shape[axis + 1 :]))
        for axis, index in enumerate(ref.indices)
        if index.unknowns
    ]


def place(frame: Frame, ref: Ref) -> Value:
    """Return a reference's flat position. An unknown index is clamped to stay in the array."""
    (first, moving), number = _indices(frame, ref), frame.code.number
    steps = (clamp(k - 1, 0.0, number(n - 1.0)) * number(float(step)) for k, n, step in moving)
    return first + functools.reduce(operator.add, steps).varying().to_integer() if moving else first


def load(frame: Frame, memory: Memory, ref: Ref) -> Value:
    """Load an element from memory that is laid out as the array of the reference is."""
    if positions := frame.positions_by_lane(ref):
        return strided.gather(memory, positions)
    shape = frame.state.model.store.shape(ref.name)
    choices = math.prod(n for n, x in zip(shape, ref.indices, strict=True) if x.unknowns)
    if choices > frame.state.model.heuristics.max_selected_elements:
        return memory[place(frame, ref)]
    first, moving = _indices(frame, ref)
    if first.is_varying:
        return memory[place(frame, ref)]
    return _selected(memory + first, moving)


def place_in(frame: Frame, block: Block, indices: Sequence[Expr]) -> Value:
    """Return the clamped position of some indices in a vector or a square matrix."""
    position, last = frame.code.integer(0), (block.length - 1).to_real()
    for index in indices:
        clamped = clamp(frame.real_operand(index) - 1, 0.0, last).to_integer()
        position = position * block.length + clamped
    return position


def _selected(memory: Memory, indices: Sequence[tuple[Value, int, int]]) -> Value:
    if not indices:
        return memory[0]
    (index, length, step), *rest = indices
    result = _selected(memory, rest)
    for k in range(1, length):
        result = (index > float(k)).select(_selected(memory + k * step, rest), result)
    return result
