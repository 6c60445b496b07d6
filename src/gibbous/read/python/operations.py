"""The functions of tensors, by NumPy's names. BUGS's formulae serve wherever it has one."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from gibbous.algebra import expressions
from gibbous.algebra.expressions import Expr, Like, call, ifelse, log, multiply
from gibbous.algebra.rewrite import at, tabulate, total
from gibbous.distributions.constraints import nearest
from gibbous.primitives import Vocabulary
from gibbous.read.bugs import arrays
from gibbous.read.bugs.functions import FUNCTIONS, OPERATORS
from gibbous.read.bugs.shapes import Shapes
from gibbous.read.python.axes import TermAxis, common, described, requirements
from gibbous.read.python.indexing import indexed
from gibbous.read.python.places import fault, here
from gibbous.read.python.tensors import (
    Tensor,
    axis_number,
    chosen_axes,
    elementwise,
    reduced,
    stacked,
    tabulated,
    tensor_of,
    trailing,
    transposed,
)

AxisChoice = int | Sequence[int] | None


def in_bugs(name: str) -> Callable[..., Expr]:
    """Return the function of expressions that BUGS has by some name."""
    return lambda *x: FUNCTIONS[name].build(Shapes(here(), {}), *x)


def _floor(x: Expr) -> Expr:
    return call("floor", x)


_AS_IN_BUGS = "sqrt sinh cosh tanh arcsinh arccosh arctanh logit trunc"
_SIGNS = {"greater": ">", "greater_equal": ">=", "not_equal": "!="}

_COMPOSITES: dict[str, Callable[..., Like]] = {
    **{name: in_bugs(name) for name in _AS_IN_BUGS.split()},
    **{name: OPERATORS[sign] for name, sign in _SIGNS.items()},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "positive": lambda x: x,
    "square": lambda x: x**2,
    "reciprocal": lambda x: 1 / x,
    "floor_divide": lambda a, b: _floor(a / b),
    "remainder": lambda a, b: a - b * _floor(a / b),
    "ceil": lambda x: -_floor(-x),
    "rint": nearest,
    "sign": lambda x: (x > 0) - (x < 0),
    "log2": lambda x: log(x) / math.log(2),
    "log10": lambda x: log(x) / math.log(10),
    "logaddexp": lambda a, b: call("max", a, b) + call("softplus", -call("abs", a - b)),
}
# The ufuncs of NumPy and of scipy.special.
UFUNCS: Vocabulary[Callable[..., Like]] = Vocabulary(
    "python", lambda primitive: functools.partial(call, primitive.name), _COMPOSITES
)


def reduction(function: str, x: Any, axis: AxisChoice = None, keepdims: bool = False) -> Tensor:
    """Reduce along some axes by "add", "multiply", "min" or "max"."""
    x = tensor_of(x)
    return reduced(function, x, chosen_axes(x, axis), keepdims)


def mean(x: Any, axis: AxisChoice = None, keepdims: bool = False, ddof: int = 0) -> Tensor:
    """Return the sum along some axes, divided by the number of terms less `ddof`."""
    x = tensor_of(x)
    count = multiply(*(x.axes[k].length for k in chosen_axes(x, axis))) - ddof
    return elementwise(lambda whole: whole / count, reduction("add", x, axis, keepdims))


def variance(x: Any, axis: AxisChoice = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """Return the variance along some axes, as `np.var` does."""
    squares = elementwise(lambda a, b: (a - b) ** 2, x, mean(x, axis, keepdims=True))
    return mean(squares, axis, keepdims, ddof)


def deviation(x: Any, axis: AxisChoice = None, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """Return the standard deviation along some axes, as `np.std` does."""
    return elementwise(UFUNCS["sqrt"], variance(x, axis, ddof, keepdims))


def log_sum_exp(x: Any, axis: AxisChoice = None, keepdims: bool = False) -> Tensor:
    """Return log Σ exp(x) along some axes, without overflow."""

    def largest(keeps: bool) -> Tensor:  # Finite, so that terms of -inf give no NaN.
        return elementwise(UFUNCS["maximum"], reduction("max", x, axis, keeps), -1e300)

    terms = elementwise(lambda a, top: expressions.exp(a - top), x, largest(True))
    whole = reduction("add", terms, axis, keepdims)
    return elementwise(lambda top, rest: top + log(rest), largest(keepdims), whole)


def matmul(left: Any, right: Any) -> Tensor:
    """Return `left @ right`, by NumPy's rules."""
    a, b = tensor_of(left), tensor_of(right)
    if not (a.axes and b.axes) or a.axes[-1].size != b.axes[-2:][0].size:
        cause = f"the shapes {described(a.axes)} and {described(b.axes)} do not fit for @"
        raise fault(cause, "The last axis on the left must be as long as the first on the right.")
    ranks = min(len(a.axes), 2), min(len(b.axes), 2)
    batch, needed = common([a.axes[: -ranks[0]], b.axes[: -ranks[1]]])
    (inner,), same = common([a.axes[-1:], b.axes[-2:][:1]])
    rows, columns = a.axes[-2:-1], b.axes[-1:] * (ranks[1] - 1)

    def element(*k: Expr) -> Expr:
        outer, inside = k[: len(batch)], k[len(batch) :]
        x, y = (trailing(z, rank, batch, outer) for z, rank in zip((a, b), ranks, strict=True))
        i, j = inside[: len(rows)], inside[len(rows) :]
        return total([inner.length], lambda m: at(x, *i, m) * at(y, m, *j))

    return tabulated((*batch, *rows, *columns), element, (a, b), [*needed, *same])


