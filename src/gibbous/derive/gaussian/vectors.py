"""A short multivariate normal as a sum of squares, which keeps its digits as a scale goes to 0."""

from __future__ import annotations

import numpy as np

from gibbous.algebra.expressions import Expr, Number, Ref, add, log
from gibbous.algebra.rewrite import at, shape_of
from gibbous.distributions.multivariate import MULTIVARIATE_NORMAL
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Stochastic

_LONGEST = 4  # The expressions below grow exponentially with the length.


def log_density_by_squares(factor: Stochastic, model: BoundFactors) -> Expr | None:
    """Return Σ (log d - d e²) / 2, where the precision is L D L' and e is L' times the deviation.

    It is for a precision that is computed from unknowns. One that is drawn from a Wishart has light
    tails, and needs no such care.
    """
    if factor.law.distribution is not MULTIVARIATE_NORMAL or factor.law.is_bounded:
        return None
    mean, precision = factor.law.arguments
    entry = at(precision, *factor.axes.indices * 2)
    if not entry.unknowns or (isinstance(entry, Ref) and entry.name not in model.stored):
        return None
    lengths = np.unique(model.store.table(factor).evaluate(shape_of(factor.node)[0]))
    if len(lengths) != 1 or lengths[0] > _LONGEST:
        return None
    places = [Number(k + 1.0) for k in range(int(lengths[0]))]
    deviations = [at(factor.node, j) - at(mean, j) for j in places]
    rest, terms = [[at(precision, j, k) for k in places] for j in places], []
    while rest:
        (pivot, *row), *rest = rest
        first, *deviations = deviations
        residual = add(first, *(x / pivot * y for x, y in zip(row, deviations, strict=True)))
        terms.append(log(pivot) / 2 - pivot * residual**2 / 2)
        rest = [
            [y - x / pivot * left for x, y in zip(row, own, strict=True)] for left, *own in rest
        ]
    return add(*terms)
