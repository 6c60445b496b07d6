"""Distributions that are certain given their parameters. Observing one constrains its parents."""

from __future__ import annotations

from gibbous.algebra.expressions import INFINITY, Array, Expr, ifelse
from gibbous.algebra.rewrite import at, elementwise, over
from gibbous.distributions.declaration import Distribution, Parameter, Space


def _interval_conditions(x: Expr, t: Expr, cuts: Array) -> list[tuple[Expr, str]]:
    below = ifelse(x > 0, at(cuts, x), -INFINITY)
    above = ifelse(x < cuts.shape[0], at(cuts, x + 1), INFINITY)
    meaning = "the number of cutpoints below the value"
    return [(below < t, meaning), (t <= above, meaning)]


INTERVAL = Distribution(
    ("dinterval",),
    "Interval",
    (Parameter("value"), Parameter("cutpoints", rank=1)),
    Space.CATEGORY,
    lambda x, t, cuts: 0,
    None,
    typical=lambda t, cuts: over("add", elementwise(lambda cut: cut < t, cuts)),
    bounds=lambda t, cuts: (0, cuts.shape[0]),
    conditions=_interval_conditions,
    is_certain=True,
)
