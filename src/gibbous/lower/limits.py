"""The limit beyond which a marginal cannot compute its density, and the watch that is kept on it.

A mover rejects a point whose density is lost in rounding, which would cut off any mass beyond. But
a chain must pass through a wide margin to get there. So a marginal marks each sweep that ends in
the margin, and a run in which that happens has not converged.
"""

from __future__ import annotations

import math

from gibbous.lanes.values import Value

# The *rounding* of a log density is the size of the terms that cancel in it. At the limit they move
# it by a thousandth, and far beyond it they are all noise, whose peaks would trap a chain.
LIMIT = 1e13
NEAR = LIMIT / 100


def unless_lost(log_density: Value, rounding: Value) -> Value:
    """Return NaN beyond the limit, unless the log density is so large that it keeps six digits.

    That lets a chain find its way from a start that fits the data very badly.
    """
    return (rounding < LIMIT * (1.0 + 1e-3 * abs(log_density))).select(log_density, math.nan)


def is_near_limit(rounding: Value) -> Value:
    """Return the lanes that are in the margin, or beyond it, or whose rounding is NaN."""
    return ~(rounding < NEAR)


def nearness_to_overflow(x: Value) -> Value:
    """Return a term that brings a rounding near the limit where a number will soon overflow."""
    return x * (NEAR / 1e280)
