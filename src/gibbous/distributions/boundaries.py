"""The boundary correction, for mass that lies nearer a bound than a double can say.

Beta(1, 0.05) has a sixth of its mass within 1e-16 of 1. Rounding such values would bias an unknown
shape, and a slice or a path could never reach them. So the sampler spreads the mass of a thin
*band* at the bound evenly over that band. The rest of a model can hardly tell its points apart, so
the posterior of everything else is as it was.
"""

from __future__ import annotations

from typing import NamedTuple

from gibbous.algebra.expressions import Expr, Like, ifelse, log
from gibbous.algebra.rewrite import elementwise, over
from gibbous.lanes import random
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Value, Variable

# Widths of bands. Values at the bound itself are lost, which is under a thousandth of either.
NEAR_ZERO, NEAR_ONE = 1e-296, 1e-13
_NEGLIGIBLE = 1e-6  # Of mass in a band.


class Boundary(NamedTuple):
    """A bound of a support, near which the density is in proportion to gap^(shape - 1).

    The gap and the shape may be arrays. `band` is the width over which the mass is spread.
    """

    gap: Expr
    shape: Expr
    band: float

    def matters(self, least_shape: float) -> bool:
        """Say whether the band may hold more than a negligible mass, given the least shape."""
        return bool(self.band ** max(least_shape, 0.0) > _NEGLIGIBLE)

    def boundary_correction(self) -> Expr:
        """Return what makes the log density flat in the band, which holds band^shape / shape."""

        def term(gap: Expr, shape: Expr) -> Like:
            change = (shape - 1) * (log(self.band) - log(gap)) - log(shape)
            return ifelse(gap < self.band, change, 0)

        return over("add", elementwise(term, self.gap, self.shape))


def correct_at_boundary(stream: Stream, x: Value, shape: Value, bound: float = 0.0) -> Value:
    """Spread a draw evenly over the band at 0 or at 1, if a small shape put it there."""
    result, is_inside = Variable(x), x > 1 - NEAR_ONE if bound else x < NEAR_ZERO
    with x.code.when(is_inside.any(), likely=False):
        is_inside &= shape < 1.0
        share = random.uniform(stream.only(is_inside))
        result.set(bound + share * (-NEAR_ONE if bound else NEAR_ZERO), where=is_inside)
    return result.value
