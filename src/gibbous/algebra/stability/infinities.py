"""Finding exponents that the data make infinite, as in `exp(a + b * log(dose))` for a dose of 0.

The other rules add and subtract exponents, which would give ∞ - ∞. A row with an infinite exponent
has no tail to keep, so it is computed as it was written.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from gibbous.algebra.expressions import (
    Array,
    Call,
    Expr,
    Reduce,
    Ref,
    call,
    equal,
    exp,
    operands,
    reduce,
    split_power,
)
from gibbous.algebra.intervals import Ranges
from gibbous.algebra.rewrite import transform, walk

_EXPONENTIALS = ("exp", "ilogit", "softplus", "phi")


def infinite_exponents(x: Expr, ranges: Ranges, is_exponent: bool = False) -> Iterator[Expr]:
    """Yield tests on the data, one of which holds wherever they make an exponent of x infinite."""
    if not x.unknowns and not is_exponent:
        return
    match x:
        case Ref() | Array():
            return
        case Reduce(domain, body):
            for test in infinite_exponents(body, ranges, is_exponent):
                yield reduce("max", domain, test) > 0
            return
        case Call("log", (inner,)) if is_exponent:
            yield from _zero_factors(inner, ranges)
        case Call("pow", (base, power)) if power.unknowns:
            yield from _zero_factors(base, ranges)
    is_exponent |= isinstance(x, Call) and x.function in _EXPONENTIALS
    for child in x.children:
        yield from infinite_exponents(child, ranges, is_exponent)


def _zero_factors(x: Expr, ranges: Ranges) -> Iterator[Expr]:
    for factor in operands("multiply", x):
        base = split_power(factor)[0]
        if not base.unknowns and ranges(base).lower <= 0:
            yield equal(base, 0)


def with_safe_logistics(x: Expr, ranges: Ranges) -> Expr:
    """Write σ(z) as exp(-softplus(-z)) where the data may make z infinite.

    Otherwise its logarithm is z - softplus(z), which shares the softplus with that of 1 - σ(z).
    """

    def rule(y: Expr) -> Expr:
        match y:
            case Call("ilogit", (z,)) if y.unknowns and _may_be_infinite(z, ranges):
                return exp(-call("softplus", -z))
        return y

    return transform(x, rule) if "ilogit" in x.functions else x


def _may_be_infinite(z: Expr, ranges: Ranges) -> bool:
    given = (ranges(y) for y in walk(z) if isinstance(y, Ref) and y.is_known and "#" not in y.name)
    is_given = any(math.isinf(y.upper - y.lower) for y in given)
    return is_given or any(True for _ in infinite_exponents(z, ranges, is_exponent=True))
