"""The partial derivatives of one function call. The chain rule is left to `gibbous.lower.tape`.

A Hamiltonian move is exact under any gradient that is a function of the state, so a rare function
may use a difference, and the digamma function a short series: only the step size could suffer.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from gibbous.algebra.expressions import (
    ONE,
    ZERO,
    Call,
    Expr,
    Like,
    Number,
    call,
    equal,
    exp,
    expression,
    ifelse,
    log,
)
from gibbous.algebra.functions import TESTS

_STEP, _HUGE = 1e-5, 1e300


def _digamma(x: Expr) -> Expr:
    """Within 3e-6."""
    return log(x + 2.5) + _digamma_remainder(x)


def _digamma_remainder(x: Expr) -> Expr:
    z = (x + 2.5) ** -2
    series = z * (1 / 24 - z * (7 / 960 - 31 / 8064 * z))
    return series - 1 / x - 2 / (x + 1.5 - 0.25 / (x + 1.5))


def _rising_slopes(y: Expr, a: Expr, n: Expr) -> tuple[Expr, Expr]:
    """The logarithms of two digamma functions are subtracted first, since they nearly cancel."""
    remainders = _digamma_remainder(a + n) - _digamma_remainder(a)
    return call("log1p", n / (a + 2.5)) + remainders, _digamma(a + n)


def _log_bell(x: Expr) -> Expr:
    return -(x**2) / 2 - math.log(2 * math.pi) / 2


def _power_slope(base: Expr, exponent: Expr) -> Expr:
    """At a base of 0, such as a dose of 0, an infinite slope would end as 0 times infinity."""
    slope = exponent * base ** (exponent - 1)
    is_safe = isinstance(exponent, Number) and not 0 < exponent.value < 1
    return slope if is_safe else ifelse(equal(base, 0), 0, slope)


# Each takes the call itself and its arguments.
_RULES: dict[str, Callable[..., tuple[Like, ...]]] = {
    "pow": lambda y, a, b: (_power_slope(a, b), ifelse(a > 0, y * log(a), 0)),
    "min": lambda y, a, b: (a <= b, b < a),
    "max": lambda y, a, b: (a >= b, b > a),
    "ifelse": lambda y, test, yes, no: (0, ifelse(test, 1, 0), ifelse(test, 0, 1)),
    "abs": lambda y, x: (ifelse(x < 0, -1, 1),),
    "resolved": lambda y, x: (1,),
    "floor": lambda y, x: (0,),
    "exp": lambda y, x: (y,),
    "expm1": lambda y, x: (y + 1,),
    "log": lambda y, x: (1 / x,),
    "log1p": lambda y, x: (1 / (1 + x),),
    "softplus": lambda y, x: (call("ilogit", x),),
    "ilogit": lambda y, x: (y * (1 - y),),
    "lgamma": lambda y, x: (_digamma(x),),
    "log_rising": _rising_slopes,
    "phi": lambda y, x: (exp(_log_bell(x)),),
    "log_phi": lambda y, x: (exp(_log_bell(x) - y),),
    "probit": lambda y, p: (exp(-_log_bell(y)),),
    "sin": lambda y, x: (call("cos", x),),
    "cos": lambda y, x: (-call("sin", x),),
}


def _beta_slope(y: Expr, x: Expr, a: Expr, b: Expr) -> Expr:
    """A difference would be poor near 1, which is where a t is truncated near its centre."""
    log_beta = call("lgamma", a) + call("lgamma", b) - call("lgamma", a + b)
    return exp((a - 1) * log(x) + (b - 1) * log(1 - x) - log_beta - y)


def _gamma_slope(y: Expr, x: Expr, shape: Expr) -> Expr:
    """A difference would be poor near 0, which is where a tiny rate puts a bound."""
    return exp((shape - 1) * log(x) - x - call("lgamma", shape) - y)


# Slopes of log tails in their first argument. Those in their shapes are differences.
_TAIL_SLOPES: dict[str, Callable[..., Expr]] = {
    "log_beta_cdf": _beta_slope,
    "log_gamma_cdf": _gamma_slope,
    "log_gamma_sf": lambda *arguments: -_gamma_slope(*arguments),
}


def _difference(x: Call, k: int) -> Expr:
    step = _STEP * (call("abs", x.arguments[k]) + _STEP)
    above, below = (
        call(x.function, *x.arguments[:k], x.arguments[k] + h, *x.arguments[k + 1 :])
        for h in (step, -step)
    )
    return (above - below) / (2 * step)


def partial(x: Call, k: int) -> Expr:
    """With respect to argument k."""
    others = x.arguments[:k] + x.arguments[k + 1 :]
    if x.function in TESTS:
        return ZERO
    if x.function == "add":
        return ONE
    if x.function == "multiply":  # Brackets stay, since what is in them may be known already.
        return Call("multiply", others) if len(others) > 1 else others[0]
    if x.function in _RULES:
        return expression(_RULES[x.function](x, *x.arguments)[k])
    is_tail = x.function in _TAIL_SLOPES and k == 0
    slope = _TAIL_SLOPES[x.function](x, *x.arguments) if is_tail else _difference(x, k)
    # It has no value at an end of the domain, where the tail of a distribution is flat.
    return ifelse(call("abs", slope) < _HUGE, slope, 0)
