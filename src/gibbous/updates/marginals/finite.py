"""Summing out finite unknowns: independent labels, small groups of them, and chains in time.

Each factor is tabulated over the labels that it mentions, and the labels are summed out one at a
time by variable elimination, which along a chain is the forward algorithm. The gradient is

    ∇ log Σ_z f(z, θ) = Σ_z p(z | θ) ∇ log f(z, θ),

so each entry of each table has its own gradient weighted by its posterior probability. A redraw is
backward sampling, and no state is kept. Koller and Friedman, "Probabilistic Graphical Models"
(2009), chapters 9 and 10.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gibbous.derive.discrete.labels import LabelGraph
from gibbous.derive.discrete.repeats import Repeats
from gibbous.derive.discrete.units import merged_units
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Variable
from gibbous.lower.frame import Frame
from gibbous.lower.steps import compute, run_step
from gibbous.lower.tape import Tape
from gibbous.model.sparse.elimination import TooWide
from gibbous.model.statements import Statement, Stochastic
from gibbous.updates.joint import redraw, sum_out
from gibbous.updates.marginals.marginal import Evaluation, Marginal, UnitsOfRows
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined


class FiniteSum(Marginal):
    """The sum of some factors over some whole arrays of labels. The tables leave out constants."""

    how = "summed out"
    is_latent_data = True

    def __init__(self, unknowns: Sequence[Unknown], factors: Sequence[Stochastic]) -> None:
        super().__init__(unknowns[0].model, unknowns, factors)
        # `log_density` sums over the second graph, which a subclass may make smaller.
        self._labels = self._summed = self._graph()
        try:
            self._is_chained = bool(self._labels.elimination.neighbours[-1])
        except TooWide:
            raise Declined("its tables would be too large") from None

    def _graph(self) -> LabelGraph:
        return LabelGraph(self.model, self.names, self.factors)

    def log_density(self, tape: Tape) -> Evaluation:
        labels, code = self._summed, tape.frame.code
        eliminator, log_sum = sum_out(tape.frame, labels)
        if tape.active:
            self._push(tape, eliminator.probabilities())
        return Evaluation(log_sum, code.real(0))

    def _push(self, tape: Tape, probabilities: Memory) -> None:
        labels = self._summed
        for potential, start in zip(labels.potentials, labels.starts, strict=False):
            if not any(map(tape.is_active, potential.bodies)):
                continue
            place = Variable(tape.frame.code.number(start))
            for row in tape.each(potential.factor.domain, potential.uses, labels.merged(potential)):
                for entry in row.each(potential.domain, potential.bodies):
                    for k, body in enumerate(potential.bodies):
                        entry.push(body, probabilities[place.value + k])
                    place.add(len(potential.bodies))

    def add_by_unit(self, root: Frame, units: UnitsOfRows, sums: Memory) -> None:
        code, labels = root.code, self._labels
        of_rows = [units[factor] for factor in self.factors]
        of_labels = np.zeros(len(labels.counts) + 1, np.int64)  # The last takes what is no label.
        for potential, column in zip(labels.potentials, of_rows, strict=True):
            of_labels[labels.scopes(potential)] = column
        of_totals = labels.at_totals(of_labels, of_rows)
        tables, totals = sum_out(root, labels)[0].tables, labels.elimination.totals
        with code.loop(code.number(len(totals))) as k:
            sums[code.table(of_totals)[k]] += tables[code.table(totals)[k]]

    def redraw(self, root: Frame, stream: Stream) -> None:
        redraw(root, self._labels, sum_out(root, self._labels)[0], stream)


class MergedFiniteSum(FiniteSum):
    """The sum over some labels in the sweep, with all the work that can be saved left out.

    It drops the values that the data rule out, takes duplicate units once, and reads just one copy
    of a stored matrix that repeats itself. It declines if it would still be slow.
    """

    def __init__(self, unknowns: Sequence[Unknown]) -> None:
        super().__init__(unknowns, unknowns[0].model.readers({x.name for x in unknowns}))
        if not self._labels.is_cheap:
            raise Declined("it would take far more work than single updates")
        self.stale_arrays |= self._repeats.thinned
        self._summed, units, kinds = merged_units(self._labels)
        self.how += " by the forward algorithm" * self._is_chained
        if self._summed is not self._labels:
            self.how += f", with {units:,} units merged into {kinds:,} kinds"

    def _graph(self) -> LabelGraph:
        self._repeats = Repeats(self.model, self.factors, self.fields.prefix)
        for name, values in self._repeats.subscripts.items():
            self.model.store.add(name, values)
        factors = map(self._repeats.redirected, self.factors)
        return LabelGraph(self.model, self.names, factors).narrowed()

    def needed(self, stored: Statement) -> Statement:
        return self._repeats.needed(stored)

    def redraw(self, root: Frame, stream: Stream) -> None:
        super().redraw(root, stream)
        for step in self.model.stored_steps:
            thinned = [x for x in step.statements if x.name in self._repeats.thinned]
            run_step(root, step, thinned, compute)
