"""From the conditions under which the factors are positive to bounds on the target."""

from __future__ import annotations

import math
from collections.abc import Sequence

from gibbous.algebra.expressions import (
    INFINITY,
    ONE,
    ZERO,
    Call,
    Expr,
    Number,
    Reduce,
    call,
    combine,
    ifelse,
    log,
    operands,
)
from gibbous.algebra.intervals import Interval
from gibbous.algebra.rewrite import walk
from gibbous.algebra.sums import Scope, spread, tidy
from gibbous.derive.collect import Collector
from gibbous.derive.target import TargetNode
from gibbous.model.facts import Facts


class Support:
    """The values that a target may take: above `lower`, below `upper`, within `restrictions`.

    The chain is always in a valid state, so a condition that the target cannot affect holds.
    """

    def __init__(self, target: TargetNode, facts: Facts, collector: Collector) -> None:
        self._target, self._facts, self._collector = target, facts, collector
        self.range: Interval = facts.interval(target.value())
        lower = self.range.infimum
        self.lower: list[Expr] = [Number(lower)] * math.isfinite(lower)
        self.upper: list[Expr] = [Number(self.range.upper)] * math.isfinite(self.range.upper)
        self.restrictions: list[Expr] = []

    @property
    def bounds(self) -> tuple[Expr, Expr]:
        """Return the tightest lower and upper bounds, which are infinite if there are none."""
        return self.beyond(-INFINITY, INFINITY)

    def beyond(self, start: Expr, end: Expr) -> tuple[Expr, Expr]:
        """Return the bounds that are tighter than two given ones, or infinity if none is."""
        lower = self._tightest([start, *self.lower], 1)
        upper = self._tightest([end, *self.upper], -1)
        return (
            combine("max", (x for x in lower if x != start)),
            combine("min", (x for x in upper if x != end)),
        )

    def is_within(self, lower: Expr, upper: Expr) -> bool:
        """Say whether the target provably cannot leave a range."""
        return all(
            abs(getattr(end, "value", 0)) == math.inf
            or any(self._implies(x, end, sign) for x in side)
            or end == self.bounds[sign < 0]
            for end, side, sign in ((lower, self.lower, 1), (upper, self.upper, -1))
        )

    def _implies(self, tight: Expr, loose: Expr, sign: int) -> bool:
        """Say whether one bound implies another: lower ones if the sign is 1, upper if it is -1."""
        if tight == -sign * INFINITY:
            return loose == tight
        if loose in operands("max" if sign > 0 else "min", tight):
            return True
        test = loose <= tight if sign > 0 else tight <= loose
        return self._facts.proves(test, self._target.scope)

    def _tightest(self, bounds: Sequence[Expr], sign: int) -> list[Expr]:
        """Drop the bounds that another implies."""
        kept: list[Expr] = []
        # The user's own names go before a number that the data give them.
        for bound in [bounds[0], *sorted(bounds[1:], key=lambda x: isinstance(x, Number))]:
            if not any(self._implies(other, bound, sign) for other in kept):
                kept = [x for x in kept if not self._implies(bound, x, sign)] + [bound]
        return kept

    def require(self, condition: Expr, inner: Scope) -> None:
        """Note a condition that holds in each row of some domains under the target's."""
        scope = (*self._target.scope, *inner)
        if not self._target.is_in(condition) or self._facts.decide(condition, scope):
            return
        match condition:
            case Call("and", parts):
                for part in parts:
                    self.require(part, inner)
            case Reduce(domain, body, "and"):
                self.require(body, (*inner, domain))
            case Call("at_most", (Call("abs", (gap,)), limit)):
                self.require(call("and", gap <= limit, -limit <= gap), inner)
            case Call("equal", (a, b)) if self._is_linear(a - b, scope):
                self.require(call("and", a <= b, b <= a), inner)
            case Call("less" | "at_most" as relation, (a, b)) if self._bound(
                b - a, relation == "less", inner
            ):
                pass
            case _ if not self._is_about_definiteness(condition, scope):
                self.restrictions.append(self._over("and", inner, condition))

    def _is_linear(self, x: Expr, scope: Scope) -> bool:
        return self._collector.collect(x, scope).keys() <= {ONE, self._target.value()}

    def _is_about_definiteness(self, condition: Expr, scope: Scope) -> bool:
        """Say whether it asks only that a positive multiple of a definite matrix be definite."""
        nodes = [x for x in walk(condition) if isinstance(x, Call) and x.function == "logdet"]
        allowed = {log(self._target.value())}
        if len(self._target.axes.loops) == 2:
            allowed = {self._collector.whole_log_determinant()}
        parts = [x for x in condition.children if not isinstance(x, Number)]
        is_bare = bool(nodes) and all(x in nodes for x in parts)
        return is_bare and all(self._collector.kernel(x, scope).keys() <= allowed for x in nodes)

    def _bound(self, x: Expr, is_strict: bool, inner: Scope) -> bool:
        """Note that x ≥ 0, if it is linear in the target or has a sign that it cannot change."""
        terms = self._collector.collect(x, (*self._target.scope, *inner))
        if len(terms) == 1 and self._facts.interval(*terms).lower > 0:
            return True
        constant = terms.pop(ONE, ZERO)
        if terms.keys() != {self._target.value()}:
            return False
        (slope,) = terms.values()
        is_whole, is_unit = self._target.space.is_discrete, slope in (ONE, -ONE)
        if is_whole and not is_unit:  # The division would round.
            return False
        root = spread(constant, -1 if slope == ONE else 1) if is_unit else -constant / slope
        for side, function, sign in ((self.lower, "max", 1), (self.upper, "min", -1)):
            test = self._facts.simplify(sign * slope > 0, (*self._target.scope, *inner))
            bound = self._whole(root, sign, is_strict) if is_whole else root
            if test != ZERO:
                side.append(self._over(function, inner, ifelse(test, bound, -sign * INFINITY)))
        return True

    def _whole(self, root: Expr, sign: int, is_strict: bool) -> Expr:
        """Round a bound to the nearest integer on the allowed side."""
        if self._facts.interval(root).is_integer:
            return root + sign * is_strict
        if is_strict:
            return sign * (call("floor", sign * root) + 1)
        return -sign * call("floor", -sign * root)

    def _over(self, function: str, inner: Scope, x: Expr) -> Expr:
        """Take the `min`, the `max` or the `and` over all the rows under one of the target's."""
        for depth in reversed(range(len(inner))):
            scope = (*self._target.scope, *inner[:depth])
            x = tidy(function, inner[depth], x, scope, self._facts.decide)
        return x
