"""The functions and operators of the BUGS language, in terms of the primitives of `algebra`."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gibbous.algebra.expressions import (
    ONE,
    Array,
    Call,
    Expr,
    Like,
    all_of,
    call,
    equal,
    exp,
    ifelse,
    lgamma,
    log,
    multiply,
)
from gibbous.algebra.rewrite import at, over, shape_of, tabulate, total
from gibbous.distributions.multivariate import inverse, log_determinant
from gibbous.read.bugs.shapes import Shapes


@dataclass(frozen=True)
class Function:
    """`build` takes the `Shapes` and the arguments. `ranks` are theirs, where nothing else says."""

    build: Callable[..., Expr]
    ranks: tuple[int, ...]
    takes_any_number: bool = False


def _floor(x: Expr) -> Expr:
    return call("floor", x)


def _odd(function: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
    return lambda x: ifelse(x < 0, -function(-x), function(x))


def _primitive(name: str) -> Callable[[Expr], Expr]:
    return lambda x: call(name, x)


_OF_ONE_NUMBER: dict[str, Callable[[Expr], Like]] = {
    **{name: _primitive(name) for name in ("abs", "exp", "log", "ilogit", "phi", "probit")},
    **{name: _primitive(name) for name in ("sin", "cos", "tan", "arcsin", "arccos", "arctan")},
    "logit": lambda p: log(p) - log(1 - p),
    "cloglog": lambda p: log(-call("log1p", -p)),
    "icloglog": lambda x: 1 - exp(-exp(x)),
    "sqrt": lambda x: x**0.5,
    "loggam": lgamma,
    "logfact": lambda x: lgamma(x + 1),
    "sinh": lambda x: (call("expm1", x) - call("expm1", -x)) / 2,
    "cosh": lambda x: (exp(x) + exp(-x)) / 2,
    "tanh": _odd(lambda x: -call("expm1", -2 * x) / (1 + exp(-2 * x))),
    "arcsinh": _odd(lambda x: call("log1p", x + x**2 / (1 + (1 + x**2) ** 0.5))),
    "arccosh": lambda x: log(x + (x**2 - 1) ** 0.5),
    "arctanh": lambda x: (call("log1p", x) - call("log1p", -x)) / 2,
    "round": lambda x: _floor(x + 0.5),
    "trunc": _odd(_floor),
    "step": lambda x: x >= 0,
}
_OF_ONE_NUMBER |= {"a" + n[3:]: f for n, f in _OF_ONE_NUMBER.items() if n.startswith("arc")}

INVERSE_LINKS = {"log": "exp", "logit": "ilogit", "probit": "phi", "cloglog": "icloglog"}

# Each of these works element by element. `+` and `*` take whole chains, and are not here.
OPERATORS: dict[str, Callable[..., Expr]] = {
    "||": lambda a, b: call("or", a, b),
    "&&": lambda a, b: all_of([a, b]),
    "<": Expr.__lt__,
    "<=": Expr.__le__,
    ">": Expr.__gt__,
    ">=": Expr.__ge__,
    "==": equal,
    "!=": lambda a, b: call("not", equal(a, b)),
}


def _elementwise(function: Callable[..., Like], count: int) -> Function:
    return Function(lambda shapes, *x: shapes.elementwise(function, *x), (0,) * count)


def _reduction(function: str) -> Function:
    def build(shapes: Shapes, *arrays: Expr) -> Expr:
        parts = [over(function, array) for array in arrays]
        return functools.reduce(lambda a, b: call(function, a, b), parts)

    return Function(build, (1,), takes_any_number=True)


def _length(x: Expr) -> Expr:
    return multiply(*shape_of(x))


def _mean(x: Expr) -> Expr:
    return over("add", x) / _length(x)


def _sd(shapes: Shapes, x: Expr) -> Expr:
    squares = shapes.elementwise(lambda value: (value - _mean(x)) ** 2, x)
    return (over("add", squares) / (_length(x) - 1)) ** 0.5


def _flat_element(x: Expr, position: Expr) -> Expr:
    """Counting column by column, from 1."""
    indices, rest = [], position - 1
    for length in shape_of(x)[:-1]:
        indices.append(rest - length * _floor(rest / length) + 1)
        rest = _floor(rest / length)
    return at(x, *indices, rest + 1)


def concatenate(parts: Sequence[Expr]) -> Expr:
    ends = list(itertools.accumulate(map(_length, parts)))

    def element(k: Expr, first: int = 0, stop: int = len(parts)) -> Expr:
        if stop - first == 1:
            return _flat_element(parts[first], k - (ends[first - 1] if first else 0))
        middle = (first + stop) // 2
        return ifelse(k <= ends[middle - 1], element(k, first, middle), element(k, middle, stop))

    return tabulate([ends[-1]], element)


def _repeat(shapes: Shapes, values: Expr, times: Expr) -> Expr:
    n, times = _length(values), shapes.squeezed(times)
    if not isinstance(times, Array):
        return tabulate([n * times], lambda k: _flat_element(values, k - n * _floor((k - 1) / n)))
    counts = shapes.array(times, 1)
    shapes.common_length([n, counts.shape[0]])

    def source(k: Expr) -> Expr:
        return 1 + total([n], lambda j: total([j], lambda m: at(counts, m)) < k)

    return tabulate([over("add", counts)], lambda k: _flat_element(values, source(k)))


def matrix_product(shapes: Shapes, left: Expr, right: Expr) -> Expr:
    """A vector acts as a row on the left and as a column on the right."""
    a, b = (shapes.array(x, min(max(len(shape_of(x)), 1), 2)) for x in (left, right))
    if len(a.shape) < len(b.shape) and b.shape[0] == ONE:
        a = shapes.array(a, 2)  # A column times a row.
    inner, rows = shapes.common_length([a.shape[-1], b.shape[0]]), len(a.shape) - 1
    return tabulate(
        a.shape[:-1] + b.shape[1:],
        lambda *i: total([inner], lambda k: at(a, *i[:rows], k) * at(b, k, *i[rows:])),
    )


def _transpose(shapes: Shapes, x: Expr) -> Expr:
    matrix = shapes.array(x, 2)
    return tabulate(matrix.shape[::-1], lambda j, k: at(matrix, k, j))


def _of_array(function: str, rank: int) -> Function:
    def build(shapes: Shapes, x: Expr) -> Expr:
        array = shapes.square(x) if rank == 2 else shapes.array(x, 1)
        return tabulate(array.shape, lambda *k: Call(function, (array, *k)))

    return Function(build, (rank,))


def _interpolate(shapes: Shapes, x: Expr, knots: Expr, heights: Expr) -> Expr:
    """The first height, and then the share of each rise that x has passed."""
    x, knots, heights = shapes.scalar(x), shapes.array(knots, 1), shapes.array(heights, 1)

    def rise(k: Expr) -> Expr:
        left, right = at(knots, k), at(knots, k + 1)
        share = ifelse(x >= right, 1, ifelse(x <= left, 0, (x - left) / (right - left)))
        return share * (at(heights, k + 1) - at(heights, k))

    return at(heights, 1) + total([shapes.common_length([*knots.shape, *heights.shape]) - 1], rise)


def _inner_product(shapes: Shapes, a: Expr, b: Expr) -> Expr:
    if len(shape_of(a)) == len(shape_of(b)) == 1:
        return matrix_product(shapes, a, b)
    return over("add", shapes.elementwise(multiply, a, b))


FUNCTIONS: dict[str, Function] = {
    **{name: _elementwise(function, 1) for name, function in _OF_ONE_NUMBER.items()},
    "pow": _elementwise(Expr.__pow__, 2),
    "equals": _elementwise(equal, 2),
    "ifelse": _elementwise(ifelse, 3),
    "sum": _reduction("add"),
    "prod": _reduction("multiply"),
    "max": _reduction("max"),
    "min": _reduction("min"),
    "mean": Function(lambda shapes, x: _mean(x), (1,)),
    "sd": Function(_sd, (1,)),
    "inprod": Function(_inner_product, (1, 1)),
    "c": Function(lambda shapes, *parts: concatenate(parts), (0,), takes_any_number=True),
    "rep": Function(_repeat, (0, 0)),
    "sort": _of_array("sort", 1),
    "rank": _of_array("rank", 1),
    "order": _of_array("order", 1),
    "t": Function(_transpose, (2,)),
    "inverse": Function(lambda shapes, x: inverse(shapes.square(x)), (2,)),
    "logdet": Function(lambda shapes, x: log_determinant(shapes.square(x)), (2,)),
    "mexp": _of_array("mexp", 2),
    "interp.lin": Function(_interpolate, (0, 1, 1)),
    "length": Function(lambda shapes, x: _length(x), (1,)),
    "dim": Function(lambda shapes, x: concatenate(shape_of(x) or [ONE]), (2,)),
}
