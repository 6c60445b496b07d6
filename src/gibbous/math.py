"""Functions of the terms of a model that is written in Python. NumPy's own work on them too."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gibbous.algebra.expressions import Like, ifelse
from gibbous.read.python import operations
from gibbous.read.python.operations import ARRAY_FUNCTIONS, UFUNCS, AxisChoice, in_bugs
from gibbous.read.python.tensors import elementwise, tensor_of
from gibbous.read.python.terms import Operand, Term


def _of_numbers(formula: Callable[..., Like]) -> Callable[[Operand], Term]:
    return lambda x: Term(elementwise(formula, x))


exp = _of_numbers(UFUNCS["exp"])
expm1 = _of_numbers(UFUNCS["expm1"])
log = _of_numbers(UFUNCS["log"])
log1p = _of_numbers(UFUNCS["log1p"])
sqrt = _of_numbers(UFUNCS["sqrt"])
floor = _of_numbers(UFUNCS["floor"])
sin = _of_numbers(UFUNCS["sin"])
cos = _of_numbers(UFUNCS["cos"])
tanh = _of_numbers(UFUNCS["tanh"])
lgamma = _of_numbers(UFUNCS["gammaln"])
softplus = _of_numbers(operations.softplus)
logit = _of_numbers(UFUNCS["logit"])
invlogit = _of_numbers(UFUNCS["expit"])
probit = _of_numbers(UFUNCS["ndtri"])
invprobit = _of_numbers(UFUNCS["ndtr"])
cloglog = _of_numbers(in_bugs("cloglog"))
invcloglog = _of_numbers(in_bugs("icloglog"))


def constant(values: Operand) -> Term:
    """An array as a term, so that it can be indexed by one."""
    return Term(tensor_of(values))


def where(test: Operand, yes: Operand, no: Operand) -> Term:
    """`yes` where the test is not 0, and otherwise `no`."""
    return Term(elementwise(ifelse, test, yes, no))


def minimum(a: Operand, b: Operand) -> Term:
    return Term(elementwise(UFUNCS["minimum"], a, b))


def maximum(a: Operand, b: Operand) -> Term:
    return Term(elementwise(UFUNCS["maximum"], a, b))


def stack(parts: Sequence[Operand], axis: int = 0) -> Term:
    return Term(ARRAY_FUNCTIONS["stack"](parts, axis))


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Term:
    return Term(operations.concatenate(parts, axis))


def sort(x: Operand, axis: int = -1) -> Term:
    return Term(ARRAY_FUNCTIONS["sort"](x, axis))


def cumsum(x: Operand, axis: int | None = None) -> Term:
    """Each sum is made afresh. For a long series, write a recursion on an `array` instead."""
    return Term(ARRAY_FUNCTIONS["cumsum"](x, axis))


def logsumexp(x: Operand, axis: AxisChoice = None, *, keepdims: bool = False) -> Term:
    return Term(operations.log_sum_exp(x, axis, keepdims))


def softmax(x: Operand, axis: int = -1) -> Term:
    return exp(constant(x) - logsumexp(x, axis, keepdims=True))


def inverse(matrix: Operand) -> Term:
    """Of a symmetric positive definite matrix, or of each in a stack."""
    return Term(operations.of_arrays(in_bugs("inverse"), 2, matrix))


def logdet(matrix: Operand) -> Term:
    """Of a symmetric positive definite matrix, or of each in a stack."""
    return Term(operations.of_arrays(in_bugs("logdet"), 2, matrix, keeps_shape=False))


def expm(matrix: Operand) -> Term:
    """The matrix exponential."""
    return Term(operations.of_arrays(in_bugs("mexp"), 2, matrix))


def interp(x: Operand, knots: Operand, heights: Operand) -> Term:
    """Straight lines between points, and constant beyond the ends."""
    return Term(operations.interpolate(x, knots, heights))
