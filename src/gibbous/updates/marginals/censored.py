"""Integrating out censored values, of which nothing is seen but that they lie within bounds.

A value with the distribution function F, known to lie between a and b, leaves F(b) - F(a). A redraw
is from its law truncated to those bounds. It keeps no state.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gibbous.algebra.expressions import INFINITY, expression, ifelse
from gibbous.distributions.declaration import Space
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Variable
from gibbous.lower.frame import Frame
from gibbous.lower.tape import Tape
from gibbous.updates.draws import draw_forward, validity
from gibbous.updates.marginals.marginal import Evaluation, Marginal
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined


class CensoredMass(Marginal):
    """The censored values of one statement, whose only children are their `dinterval` nodes."""

    how = "integrated out between its bounds"
    is_latent_data = True

    def __init__(self, unknown: Unknown) -> None:
        target, law = unknown.target, unknown.target.law
        children = [factor for factor in unknown.factors if factor is not target.statement]
        if (
            target.space is not Space.REAL
            or target.statement.axes.loops
            or any(not x.law.distribution.is_certain for x in children)
        ):
            raise Declined
        if not law.distribution.log_tails:
            raise Declined(f"{law.distribution.name} has no distribution function here")
        conditional = unknown.conditional
        if any(unknown.changed & x.unknowns for x in law.expressions):
            raise Declined("its elements depend on each other")
        if conditional.nonsymbolic or conditional.support.restrictions:
            raise Declined("what is observed of it is not a pair of bounds")
        bounds = conditional.support.beyond(
            *map(expression, law.distribution.bounds(*law.arguments))
        )
        if any(x.unknowns for x in bounds) or any(x.unknowns - {unknown.name} for x in children):
            raise Declined("its bounds depend on other unknowns")
        lower, upper = (
            end if np.isinf(unknown.table.evaluate(x)).all() else x
            for x, end in zip(bounds, (-INFINITY, INFINITY), strict=True)
        )
        self._law = replace(law, lower=lower, upper=upper, is_censored=False)
        if not self._law.is_bounded:
            raise Declined
        super().__init__(unknown.model, [unknown], unknown.factors)
        self._target, self.replaced = target, [target.statement]
        self._log_mass = unknown.model.stable(self._law.log_mass() - law.log_divisor())
        self._is_valid = validity(law, unknown.model.facts, target.scope)

    def log_density(self, tape: Tape) -> Evaluation:
        total = Variable(tape.frame.code.real(0))
        term = ifelse(self._is_valid, self._log_mass, -INFINITY)
        for row in tape.terms(self._target.domain, term):
            total.add(row.frame.row.weighted(row.frame.real(term)))
            row.push(self._log_mass, row.frame.row.weighted(row.frame.code.real(1)))
        return Evaluation(total.value, tape.frame.code.real(0))

    def redraw(self, root: Frame, stream: Stream) -> None:
        for frame in root.inner().each(self._target.domain):
            element, drawn = self._target.element, draw_forward(frame, stream, self._law)
            frame.write(element, drawn.is_finite().select(drawn, frame.real(element)))
