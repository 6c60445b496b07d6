"""Functions of the terms of a model that is written in Python. NumPy's ufuncs work on terms too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from gibbous.algebra.expressions import Like, ifelse
from gibbous.primitives import PRIMITIVES
from gibbous.read.python import operations
from gibbous.read.python.operations import ARRAY_FUNCTIONS, UFUNCS, AxisChoice, in_bugs
from gibbous.read.python.tensors import elementwise, tensor_of
from gibbous.read.python.terms import Operand, Term


def _of_numbers(formula: Callable[..., Like], meaning: str) -> Callable[[Operand], Term]:
    def function(x: Operand) -> Term:
        return Term(elementwise(formula, x))

    function.__doc__ = f"Compute {meaning}, element by element."
    return function


exp = _of_numbers(UFUNCS["exp"], "the exponential")
expm1 = _of_numbers(UFUNCS["expm1"], "exp(x) - 1")
log = _of_numbers(UFUNCS["log"], "the natural logarithm")
log1p = _of_numbers(UFUNCS["log1p"], "log(1 + x)")
sqrt = _of_numbers(UFUNCS["sqrt"], "the square root")
floor = _of_numbers(UFUNCS["floor"], "the largest whole number that is at most x")
sin = _of_numbers(UFUNCS["sin"], "the sine")
cos = _of_numbers(UFUNCS["cos"], "the cosine")
tanh = _of_numbers(UFUNCS["tanh"], "the hyperbolic tangent")
lgamma = _of_numbers(UFUNCS["gammaln"], "log Γ(x)")
softplus = _of_numbers(UFUNCS["softplus"], "log(1 + exp(x))")
logit = _of_numbers(UFUNCS["logit"], "log(x / (1 - x))")
invlogit = _of_numbers(UFUNCS["expit"], "1 / (1 + exp(-x))")
probit = _of_numbers(UFUNCS["ndtri"], "the standard normal quantile")
invprobit = _of_numbers(UFUNCS["ndtr"], "the standard normal CDF")
cloglog = _of_numbers(in_bugs("cloglog"), "log(-log(1 - x))")
invcloglog = _of_numbers(in_bugs("icloglog"), "1 - exp(-exp(x))")

if not TYPE_CHECKING:  # A type checker would then let every misspelt name pass.

    def __getattr__(name):
        """Find any other primitive by its spelling in Python, such as one that was registered."""
        if not any(name in primitive.python for primitive in PRIMITIVES.values()):
            raise AttributeError(f"module 'gibbous.math' has no attribute {name!r}")
        return lambda *arguments: Term(elementwise(UFUNCS[name], *arguments))


def constant(values: Operand) -> Term:
    """Turn an array into a term, so that another term can index it."""
    return Term(tensor_of(values))


def where(test: Operand, yes: Operand, no: Operand) -> Term:
    """Choose `yes` where the test is not 0, and otherwise `no`."""
    return Term(elementwise(ifelse, test, yes, no))


def minimum(a: Operand, b: Operand) -> Term:
    """Take the smaller of two terms, element by element."""
    return Term(elementwise(UFUNCS["minimum"], a, b))


def maximum(a: Operand, b: Operand) -> Term:
    """Take the larger of two terms, element by element."""
    return Term(elementwise(UFUNCS["maximum"], a, b))


def stack(parts: Sequence[Operand], axis: int = 0) -> Term:
    """Join terms of one shape along a new axis."""
    return Term(ARRAY_FUNCTIONS["stack"](parts, axis))


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Term:
    """Join terms along an axis that they already have."""
    return Term(operations.concatenate(parts, axis))


def sort(x: Operand, axis: int = -1) -> Term:
    """Sort a term into increasing order along an axis."""
    return Term(ARRAY_FUNCTIONS["sort"](x, axis))


def cumsum(x: Operand, axis: int | None = None) -> Term:
    """Compute the running sums along an axis.

    Each sum is made afresh. For a long series, write a recursion on an `array` instead.
    """
    return Term(ARRAY_FUNCTIONS["cumsum"](x, axis))


def logsumexp(x: Operand, axis: AxisChoice = None, *, keepdims: bool = False) -> Term:
    """Compute log Σ exp(x) over some axes, or over all, without overflow."""
    return Term(operations.log_sum_exp(x, axis, keepdims))


def softmax(x: Operand, axis: int = -1) -> Term:
    """Compute exp(x) / Σ exp(x) along an axis, without overflow."""
    return exp(constant(x) - logsumexp(x, axis, keepdims=True))


def inverse(matrix: Operand) -> Term:
    """Invert a symmetric positive definite matrix, or each in a stack."""
    return Term(operations.of_arrays(in_bugs("inverse"), 2, matrix))


def logdet(matrix: Operand) -> Term:
    """Compute the log determinant of a symmetric positive definite matrix, or of a stack."""
    return Term(operations.of_arrays(in_bugs("logdet"), 2, matrix, keeps_shape=False))


def expm(matrix: Operand) -> Term:
    """Compute the exponential of a square matrix, or of each in a stack."""
    return Term(operations.of_arrays(in_bugs("mexp"), 2, matrix))


def interp(x: Operand, knots: Operand, heights: Operand) -> Term:
    """Interpolate linearly between points, and stay constant beyond the first and the last."""
    return Term(operations.interpolate(x, knots, heights))
