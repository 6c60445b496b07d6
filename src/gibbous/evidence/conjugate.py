"""Integrating out any unknown whose full conditional is of a known family, with every constant.

At any value z in its support, the integral of the factors that mention it is

    m(θ) = f(z, θ) / p(z | θ).

That is the identity of Chib, "Marginal likelihood from the Gibbs output" (1995). It needs no
formula for each pair of families, and two different values of z show how much rounding there is.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from gibbous.algebra.derivatives import partial
from gibbous.algebra.expressions import ONE, ZERO, Call, Expr, add, call, log
from gibbous.derive.families import DRAWN
from gibbous.lanes.values import Value, Variable
from gibbous.lower.frame import Frame
from gibbous.lower.tape import Tape
from gibbous.updates.draws import draw_forward, draw_node
from gibbous.updates.marginals.marginal import Evaluation, Marginal
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined


class ConjugateIntegral(Marginal):
    """The nodes of one statement, if they are independent of each other and of some `others`.

    It replaces no factor: `prepare` draws z, at which the caller evaluates them all.
    """

    has_gradient = False

    def __init__(self, unknown: Unknown, others: Collection[ConjugateIntegral]) -> None:
        if unknown.is_partly_observed or not (match := unknown.conditional.match):
            raise Declined
        parts = *match.law.expressions, match.value, match.lower, match.upper
        self._reads = frozenset().union(*(x.unknowns for x in parts))
        if unknown.name in self._reads or any(
            unknown.name in x._reads or not self._reads.isdisjoint(x.names) for x in others
        ):
            raise Declined
        if match.is_truncated and (match.value != DRAWN or not match.law.distribution.log_tails):
            raise Declined
        super().__init__(unknown.model, [unknown], unknown.factors)
        self.replaced, self._target, self._value = (), unknown.target, match.value
        self.how = "summed out" if unknown.target.space.is_discrete else self.how
        self._law = replace(match.law, lower=match.lower, upper=match.upper)
        drawn = unknown.target.node if unknown.target.axes.loops else DRAWN
        log_slope = log(call("abs", _slope(match.value)))
        self._log_density = self.model.stable(self._law.log_density_anywhere(drawn) - log_slope)
        self._total = self.fields.scratch("total")

    def prepare(self, root: Frame) -> None:
        target, stream = self._target, root.state.stream(root.code)
        total = Variable(root.code.real(0))
        for frame in root.inner().each(target.domain):
            if target.axes.loops:
                draw_node(frame, stream, self._law, target, Value.is_finite)
                frame = frame.inner(changed=[target.element.name])
            else:
                frame = frame.given(DRAWN, draw_forward(frame, stream, self._law))
                frame.write(target.element, frame.real(self._value))
            total.add(frame.real(self._log_density))
        root.code.field(self._total)[0] = total.value

    def log_density(self, tape: Tape) -> Evaluation:
        code = tape.frame.code
        return Evaluation(-code.field(self._total)[0], code.real(0))


def _slope(x: Expr) -> Expr:
    """Differentiate a function of `DRAWN` by the chain rule."""
    if not isinstance(x, Call):
        return ONE if x == DRAWN else ZERO
    inner = ((k, y) for k, y in enumerate(x.arguments) if DRAWN.name in y.unknowns)
    return add(*(partial(x, k) * _slope(y) for k, y in inner))
