"""Rewriting expressions so that rounding, overflow and underflow put no walls in a density.

`1 - phi(x)` is 0 from x = 8.3 on, and `exp(x) / (1 + exp(x))` is no number from x = 710 on. A
sampler would take either for a bound of the posterior. `stable` gives an expression of the same
value that has neither fault, and lanes, NumPy and exported scripts all compute that one.
"""

from __future__ import annotations

import functools

from gibbous.algebra.expressions import Expr, Reduce, call, ifelse, operands, split_number
from gibbous.algebra.intervals import Ranges
from gibbous.algebra.rewrite import map_children
from gibbous.algebra.stability.cancellation import Regrouper
from gibbous.algebra.stability.infinities import infinite_exponents
from gibbous.algebra.stability.overflow import Rescaler


def stable(x: Expr, ranges: Ranges, keeps_small_values: bool = False) -> Expr:
    """Rewrite an expression, given bounds on the values of its parts.

    The argument of a logarithm always keeps its digits when it is tiny. `keeps_small_values` asks
    the same of the whole, which matters for a probability that is stored or drawn from.
    """
    tests = list(dict.fromkeys(infinite_exponents(x, ranges)))
    if tests and not keeps_small_values and _adds_up_rows(x):
        return map_children(x, lambda part: stable(part, ranges))
    rewritten = Rescaler(ranges).rewrite(Regrouper(ranges).rewrite(x, keeps_small_values))
    if not tests or rewritten == x:
        return rewritten
    return ifelse(functools.reduce(functools.partial(call, "or"), tests), x, rewritten)


def _adds_up_rows(x: Expr) -> bool:
    """Say whether x has a sum over rows as a term, so that each row can have its own form."""
    terms = (split_number(term)[1] for term in operands("add", x))
    return any(isinstance(term, Reduce) and term.function == "add" for term in terms)
