"""The tempered model: each factor raised to a power, and a reference mixed into each prior.

With the power w of its piece, the log density of a row becomes

    w log p(y | x)                          if it is observed, and
    w log p(x) + (1 - w) log q(x)           if it is unknown, for a reference density q.

The powers and the parameters of q are fields, so each lane has its own. They are plain factors of
the terms, so `derive` finds the conditionals of this model as it does those of any other. One that
is of an exponential family stays in it whenever q has the same statistics.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping

from gibbous.algebra.expressions import ZERO, Call, Expr, Ref, add, expression, ifelse, operands
from gibbous.algebra.intervals import Interval
from gibbous.algebra.rewrite import walk
from gibbous.algebra.sums import spread
from gibbous.lanes.schema import Fields
from gibbous.model.binding import Role
from gibbous.model.factors import BoundFactors
from gibbous.model.links import joined
from gibbous.model.statements import Stochastic
from gibbous.primitives.record import TINY

TEMPERED = Fields("tempered")
# What a row of a softened constraint takes from the log density when it is broken.
PENALTY = TEMPERED.tuning("penalty")
_IMPOSSIBLE = -1e300


def connected_pieces(model: BoundFactors, names: Collection[str]) -> list[tuple[Role, Stochastic]]:
    """Return the pieces in the same parts of the graph as some arrays, or all if none is named."""
    arrays = [model.with_indirect_inputs(piece.unknowns) for _, piece in model.pieces]
    wanted = set().union(*(x for x in joined(arrays) if not names or not x.isdisjoint(names)))
    return [piece for piece, read in zip(model.pieces, arrays, strict=True) if read & wanted]


def is_constraint(piece: Stochastic, model: BoundFactors) -> bool:
    """Say whether an observation rules out some states of unknowns that are all discrete.

    Single updates cannot cross such zeros at any temperature, so they are softened.
    """
    read = model.with_indirect_inputs(piece.unknowns)
    if not all(x.law.distribution.space.is_discrete for _, x in model.pieces if x.name in read):
        return False
    log_density, conditions = model.density(piece)
    logs = (x for x in walk(log_density) if isinstance(x, Call) and x.function in ("log", "log1p"))
    return bool(conditions) or any(
        x.unknowns and model.facts.interval(x).lower == -math.inf for x in logs
    )


class TemperedFactors(BoundFactors):
    """Some `pieces` of a model, tempered. `powers` has an element for each of them.

    `references` gives log q for a row of an unknown piece, up to a constant. The `corrected` pieces
    keep their boundary corrections, as a part of the density that no exact draw can absorb. The
    others must have no mass in those bands at any temperature.
    """

    def __init__(
        self,
        model: BoundFactors,
        pieces: list[tuple[Role, Stochastic]],
        references: Mapping[Stochastic, Expr],
        corrected: Collection[Stochastic],
    ) -> None:
        super().__init__(model.binding)
        self.expand, self.pieces, self.untempered = model.expand, pieces, model
        self._references, self._corrected = references, corrected
        self._numbers = {piece: k for k, (_, piece) in enumerate(pieces, 1)}
        self.softened = [
            x for role, x in pieces if role is Role.OBSERVED and is_constraint(x, model)
        ]
        self.powers = TEMPERED.tuning("powers", len(pieces))
        for field, upper in ((self.powers, 1.0), (PENALTY, -_IMPOSSIBLE)):
            self.expose(field)
            self.facts.declare(field.name, Interval(TINY, upper))

    def _density(self, factor: Stochastic) -> tuple[Expr, tuple[Expr, ...]]:
        model, power = self.untempered, Ref(self.powers.name, (expression(self._numbers[factor]),))
        if factor in self.softened:
            hard, penalty = model.varying_density(factor), Ref(PENALTY.name, (expression(1),))
            return power * ifelse(hard > _IMPOSSIBLE, hard, -penalty), ()
        whole, conditions = (
            model.corrected_density if factor in self._corrected else model.density
        )(factor)
        varying = add(*(term for term in operands("add", spread(whole)) if term.unknowns))
        return power * varying + (1 - power) * self._references.get(factor, ZERO), conditions

    def _boundary_correction(self, factor: Stochastic) -> Expr:
        return ZERO
