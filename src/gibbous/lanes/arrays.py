"""Vectors and matrices in generated code, and the operations on them that need memory."""

from __future__ import annotations

from typing import NamedTuple, cast

from gibbous.lanes import exponential, linalg
from gibbous.lanes.program import Function
from gibbous.lanes.values import Memory, Value


class Block(NamedTuple):
    """A vector, or a square matrix by rows, in generated code."""

    memory: Memory
    length: Value
    capacity: int  # The most elements that it ever has.

    def blank(self) -> Block:
        """Allocate another array of the same size."""
        code = cast(Function, self.length.code)
        return self._replace(memory=code.scratch(self.capacity))


def cholesky_factor(matrix: Block) -> Block:
    """Emit the lower Cholesky factor of a matrix, and leave the matrix as it is."""
    factor, code = matrix.blank(), matrix.length.code
    with code.loop(matrix.length * matrix.length) as k:
        factor.memory[k] = matrix.memory[k]
    linalg.cholesky(factor.memory, factor.length)
    return factor


def matrix_exponential(matrix: Block) -> Block:
    """Emit the exponential of a matrix, and leave the matrix as it is."""
    result = matrix.blank()
    scratch = matrix._replace(capacity=exponential.SCRATCH * matrix.capacity).blank()
    exponential.matrix_exponential(matrix.memory, result.memory, scratch.memory, matrix.length)
    return result