def _dot(a: Any, b: Any) -> Tensor:
    ranks = [len(tensor_of(x).axes) for x in (a, b)]
    if ranks[1] > 2:
        raise fault("np.dot is limited here to a vector or a matrix on the right", "Use @.")
    return matmul(a, b) if all(ranks) else elementwise(multiply, a, b)


def of_arrays(build: Callable[[Any], Expr], rank: int, x: Any, keeps_shape: bool = True) -> Tensor:
    """Apply a function of a vector or a square matrix to each along the last axes."""
    x = tensor_of(x)
    batch, event = x.axes[:-rank], x.axes[-rank:]
    if len(event) < rank or event[0].size != event[-1].size:
        wanted = "a vector" if rank == 1 else "a square matrix"
        raise fault(
            f"this has the shape {described(x.axes)}", f"Give {wanted}, or a stack of them."
        )

    def element(*k: Expr) -> Expr:
        return at(build(trailing(x, rank, batch, k[: len(batch)])), *k[len(batch) :])

    return tabulated(x.axes if keeps_shape else batch, element, [x], requirements(event[:1], event))


def along(build: Callable[[Any], Expr], x: Any, axis: int | None = -1) -> Tensor:
    """Apply a function from a vector to a vector along one axis."""
    x = tensor_of(x)
    if axis is None and len(x.axes) > 1:
        raise fault("terms are not flattened", "Say along which axis, as in axis=0.")
    order = list(range(len(x.axes)))
    axis = axis_number(axis or 0, len(order))
    order[axis], order[-1] = order[-1], order[axis]
    return transposed(of_arrays(build, 1, transposed(x, order)), order)


def _running_sums(x: expressions.Array) -> Expr:
    return tabulate(x.shape, lambda k: total([k], lambda j: at(x, j)))


def transpose(x: Any, axes: Sequence[int] | None = None) -> Tensor:
    """Permute the axes, or reverse them, as `np.transpose` does."""
    x = tensor_of(x)
    count = len(x.axes)
    order = list(range(count))[::-1] if axes is None else [axis_number(k, count) for k in axes]
    if sorted(order) != list(range(count)):
        raise fault(f"{axes} is not an order of {count} axes", "Name each axis once.")
    return transposed(x, order)


def _listed(given: Sequence[Any]) -> list[Tensor]:
    if not (parts := [tensor_of(x) for x in given]):
        raise fault("there is nothing to join", "Give a list of terms or arrays.")
    return parts


