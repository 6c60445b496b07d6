"""From a log density to the density itself, as a product of powers and exponentials."""

from __future__ import annotations

import itertools
import math

from gibbous.algebra.expressions import (
    INFINITY,
    ONE,
    ZERO,
    Call,
    Expr,
    Number,
    Reduce,
    add,
    call,
    exp,
    ifelse,
    lgamma,
    multiply,
    operands,
    power,
    reduce,
    split_number,
)
from gibbous.algebra.sums import spread

PI = Call("pi", ())  # It is only ever printed.
_OVERFLOWS = 600


def exponentiated(x: Expr) -> Expr:
    """Write exp(x) as a product of powers.

    In it, exp(lgamma(y)) stands for Γ(y) and exp(logdet(M)) for a determinant.
    """
    factors, rest = [], []
    for term in operands("add", spread(x)):
        if (factor := _undone(term)) is None:
            rest.append(term)
        else:
            factors.append(factor)
    factors.sort(key=lambda factor: isinstance(factor, Reduce))
    first = [factor for factor in factors if not isinstance(factor, Reduce)]
    return multiply(*first, exp(add(*rest)), *factors[len(first) :])


def written_density(x: Expr) -> Expr:
    """Write exp(x) only for printing, with the normal's constant as a power of 2π.

    Any other constant is rounded.
    """
    factors: list[Expr] = []
    rest = []
    for term in operands("add", spread(x)):
        weight, times = split_number(term)
        halves = 2 * weight / math.log(2 * math.pi)
        if 0.5 < abs(halves) < 100 and abs(halves - round(halves)) < 1e-12:
            factors.append(Call("pow", (2 * PI, round(halves) / 2 * times)))
        elif times == ONE and abs(weight) < _OVERFLOWS:
            factors.append(Number(float(f"{math.exp(weight):.4g}")))
        else:
            rest.append(term)
    return multiply(*factors, _with_binomials(add(*rest)))


def _with_binomials(x: Expr) -> Expr:
    """Write exp(x), with n! / (k! (n - k)!) as a binomial coefficient."""
    below = [
        y
        for y in (-term for term in operands("add", x))
        if isinstance(y, Call) and y.function == "lgamma"
    ]
    for first, second in itertools.combinations(below, 2):
        k, n = spread(first.arguments[0] - 1), spread(first.arguments[0] + second.arguments[0] - 2)
        if (above := lgamma(n + 1)) in operands("add", x):
            return Call("choose", (n, k)) * _with_binomials(x - above + first + second)
    return exponentiated(x)


def _undone(term: Expr) -> Expr | None:
    """Write exp(term) as a power, if a logarithm in it allows that."""
    factors = operands("multiply", term)
    bases = [(k, base) for k, x in enumerate(factors) if (base := _antilogarithm(x)) is not None]
    if len(bases) != 1:
        return None
    ((k, base),) = bases
    exponent = multiply(*factors[:k], *factors[k + 1 :])
    if isinstance(total := factors[k], Reduce) and not exponent.counters & total.domain.counters:
        return reduce("multiply", total.domain, exponentiated(exponent * total.body))
    if split_number(exponent)[0] < 0 and not isinstance(exponent, Number):
        return Call("pow", (base, exponent))
    return power(base, spread(exponent))


def _antilogarithm(x: Expr) -> Expr | None:
    match x:
        case Call("log", (inner,)):
            return inner
        case Call("log1p", (inner,)):
            return 1 + inner
        case Call("softplus", (inner,)):
            return 1 + exp(inner)
        case Call("log_phi", (inner,)):
            return call("phi", inner)
        case Call("lgamma" | "logdet", _):
            return Call("exp", (x,))
        case Call("add", terms):
            for term in terms:
                match -term:
                    case Call("softplus", (inner,)) if x - term == inner:
                        return call("ilogit", inner)
            parts = [_undone(term) for term in terms]
            return None if None in parts else multiply(*(y for y in parts if y is not None))
        case Call("ifelse", (test, yes, no)) if no == -INFINITY:
            return ifelse(test, 1, 0) * exponentiated(yes)
        case Call("ifelse", (test, yes, no)) if _has_logarithm(yes) or _has_logarithm(no):
            return ifelse(test, exponentiated(yes), ONE if no == ZERO else exponentiated(no))
        case Reduce(domain, body, "add") if _has_logarithm(body):
            return reduce("multiply", domain, exponentiated(body))
    return None


def _has_logarithm(x: Expr) -> bool:
    return any(_undone(term) is not None for term in operands("add", spread(x)))
