"""Keeping a normal's precision finite where a vague prior takes its scale all the way to 0.

Most of the mass of `sd ~ dgamma(0.001, 0.001)` lies where 1 / sd² overflows. Long before that, a
normal is a point mass to everything else in the model, so the density of the rest no longer depends
on its precision. A block may therefore hold the precision at a ceiling, and no mass moves.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gibbous.algebra.expressions import Expr, call, multiply, operands
from gibbous.distributions.continuous import NORMAL
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Stochastic

_CEILING = 1e200
_WIDEST_UNITS = 1e40  # Data beyond this, or its reciprocal, might tell a scale of 1e-100 from 0.


def with_finite_precision(factor: Stochastic, model: BoundFactors) -> Stochastic:
    """Return a normal factor with the ceiling on its precision, and any other as it is."""
    law = factor.law
    if law.distribution is not NORMAL or law.is_bounded:
        return factor
    mean, precision = law.arguments
    parts = operands("multiply", precision)
    scale = multiply(*(x for x in parts if x.unknowns))
    if not _may_overflow(scale, model) or not _has_plain_units(model):
        return factor
    finite = multiply(*(x for x in parts if not x.unknowns), call("min", scale, _CEILING))
    return replace(factor, law=replace(law, arguments=(mean, finite)))


def _may_overflow(scale: Expr, model: BoundFactors) -> bool:
    return bool(scale.unknowns) and model.facts.interval(scale).upper > _CEILING


def _has_plain_units(model: BoundFactors) -> bool:
    sizes = (abs(x) for x in model.store.data.values())
    return not any(np.any((x > _WIDEST_UNITS) | ((x > 0) & (x < 1 / _WIDEST_UNITS))) for x in sizes)
