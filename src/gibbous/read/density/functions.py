"""The functions that a density may use, as expressions. Those that overflow are an `exp`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from gibbous.algebra.expressions import Expr, call, exp, lgamma
from gibbous.distributions.continuous import log_beta_function
from gibbous.distributions.discrete import log_choose
from gibbous.primitives import Vocabulary
from gibbous.primitives.record import Primitive


class FormulaFunction(NamedTuple):
    """A function that a density may call: its number of arguments, and its expression."""

    arguments: int
    build: Callable[..., Expr]


def _of_primitive(primitive: Primitive) -> FormulaFunction:
    return FormulaFunction(primitive.arity, lambda *x: call(primitive.name, *x))


_COMPOSITES: dict[str, FormulaFunction] = {
    **dict.fromkeys(
        ("choose", "binom", "C"), FormulaFunction(2, lambda n, k: exp(log_choose(n, k)))
    ),
    **dict.fromkeys(("gamma", "Gamma"), FormulaFunction(1, lambda x: exp(lgamma(x)))),
    **dict.fromkeys(
        ("beta", "Beta", "B"), FormulaFunction(2, lambda a, b: exp(log_beta_function(a, b)))
    ),
    "factorial": FormulaFunction(1, lambda x: exp(lgamma(x + 1))),
    "sqrt": FormulaFunction(1, lambda x: x**0.5),
}
FUNCTIONS = Vocabulary("density", _of_primitive, _COMPOSITES)
INDICATORS = ("I", "indicator")
REDUCTIONS = {"sum": "add", "prod": "multiply"}
CONSTANTS = {"e": math.e, "pi": math.pi, "inf": math.inf, "Inf": math.inf, "infty": math.inf}
