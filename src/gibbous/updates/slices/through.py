"""Slice sampling that passes over the data once, where they hang on a stored array by labels."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from gibbous.algebra.expressions import Ref
from gibbous.derive.collect import written_about
from gibbous.derive.through import collected_through
from gibbous.lanes.values import Memory, Value, Variable
from gibbous.lower import blanket
from gibbous.lower.frame import Frame
from gibbous.model.factors import BoundFactors
from gibbous.model.reach import Runs
from gibbous.model.statements import Stochastic
from gibbous.updates.slices.number import ScalarSlicer, Slice
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined, Sweep

_EVALUATIONS = 5  # In one step of slicing. Collecting takes a pass for each element instead.


class Sums:
    """Some rows of factors, collected where that is less work than a number of evaluations."""

    def __init__(
        self,
        factors: Iterable[tuple[Stochastic, Runs]],
        changed: Collection[str],
        model: BoundFactors,
        evaluations: float,
    ) -> None:
        self.collected, self._others = [], []
        for factor, rows in factors:
            found = collected_through(factor, changed, model) if len(rows) else None
            passes = evaluations * rows.count / max(model.store.table(factor).size, 1)
            if found and model.store.root.under(found.domain).size <= passes:
                self.collected.append(found)
            else:
                self._others.append((factor, rows))

    def emit(self, root: Frame) -> list[Memory]:
        """By element, for each collected factor: its value now, and the terms' coefficients."""
        sums = []
        for domain, element, terms in self.collected:
            saved = [element, *terms.values()]
            sums.append(root.code.workspace(len(saved) * root.row.table.under(domain).size))
            for frame in root.inner().each(domain, saved):
                for k, value in enumerate(frame.reals(*saved)):
                    sums[-1][frame.row.number * len(saved) + k] = value
        return sums

    def log_density(self, sums: list[Memory], frame: Frame) -> Value:
        """At the state, up to a constant."""
        total = Variable(blanket.evaluate(frame.state, frame.row, self._others)[0])
        for (domain, element, terms), own in zip(self.collected, sums, strict=True):
            saved = [Ref(f"#sum{k}") for k in range(len(terms) + 1)]
            whole = written_about(dict(zip(terms, saved[1:], strict=True)), element, saved[0])
            for inner in Frame.root(frame.state, frame.code).each(domain):
                for k, ref in enumerate(saved):
                    inner.known[ref] = own[inner.row.number * len(saved) + k]
                total.add(inner.real(whole))
        return total.value


class SliceOnSums(Slice):
    def __init__(self, unknown: Unknown) -> None:
        super().__init__(unknown)
        opaque = unknown.rows_of(unknown.conditional.opaque)
        self._sums = Sums(opaque, unknown.changed, unknown.model, _EVALUATIONS)
        if not self._sums.collected:
            raise Declined

    def emit(self, sweep: Sweep) -> None:
        unknown, sums = self.unknown, self._sums.emit(sweep.root)

        def log_density(frame: Frame, value: Value) -> Value:
            unknown.assign(frame, value)
            return self._sums.log_density(sums, frame)

        slicer = ScalarSlicer(unknown, log_density)
        for frame in sweep.root.each(unknown.subject.domain, slicer.uses, slicer.changed):
            slicer.step(frame, sweep.stream, sweep.adaptation)
