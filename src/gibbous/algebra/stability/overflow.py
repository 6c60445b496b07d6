"""Computing in log space wherever an exponential could overflow or underflow to some effect.

An expression is split as mantissa × exp(exponent), where the mantissa has an ordinary size. Its
logarithm is then log(mantissa) + exponent, and a product adds its factors' exponents. For a sum,
this is the log-sum-exp trick.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from gibbous.algebra.expressions import (
    INFINITY,
    ONE,
    ZERO,
    Call,
    Expr,
    Number,
    Reduce,
    Ref,
    add,
    call,
    equal,
    exp,
    ifelse,
    log,
    log_rising,
    multiply,
    operands,
    reduce,
    split_number,
    split_power,
)
from gibbous.algebra.intervals import Ranges
from gibbous.algebra.rewrite import map_children
from gibbous.algebra.sums import spread
from gibbous.primitives import ARITHMETIC

# Beyond exp(±this), a function is replaced by its asymptote, which is then exact in doubles.
_FAR = 300.0
_HUGE = 1e100
_MIN_EXPONENT = -1e300  # It is finite, so that it cancels even if every term is 0.
_LINEAR_NEAR_ZERO = ("expm1", "log1p")


def _has(functions: Collection[str], x: Expr) -> bool:
    """Say whether one of some functions, or a power that varies, is a factor of a term of x."""
    if x.functions.isdisjoint(functions) and "pow" not in x.functions:
        return False
    match x:
        case Call("pow", (base, exponent)):
            return not isinstance(exponent, Number) or _has(functions, base)
        case Call("ifelse", (_, *parts)) | Call("add" | "multiply" | "max", parts):
            return any(_has(functions, part) for part in parts)
        case Call(function, (inner,)) if function in _LINEAR_NEAR_ZERO:
            return _has(functions, inner)
        case Reduce(_, body, "add" | "multiply"):
            return _has(functions, body)
    return isinstance(x, Call) and x.function in functions


def has_exponential(x: Expr) -> bool:
    """Say whether x could overflow or underflow through an exponential."""
    return _has(("exp",), x)


def has_tail(x: Expr) -> bool:
    """Say whether x could do so through an exponential or the tail of a CDF."""
    return _has(("exp", "ilogit", "phi", "softplus"), x)


class Scaled(NamedTuple):
    """The number mantissa × exp(exponent)."""

    mantissa: Expr
    exponent: Expr = ZERO

    @property
    def value(self) -> Expr:
        """The number itself, which may overflow or underflow."""
        return self.mantissa * exp(self.exponent)

    @property
    def logarithm(self) -> Expr:
        """The logarithm of the number, which does neither."""
        return log(self.mantissa) + self.exponent

    @property
    def raised(self) -> Expr:
        """The value, or exp(-_FAR) times the mantissa if that is larger."""
        return self.mantissa * exp(call("max", self.exponent, -_FAR))

    @property
    def shortfall(self) -> Expr:
        """The logarithm of the value over `raised`."""
        return call("min", self.exponent + _FAR, 0)


class Rescaler:
    """Rewrites the parts of an expression that could overflow or underflow, from the leaves up."""

    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges

    def rewrite(self, x: Expr) -> Expr:
        """Move the exponentials of x to where they can neither overflow nor underflow unseen."""
        if isinstance(x, Ref) or x.functions <= ARITHMETIC:
            return x
        x = map_children(x, self.rewrite)
        match x:
            case Call("pow", (base, Number(p))) if 0 < abs(p) < 1 and self._is_power(base):
                return multiply(*(_raised_to(y, p) for y in operands("multiply", base)))
            case Call("log", (inner,)) if not has_tail(inner) and self._is_power(inner):
                return add(*(p * log(y) for y, p in map(split_power, operands("multiply", inner))))
            case Call("lgamma", (inner,)) if self._may_underflow(inner):
                a = self._split(inner)
                return call("lgamma", a.raised) - a.shortfall
            case Call("log", (inner,)) if has_tail(inner):
                return self._logarithm(inner)
            case Call("log1p", (inner,)) if self._may_overflow(inner):
                return self._logarithm(1 + inner) if self._is_positive(inner) else x
            case Call("less", (Number(0.0), inner)) if has_tail(inner):
                if self._ranges(inner).lower > 0:
                    return ONE
                mantissa, exponent = self._split(inner)
                return call("and", mantissa > 0, exponent >= _MIN_EXPONENT)
            case Call("less" | "at_most" as order, (a, b)) if self._are_on_a_log_scale(a, b):
                return call(order, self._logarithm(a), self._logarithm(b))
            case Call("multiply", factors) if x.unknowns:
                return self._product(factors) or x
            case Call("log_rising", (base, steps)) if has_exponential(base):
                a = self._split(base)
                within = a.mantissa * exp(call("min", call("max", a.exponent, -_FAR), _FAR))
                beyond = steps * call("max", a.exponent - _FAR, 0) + (steps > 0) * a.shortfall
                return log_rising(within, steps) + beyond
            case Call("log_gamma_sf", (point, shape)) if self._may_underflow(shape):
                a = self._split(shape)  # The upper tail is in proportion to a tiny shape.
                return self._upper_tail(point, a.raised) + self._is_over_zero(point) * a.shortfall
            case Call("log_gamma_sf", (point, shape)):
                return self._upper_tail(point, shape)
            case Call("log_gamma_cdf", (point, shape)) if has_exponential(point):
                a = self._split(point)
                return call("log_gamma_cdf", a.raised, shape) + shape * a.shortfall
        return x

    def _upper_tail(self, point: Expr, shape: Expr) -> Expr:
        """Give log Q(shape, point) for a gamma, whose tiny shape keeps Q from 1 at a tiny point."""
        if not has_exponential(point) or self._ranges(shape).lower > 1 / 8:
            return call("log_gamma_sf", point, shape)
        a = self._split(point)
        below, above = (call(x, a.raised, shape) for x in ("log_gamma_cdf", "log_gamma_sf"))
        between = -exp(below) * call("expm1", shape * a.shortfall)
        return ifelse(a.shortfall < 0, log(exp(above) + between), above)

    def _is_over_zero(self, x: Expr) -> Expr:
        return self._split(x).mantissa > 0

    def _is_positive(self, x: Expr) -> bool:
        return self._ranges(x).lower >= 0

    def _may_overflow(self, x: Expr) -> bool:
        return has_exponential(x) and self._ranges(call("abs", x)).upper > _HUGE

    def _are_on_a_log_scale(self, *sides: Expr) -> bool:
        return all(has_exponential(y) and y.unknowns and self._is_positive(y) for y in sides)

    def _may_underflow(self, x: Expr) -> bool:
        is_product = len(operands("add", x)) == 1 and has_exponential(x)
        return is_product and bool(x.unknowns) and 0 <= self._ranges(x).lower < 1 / _HUGE

    def _is_power(self, x: Expr) -> bool:
        """Say whether x is a product of positive parts, with one that may overflow before its root.

        The precision `1 / sd^2` is one: `1 / sqrt(tau)` should give `sd` back, however small.
        """
        parts = [split_power(y) for y in operands("multiply", x)]
        is_steep = any(
            y.unknowns and (has_exponential(y) or (isinstance(p, Number) and abs(p.value) > 1))
            for y, p in parts
        )
        return is_steep and all(isinstance(p, Number) and self._is_positive(y) for y, p in parts)

    def _product(self, factors: Sequence[Expr]) -> Expr | None:
        """Join the exponents, if one factor could overflow while another underflows."""
        tails = [x for x in factors if x.unknowns and has_tail(x) and not self._is_counted(x)]
        if len(tails) < 2 or not any(map(self._may_overflow, tails)):
            return None
        splits = [self._split(x) if x in tails else Scaled(x) for x in factors]
        return _product(splits).value if sum(x.exponent != ZERO for x in splits) > 1 else None

    def _is_counted(self, x: Expr) -> bool:
        """Say whether x is a whole power, which must stay exact, as in rounding to decimals."""
        match x:
            case Call("pow", (base, exponent)):
                if isinstance(exponent, Number):
                    return self._is_counted(base)
                return self._ranges(exponent).is_integer and not has_tail(base)
        return False

    def _logarithm(self, x: Expr) -> Expr:
        match x:
            case Call("ifelse", (test, yes, no)):
                return ifelse(test, self._logarithm(yes), self._logarithm(no))
            case Call("add", (inner, Number(constant))) if constant > 0:
                split = self._split(inner)
                if split.exponent != ZERO and self._is_positive(split.mantissa):
                    return log(constant) + call("softplus", split.logarithm - log(constant))
        return self._split(x).logarithm

    def _split(self, x: Expr) -> Scaled:
        if not has_tail(x):
            return Scaled(x)
        match x:
            case Call("exp" | "ilogit" | "phi", _):
                return Scaled(ONE, log(x))
            case Call("softplus", (inner,)):
                return Scaled(
                    call("softplus", call("max", inner, -_FAR)), Scaled(ONE, inner).shortfall
                )
            case Call(function, (inner,)) if function in _LINEAR_NEAR_ZERO:
                a = self._split(inner)
                return (
                    Scaled(call(function, a.raised), a.shortfall)
                    if a.exponent != ZERO
                    else Scaled(x)
                )
            case Call("multiply", factors):
                return _product([self._split(factor) for factor in factors])
            case Call("pow", (base, Number() as power)):
                a = self._split(base)
                return Scaled(a.mantissa**power, a.exponent * power)
            case Call("pow", (base, power)) if self._is_positive(base):
                return Scaled(ONE, power * self._logarithm(base))
            case Call("max", (Number(0.0), inner) | (inner, Number(0.0))):
                a = self._split(inner)
                return Scaled(call("max", a.mantissa, 0), a.exponent)
            case Call("ifelse", (test, yes, no)):
                pairs = zip(self._split(yes), self._split(no), strict=True)
                return Scaled(*(ifelse(test, *pair) for pair in pairs))
            case Call("add", terms) if all(split_number(term)[0] < 0 for term in terms):
                return _product([Scaled(-ONE), self._split(-x)])
            case Call("add", terms) if self._is_worth_splitting(terms):
                return self._sum([self._split(term) for term in terms])
            case Reduce(domain, body, "add") if has_exponential(body):
                a = self._split(body)
                largest = call("max", reduce("max", domain, self._size(a)), _MIN_EXPONENT)
                if a.exponent != ZERO:
                    return Scaled(reduce("add", domain, self._over(a, largest)), largest)
            case Reduce(domain, body, "multiply") if self._is_positive(body):
                return Scaled(ONE, reduce("add", domain, self._logarithm(body)))
        return Scaled(x)

    def _is_worth_splitting(self, terms: Sequence[Expr]) -> bool:
        """Say whether a sum needs log-sum-exp.

        A residual such as y - exp(a) does not, and nor does a sum that has a floor and a ceiling.
        """
        tails = [term for term in terms if has_tail(term)]
        if not all(map(self._is_positive, tails)):
            return False
        floor = self._ranges(add(*(term for term in terms if not has_tail(term)))).lower
        return floor >= 0 if any(map(self._may_overflow, tails)) else floor == 0

    def _size(self, term: Scaled) -> Expr:
        """Give the exponent of a term, or -inf where the term is 0."""
        values = self._ranges(term.mantissa)
        if values.lower > 0 or values.upper < 0:
            return term.exponent
        return ifelse(equal(term.mantissa, 0), -INFINITY, term.exponent)

    def _sum(self, terms: Sequence[Scaled]) -> Scaled:
        mantissas: dict[Expr, Expr] = {}
        for mantissa, exponent in terms:
            mantissas[exponent] = spread(mantissas.get(exponent, ZERO) + mantissa)
        groups = [Scaled(mantissa, exponent) for exponent, mantissa in mantissas.items()]
        if len(groups) == 1:
            return groups[0]
        sizes = [*map(self._size, groups), Number(_MIN_EXPONENT)]
        largest = functools.reduce(functools.partial(call, "max"), sizes)
        return Scaled(add(*(self._over(x, largest) for x in groups)), largest)

    def _over(self, term: Scaled, largest: Expr) -> Expr:
        """Divide a term by exp(largest). Only one that is 0 can have a larger exponent."""
        gap = term.exponent - largest
        return term.mantissa * exp(
            gap if self._size(term) == term.exponent else call("min", gap, 0)
        )


def _raised_to(x: Expr, power: float) -> Expr:
    base, exponent = split_power(x)
    if isinstance(base, Call) and base.function == "exp":
        return exp(spread(base.arguments[0] * exponent, power))
    return base ** (exponent * power)


def _product(factors: Sequence[Scaled]) -> Scaled:
    return Scaled(multiply(*(x.mantissa for x in factors)), add(*(x.exponent for x in factors)))
