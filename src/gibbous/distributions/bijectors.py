"""The scale on which a bounded number ranges over the whole line."""

from __future__ import annotations

import math
from dataclasses import dataclass

from gibbous.algebra.expressions import ZERO, Expr, call, exp, log
from gibbous.algebra.intervals import Interval

# Within these, exp is at least the smallest stored number and finite, and ilogit is under 1.
_LOWEST, _HIGHEST_LOG, _HIGHEST_LOGIT = -690.0, 690.0, 36.0


@dataclass(frozen=True)
class FreeScale:
    """Log above a lower bound, and logit between two. A range that spans 0 is left as it is:
    its bounds are usually far from the posterior, where a transform would only lose digits.
    """

    values: Interval

    @property
    def _lowest(self) -> float:
        return self.values.lowest if self.values.lowest > 1e-300 else 0.0

    @property
    def is_identity(self) -> bool:
        return self.values.lowest < 0 or self.values.is_integer

    @property
    def _is_log(self) -> bool:
        return self.values.highest == math.inf

    def bounded(self, t: Expr) -> Expr:
        if self.is_identity:
            return call("floor", t) if self.values.is_integer else t
        if self._is_log:
            return self._lowest + exp(t)
        return self._lowest + (self.values.highest - self._lowest) * call("ilogit", t)

    def free(self, x: Expr) -> Expr:
        if self.is_identity:
            return x
        above = log(call("max", x - self._lowest, 0))
        if not self._is_log:
            above -= log(call("max", self.values.highest - x, 0))
        highest = _HIGHEST_LOG if self._is_log else _HIGHEST_LOGIT
        return call("min", call("max", above, _LOWEST), highest)

    def log_jacobian(self, t: Expr) -> Expr:
        if self.is_identity:
            return ZERO
        return t if self._is_log else t - 2 * call("softplus", t)
