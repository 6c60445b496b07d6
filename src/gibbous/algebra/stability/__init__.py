"""Rewriting expressions so that rounding, overflow and underflow put no walls in a density.

`1 - phi(x)` is 0 from x = 8.3 on, and `exp(x) / (1 + exp(x))` is no number from x = 710 on. A
sampler would take either for a bound of the posterior. `stable` gives an expression of the same
value that has neither fault, and lanes, NumPy and exported scripts all compute that one.
"""

from __future__ import annotations

from gibbous.algebra.expressions import Expr
from gibbous.algebra.intervals import Ranges
from gibbous.algebra.stability.cancellation import Regrouper
from gibbous.algebra.stability.overflow import Rescaler


def stable(x: Expr, ranges: Ranges, keeps_small_values: bool = False) -> Expr:
    """Rewrite an expression, given bounds on the values of its parts.

    The argument of a logarithm always keeps its digits when it is tiny. `keeps_small_values` asks
    the same of the whole, which matters for a probability that is stored or drawn from.
    """
    return Rescaler(ranges).rewrite(Regrouper(ranges).rewrite(x, keeps_small_values))
