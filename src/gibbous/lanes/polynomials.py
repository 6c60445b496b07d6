"""Evaluating polynomials and ratios of them. Coefficients come lowest power first."""

from __future__ import annotations

from collections.abc import Sequence

from gibbous.lanes.values import Operand, Value, multiply_add


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Evaluate a polynomial by Horner's rule.

    A long one is split into even and odd powers, which halves the latency.
    """
    if len(coefficients) < 6:
        return _horner(x, coefficients)
    square = x * x
    odd, even = _horner(square, coefficients[2::2]), _horner(square, coefficients[1::2])
    # The constant term is added last, so that only one rounding is of its size.
    return multiply_add(multiply_add(odd, x, even), x, coefficients[0])


def rational(x: Value, coefficients: tuple[Sequence[float], Sequence[float]]) -> Value:
    """Evaluate a ratio of two polynomials."""
    numerator, denominator = coefficients
    return polynomial(x, numerator) / polynomial(x, denominator)


def _horner(x: Value, coefficients: Sequence[Operand]) -> Value:
    total = multiply_add(x, coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = multiply_add(total, x, coefficient)
    return total
