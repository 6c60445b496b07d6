"""The partial derivatives of one function call. The chain rule is left to `gibbous.lower.tape`."""

from __future__ import annotations

import functools
from collections.abc import Callable

from gibbous.algebra.expressions import ONE, Call, Expr, call, expression
from gibbous.primitives import PRIMITIVES
from gibbous.primitives.record import DIFFERENCE, finite_or_zero

_RELATIVE_STEP = 1e-5  # About the cube root of a double's precision, which suits a difference.


class _Calls:
    """The `f` of a primitive's derivatives: `f.cos(x)` builds a call of the primitive `cos`."""

    def __getattr__(self, function: str) -> Callable[..., Expr]:
        return functools.partial(call, function)


def partial(x: Call, k: int) -> Expr:
    """Return the derivative of a call on numbers with respect to its argument k."""
    if x.function == "add":
        return ONE
    if x.function == "multiply":  # Brackets stay, since what is in them may be known already.
        others = x.arguments[:k] + x.arguments[k + 1 :]
        return Call("multiply", others) if len(others) > 1 else others[0]
    derivatives = PRIMITIVES[x.function].derivatives
    assert derivatives
    derivative = derivatives(_Calls(), x, *x.arguments)[k]
    if derivative is DIFFERENCE:
        derivative = finite_or_zero(_Calls(), _central_difference(x, k))
    return expression(derivative)


def _central_difference(x: Call, k: int) -> Expr:
    step = _RELATIVE_STEP * (call("abs", x.arguments[k]) + _RELATIVE_STEP)
    above, below = (
        call(x.function, *x.arguments[:k], x.arguments[k] + h, *x.arguments[k + 1 :])
        for h in (step, -step)
    )
    return (above - below) / (2 * step)
