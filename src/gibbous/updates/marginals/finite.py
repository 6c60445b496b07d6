"""Summing out finite unknowns: independent labels, small groups of them, and chains in time."""

from __future__ import annotations

from collections.abc import Sequence

from gibbous.derive.discrete.labels import Labels
from gibbous.derive.discrete.repeats import Repeats
from gibbous.derive.discrete.units import merged_units
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Variable
from gibbous.lower.frame import Frame
from gibbous.lower.steps import compute, run_step
from gibbous.lower.tape import Tape
from gibbous.model.sparse.elimination import TooWide
from gibbous.model.statements import Statement
from gibbous.updates.joint import redraw, sum_out
from gibbous.updates.marginals.marginal import Evaluation, Marginal
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined


class FiniteSum(Marginal):
    is_latent_data = True

    def __init__(self, unknowns: Sequence[Unknown]) -> None:
        model, names = unknowns[0].model, {x.name for x in unknowns}
        super().__init__(model, unknowns, model.readers(names))
        self._repeats = Repeats(model, self.factors)
        factors = map(self._repeats.redirected, self.factors)
        self._labels = labels = Labels(model, names, factors).narrowed()
        try:
            if not labels.is_cheap:
                raise Declined
        except TooWide:
            raise Declined from None
        self.stale_arrays |= self._repeats.thinned
        self._merged, units, kinds = merged_units(labels)
        is_chained = labels.elimination.neighbours[-1] > 0
        self.how = "summed out" + " by the forward algorithm" * bool(is_chained)
        if self._merged is not labels:
            self.how += f", with {units:,} units merged into {kinds:,} kinds"

    def needed(self, stored: Statement) -> Statement:
        return self._repeats.needed(stored)

    def log_density(self, tape: Tape) -> Evaluation:
        """The gradient of the log of the sum is that of each entry, weighted by its probability."""
        labels = self._merged
        eliminator, log_sum = sum_out(tape.frame, labels)
        probabilities = eliminator.probabilities()
        for potential, start in zip(labels.potentials, labels.starts, strict=False):
            if not any(map(tape.is_active, potential.bodies)):
                continue
            place = Variable(tape.frame.code.number(start))
            for row in tape.each(potential.factor.domain, potential.uses, labels.merged(potential)):
                for entry in row.each(potential.domain, potential.bodies):
                    for k, body in enumerate(potential.bodies):
                        entry.push(body, probabilities[place.value + k])
                    place.add(len(potential.bodies))
        return Evaluation(log_sum, tape.frame.code.real(0))

    def redraw(self, root: Frame, stream: Stream) -> None:
        redraw(root, self._labels, sum_out(root, self._labels)[0], stream)
        for step in self._labels.model.stored_steps:
            thinned = [x for x in step.statements if x.name in self._repeats.thinned]
            run_step(root, step, thinned, compute)
