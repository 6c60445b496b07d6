"""Distributions that a user gives by their log densities."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from gibbous.algebra.expressions import Expr, Ref
from gibbous.algebra.rewrite import substitute
from gibbous.distributions import declaration
from gibbous.distributions.declaration import Parameter, Space, between
from gibbous.read.python.families import Distribution, of
from gibbous.read.python.keywords import check_call
from gibbous.read.python.places import fault
from gibbous.read.python.tensors import Constant, Member, Tensor, tensor_of
from gibbous.read.python.terms import Operand, Term

P = ParamSpec("P")


def custom(
    *, lower: float = -math.inf, upper: float = math.inf, integer: bool = False
) -> Callable[[Callable[Concatenate[Term, P], Operand]], Callable[P, Distribution]]:
    """Turn a function `log_density(x, *, a, b)` of single numbers into a distribution of x.

    It must be normalised, or at least have a constant that no unknown affects.
    """
    if not all(isinstance(end, int | float) for end in (lower, upper)) or not lower < upper:
        cure = "For a limit that is a parameter, return -inf beyond it, with math.where."
        raise fault("the limits of a support are two numbers, in order", cure)

    def decorate(density: Callable[Concatenate[Term, P], Operand]) -> Callable[P, Distribution]:
        name, whole = density.__name__, inspect.signature(density)
        signature = whole.replace(parameters=list(whole.parameters.values())[1:])
        family = _declared(density, list(signature.parameters), lower, upper, integer)

        @functools.wraps(density)
        def make(*arguments: P.args, **named: P.kwargs) -> Distribution:
            check_call(name, signature.parameters, bool(arguments), named)
            return of(family, *(named.get(k, p.default) for k, p in signature.parameters.items()))

        return make

    return decorate


def _declared(
    density: Callable[..., Any], names: list[str], lower: float, upper: float, integer: bool
) -> declaration.Distribution:
    """Declare the distribution of a user's log density, which is called once, on stand-ins."""
    stand_ins: list[Expr] = [Ref(f"#argument{k}") for k in range(len(names) + 1)]
    x, *parameters = (Term(Tensor(ref)) for ref in stand_ins)
    formula = tensor_of(density(x, **dict(zip(names, parameters, strict=True))))
    if formula.axes or any(isinstance(note, Member | Constant) for note in formula.notes):
        cause = f"{density.__name__} must give one number, from its own arguments alone"
        raise fault(cause, "Pass each array or variable to it by keyword, or use factor().")
    middle = (lower + upper) / 2 if math.isfinite(upper - lower) else 0
    return declaration.Distribution(
        (density.__name__,),
        density.__name__,
        tuple(map(Parameter, names)),
        Space.INTEGER if integer else Space.REAL,
        lambda *given: substitute(formula.expression, dict(zip(stand_ins, given, strict=True))),
        None,
        typical=lambda *given: middle if upper - lower <= 2 else min(max(0, lower + 1), upper - 1),
        bounds=between(lower, upper),
        is_always_swept=True,
    )
