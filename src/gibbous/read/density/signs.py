"""What the supports and the indicators prove about the sign of an expression."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence

from gibbous.algebra.expressions import (
    Call,
    Expr,
    Extent,
    Number,
    Reduce,
    Ref,
    operands,
    split_number,
)
from gibbous.algebra.intervals import Interval, interval
from gibbous.algebra.sums import spread
from gibbous.primitives.record import TINY
from gibbous.read.density.supports import DeclaredSupport

_LENGTH = Interval(1, math.inf, True)
_MAX_TRIES = 8  # Gaps, at each step of a proof.
_MAX_GAPS = 2  # In one proof.


class Signs:
    """Proves that expressions are not negative, from intervals and assumed inequalities."""

    def __init__(self, known: Mapping[str, Interval], supports: Sequence[DeclaredSupport]) -> None:
        """Take the `known` ranges of the data, and narrow the others from their supports."""
        self.ranges = dict(known)
        self._gaps: list[Expr] = []  # Each is 0 or more wherever the density is positive.
        for _ in supports:
            before = dict(self.ranges)
            self.ranges |= {x.name: self.range_of(x) for x in supports if x.name not in known}
            if self.ranges == before:
                break
        for support in (x for x in supports if not x.domain.loops):
            # The ranges already hold whatever a number says.
            if not isinstance(support.lower, Number):
                self.assume(support.lower <= support.element)
            if not isinstance(support.upper, Number):
                self.assume(support.element <= support.upper)

    def range_of(self, support: DeclaredSupport) -> Interval:
        """Return numeric bounds on the values in a support."""
        lower, upper = self.of(support.lower).lower, self.of(support.upper).upper
        is_positive = support.is_open[0] or not (support.is_integer or support.element.is_known)
        return Interval(TINY if lower == 0 and is_positive else lower, upper, support.is_integer)

    def of(self, x: Expr) -> Interval:
        """Return bounds on an expression, by interval arithmetic."""
        return interval(x, self._of_leaf)

    def _of_leaf(self, x: Ref | Extent) -> Interval:
        return self.ranges.get(x.name, Interval()) if isinstance(x, Ref) else _LENGTH

    def assume(self, condition: Expr) -> None:
        """Note the inequalities in a condition, which holds wherever the density is positive."""
        for test in operands("and", condition):
            match test:
                case Call("less" | "at_most", (a, b)):
                    self._gaps.append(spread(b - a))

    def is_not_negative(self, x: Expr) -> bool:
        """Say whether x can be proved to be 0 or more."""
        if self.least(x) >= 0:
            return True
        match x:
            case Call("multiply", factors):
                return all(map(self.is_not_negative, factors))
            case Call("pow", (base, _)) | Reduce(_, base, "add" | "multiply"):
                return self.is_not_negative(base)
        return False

    def least(self, x: Expr, gaps: int = _MAX_GAPS) -> float:
        """Return a lower bound on x. That of x less a multiple of a gap is one too."""
        best = self.of(x := spread(x)).lower
        weights = _weights(x)
        steps = (
            spread(gap, share)
            for gap in (self._gaps if gaps and best <= 0 else ())
            for share in sorted({weights.get(term, 0) / w for term, w in _weights(gap).items()})
            if 0 < share < math.inf
        )
        for step in itertools.islice(steps, _MAX_TRIES):
            best = max(best, self.least(x - step, gaps - 1))
        return best


def _weights(x: Expr) -> dict[Expr, float]:
    terms = (split_number(term) for term in operands("add", x) if not isinstance(term, Number))
    return {term: weight for weight, term in terms}
