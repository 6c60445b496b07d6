"""Refusing a log marginal that rounding has spoilt."""

from __future__ import annotations

import math

from gibbous.lanes.values import Value

_LARGEST_TERMS = 1e13  # Past this, rounding would move the log density by a thousandth.


def if_precise(total: Value, size: Value) -> Value:
    """A sum, given the sum of the sizes of its terms, or NaN.

    At a shape of 1e17, log Γ(a + n) - log Γ(a) is noise, whose peaks would trap a chain.
    """
    return (size < _LARGEST_TERMS).select(total, math.nan)