def concatenate(given: Sequence[Any], axis: int = 0) -> Tensor:
    """Join tensors along an axis that they have, as `np.concatenate` does."""
    parts = _listed(given)
    if len({len(part.axes) for part in parts}) > 1:
        shown = " and ".join(described(part.axes) for part in parts)
        raise fault(f"the shapes {shown} cannot be joined", "Put a single number in a list: [0].")
    axis = axis_number(axis, len(parts[0].axes))
    order = [*(k for k in range(len(parts[0].axes)) if k != axis), axis]
    parts = [transposed(part, order) for part in parts]
    others, needed = common([part.axes[:-1] for part in parts])
    ends = [part.axes[-1] for part in parts]
    joined = TermAxis(expressions.add(*(x.length for x in ends)), sum(x.size for x in ends))

    def element(*k: Expr) -> Expr:
        return at(arrays.concatenate([trailing(x, 1, others, k[:-1]) for x in parts]), k[-1])

    result = tabulated((*others, joined), element, parts, needed)
    return transposed(result, [order.index(k) for k in range(len(order))])


def _difference(x: Any, *, axis: int = -1) -> Tensor:
    x = tensor_of(x)
    before = (slice(None),) * axis_number(axis, len(x.axes))
    later, earlier = (indexed(x, (*before, run)) for run in (slice(1, None), slice(-1)))
    return elementwise(operator.sub, later, earlier)


def _diagonal(v: Any) -> Tensor:
    """Return the diagonal of a matrix, or the matrix with a given diagonal."""
    x = tensor_of(v)
    if len(x.axes) == 1:
        return tabulated(
            x.axes * 2, lambda j, k: ifelse(expressions.equal(j, k), at(x.expression, j), 0), [x]
        )
    x = of_arrays(lambda matrix: matrix, 2, x)
    return tabulated(x.axes[:-1], lambda *k: at(x.expression, *k, k[-1]), [x])


def _clip(x: Any, lower: Any = None, upper: Any = None) -> Tensor:
    limits = -math.inf if lower is None else lower, math.inf if upper is None else upper
    return elementwise(lambda y, a, b: call("min", call("max", y, a), b), x, *limits)


def _outer(a: Any, b: Any) -> Tensor:
    x, y = (of_arrays(lambda vector: vector, 1, z) for z in (a, b))
    count = len(x.axes)
    return tabulated(
        x.axes + y.axes,
        lambda *k: at(x.expression, *k[:count]) * at(y.expression, *k[count:]),
        (x, y),
    )


def interpolate(x: Any, knots: Any, values: Any) -> Tensor:
    """Interpolate linearly between the values at some knots, as `np.interp` does."""
    x, knots, values = map(tensor_of, (x, knots, values))
    if len(knots.axes) != 1 or [a.size for a in values.axes] != [knots.axes[0].size]:
        cause = f"the knots have the shape {described(knots.axes)}, and the heights"
        raise fault(f"{cause} {described(values.axes)}", "Give two vectors of one length.")
    line, points = in_bugs("interp.lin"), (knots.expression, values.expression)
    parts, needed = (x, knots, values), requirements(values.axes, knots.axes)
    return tabulated(x.axes, lambda *k: line(at(x.expression, *k), *points), parts, needed)


_REDUCTIONS = {"sum": "add", "prod": "multiply", "min": "min", "max": "max"}

# The functions that NumPy hands over to an argument which is no array of its own.
ARRAY_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: functools.partial(reduction, function) for name, function in _REDUCTIONS.items()},
    "mean": lambda x, axis=None, keepdims=False: mean(x, axis, keepdims),
    "var": variance,
    "std": deviation,
    "where": lambda test, yes, no: elementwise(ifelse, test, yes, no),
    "clip": _clip,
    "interp": interpolate,
    "round": lambda x: elementwise(nearest, x),
    "dot": _dot,
    "outer": _outer,
    "diag": _diagonal,
    "diff": _difference,
    "transpose": transpose,
    "stack": lambda given, axis=0: stacked(_listed(given), axis),
    "concatenate": concatenate,
    "cumsum": lambda x, axis=None: along(_running_sums, x, axis),
    "sort": functools.partial(along, in_bugs("sort")),
    "argsort": lambda x, axis=-1: elementwise(operator.sub, along(in_bugs("order"), x, axis), 1),
}
