"""The exponential of a matrix, with a separate one in each lane.

It halves the matrix until its norm is at most 1, sums Taylor's series, and squares back: Moler and
Van Loan, "Nineteen dubious ways to compute the exponential of a matrix" (2003), method 3. Each
squaring doubles the error, which would make false peaks in a density. But *rates*, which are
negative only on the diagonal and whose rows sum to at most 0, give rows that sum to 1 less what has
leaked out. Holding them to that keeps the error from growing. Columns may do so instead.
"""

from __future__ import annotations

import math

from gibbous.lanes.linalg import multiply
from gibbous.lanes.routines import routine
from gibbous.lanes.values import Memory, Value, Variable, maximum

_TAYLOR_TERMS = 18  # For a norm of at most 1, the first term left out is under 1e-17.
_MAX_HALVINGS = 1025
_LARGEST_NORM = 1e11  # Of a matrix that holds no rates. The error is about 1e-15 times the norm.
_ROUNDING = 1e-14  # A row's sum is taken for 0 if it is under this share of its sizes.
SCRATCH = 5  # Times the size of the matrix.


@routine
def matrix_exponential(matrix: Memory, result: Memory, scratch: Memory, n: Value) -> None:
    """Write exp(A) by scaling and squaring, or NaN if A is not finite or is too large."""
    code, size = n.code, n * n
    scaled, product, leaks, leaked, moved = (scratch + size * k for k in range(SCRATCH))
    by_rows = _survey(matrix, leaks, n)[1]
    _copy(matrix, scaled, n, ~by_rows)
    norm, are_rates = _survey(scaled, leaks, n)
    scale = Variable((norm < are_rates.select(math.inf, _LARGEST_NORM)).select(1.0, math.nan))
    halving = Variable(code.mask(True))
    with code.while_any(halving, _MAX_HALVINGS):
        halving.set(norm * scale.value > 1.0)
        scale.set(scale.value * 0.5, where=halving.value)
    with code.loop(size) as k:
        scaled[k] *= scale.value
        result[k] = leaked[k] = 0.0
    with code.loop(_TAYLOR_TERMS + 1) as done:
        multiply(scaled, result, product, n)
        _apply(scaled, leaked, moved, n)
        inverse = 1.0 / (_TAYLOR_TERMS + 1.0 - done.to_real())
        with code.loop(size) as k:
            result[k] = product[k] * inverse
        with code.loop(n) as i:
            result[i * n + i] += 1.0
            leaked[i] = (moved[i] + leaks[i] * scale.value) * inverse
    squaring = Variable(scale.value < 1.0)
    with code.when(squaring.value.any()), code.while_any(squaring, _MAX_HALVINGS):
        multiply(result, result, product, n)
        _apply(result, leaked, moved, n)
        with code.loop(n) as i:
            row, squared = result + i * n, product + i * n
            total = Variable(gone := leaked[i] + moved[i])
            with code.loop(n) as j:
                total.add(squared[j])
            leaked[i] = gone * (factor := are_rates.select(1.0 / total.value, 1.0))
            with code.loop(n) as j:
                row[j] = squaring.value.select(squared[j] * factor, row[j])
        scale.set(scale.value * 2.0)
        squaring.set(scale.value < 1.0)
    with code.when(~by_rows.all()):
        _copy(result, product, n, ~by_rows)
        _copy(product, result, n, code.mask(False))


def _copy(matrix: Memory, result: Memory, n: Value, transposes: Value) -> None:
    with n.code.loop(n) as i, n.code.loop(n) as j:
        result[i * n + j] = transposes.select(matrix[j * n + i], matrix[i * n + j])


def _apply(matrix: Memory, vector: Memory, result: Memory, n: Value) -> None:
    with n.code.loop(n) as i:
        total = Variable(n.code.real(0))
        with n.code.loop(n) as j:
            total.add(matrix[i * n + j] * vector[j])
        result[i] = total.value


def _survey(matrix: Memory, leaks: Memory, n: Value) -> tuple[Value, Value]:
    """Find a matrix's norm, and whether it holds rates by rows.

    `leaks` gets minus the sum of each row.
    """
    code = n.code
    norm, are_rates = Variable(code.real(0)), Variable(code.mask(True))
    with code.loop(n) as i:
        sizes, leak = Variable(code.real(0)), Variable(code.real(0))
        with code.loop(n) as j:
            sizes.add(abs(entry := matrix[i * n + j]))
            leak.add(-entry)
            are_rates.set(are_rates.value & ((entry >= 0.0) | i.equals(j)))
        leaks[i] = (abs(leak.value) <= _ROUNDING * sizes.value).select(0.0, leak.value)
        are_rates.set(are_rates.value & (leaks[i] >= 0.0))
        is_lost = sizes.value.is_nan() | norm.value.is_nan()
        norm.set(is_lost.select(math.nan, maximum(norm.value, sizes.value)))
    return norm.value, are_rates.value
