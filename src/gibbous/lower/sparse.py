"""A sparse symmetric matrix in each lane: factorising it, and solving with the factor.

The matrix is C D⁻¹ C', where C is lower triangular with the diagonal D. That needs no square root,
so each column waits only for one division. R stands for the Cholesky factor, C D^(-1/2).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager

from gibbous.lanes.elementary import log
from gibbous.lanes.program import Function
from gibbous.lanes.values import Memory, Operand, Value, Variable, sqrt
from gibbous.model.sparse.sparsity import Sparsity

# A pivot this much smaller than its diagonal entry has fewer than three right digits.
LEAST_PIVOT = 1e-13


class SparseMatrix:
    """Fill `entries`, and then `factorise`. Any rows from `count` on are a border: no pivots."""

    def __init__(self, code: Function, pattern: Sparsity, count: int, key: object) -> None:
        self._code, self._pattern, self._count = code, pattern, count
        self.entries = code.workspace(len(pattern.rows), (key, "entries"))
        self._inverses = code.workspace(pattern.size, (key, "inverse pivots"))
        self._starts, self._rows = code.table(pattern.starts), code.table(pattern.rows)

    @contextmanager
    def _columns(self, backwards: bool = False) -> Iterator[Value]:
        count = self._code.number(self._count)
        with self._code.loop(count) as done:
            yield count - 1 - done if backwards else done

    @contextmanager
    def _below(self, j: Value) -> Iterator[tuple[Value, Value]]:
        """The row and the value of each entry under the diagonal."""
        with self._code.loop_over_run(self._pattern.starts, j, skip=1) as slot:
            yield self._rows[slot], self.entries[slot]

    def factorise(self, margin: Operand = 1.0) -> Value:
        """Returns the log determinant, or NaN where a pivot is not safe by a factor of `margin`."""
        code, entries = self._code, self.entries
        ends, *slots = self._pattern.products
        left, right, target = map(code.table, slots)
        with self._columns() as j:
            self._inverses[j] = entries[self._starts[j]] * (LEAST_PIVOT * margin)
        is_safe = Variable(code.mask(True))
        # The pivots are multiplied, with their exponents added apart, to save their logarithms.
        fraction, exponent = Variable(code.real(1)), Variable(code.integer(0).varying())
        with self._columns() as j:
            pivot = entries[self._starts[j]]
            is_safe.set(is_safe.value & (pivot > abs(self._inverses[j])))
            self._inverses[j] = inverse = 1.0 / pivot
            with code.loop_over_run(ends, j) as k:
                entries[target[k]] -= entries[left[k]] * entries[right[k]] * inverse
            bits = (fraction.value * pivot).bits()
            exponent.add((bits >> 52) - 1023)
            fraction.set(((bits & (2**52 - 1)) | (1023 << 52)).from_bits())
        total = log(fraction.value) + exponent.value.to_real() * math.log(2)
        return is_safe.value.select(total, math.nan)

    def solve_upper(self, source: Memory, result: Memory) -> None:
        """R' result = source. The result's border must be filled in already."""
        with self._columns(backwards=True) as j:
            known, inverse = Variable(self._code.real(0)), self._inverses[j]
            with self._below(j) as (row, entry):
                known.add(entry * result[row])
            result[j] = source[j] * sqrt(inverse) - known.value * inverse

    def solve_lower(self, vector: Memory) -> None:
        """Replace b by the x of R x = b."""
        with self._columns() as j:
            scaled = vector[j] * self._inverses[j]
            vector[j] *= sqrt(self._inverses[j])
            with self._below(j) as (row, entry):
                vector[row] -= entry * scaled

    def multiply_upper(self, source: Memory, result: Memory) -> None:
        """result = R' source."""
        with self._columns() as j:
            total = Variable(self.entries[self._starts[j]] * source[j])
            with self._below(j) as (row, entry):
                total.add(entry * source[row])
            result[j] = total.value * sqrt(self._inverses[j])
