"""Slice sampling that passes over the data once, where they hang on a stored array by labels."""

from __future__ import annotations

import functools

from gibbous.algebra.expressions import Ref, add
from gibbous.derive.through import collected_through
from gibbous.lanes.values import Memory, Value, Variable
from gibbous.lower import blanket
from gibbous.lower.frame import Frame
from gibbous.updates.slice import ScalarSlicer, Slice
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined, Sweep

_EVALUATIONS = 5  # In one step of slicing. Collecting takes a pass for each element instead.


class SliceOnSums(Slice):
    def __init__(self, unknown: Unknown) -> None:
        super().__init__(unknown)
        model, opaque = unknown.model, unknown.rows_of(unknown.conditional.opaque)
        self._collected, self._others = [], []
        for factor, rows in opaque:
            found = collected_through(factor, unknown.changed, model)
            passes = _EVALUATIONS * rows.count / model.store.table(factor).size
            if found and model.store.root.under(found.domain).size <= passes:
                self._collected.append(found)
            else:
                self._others.append((factor, rows))
        if not self._collected:
            raise Declined

    def emit(self, sweep: Sweep) -> None:
        root, unknown, sums = sweep.root, self.unknown, []
        for domain, terms in self._collected:
            sums.append(root.code.workspace(len(terms) * root.row.table.under(domain).size))
            for frame in root.inner().each(domain, terms.values()):
                for k, value in enumerate(frame.reals(*terms.values())):
                    sums[-1][frame.row.number * len(terms) + k] = value
        slicer = ScalarSlicer(unknown, functools.partial(self._log_density, sums))
        for frame in root.each(unknown.subject.domain, slicer.uses, slicer.changed):
            slicer.step(frame, sweep.stream, sweep.adaptation)

    def _log_density(self, sums: list[Memory], frame: Frame, value: Value) -> Value:
        self.unknown.assign(frame, value)
        total = Variable(blanket.evaluate(frame.state, frame.row, self._others)[0])
        for (domain, terms), own in zip(self._collected, sums, strict=True):
            coefficients = [Ref(f"#sum{k}") for k in range(len(terms))]
            for inner in Frame.root(frame.state, frame.code).each(domain):
                for k, ref in enumerate(coefficients):
                    inner.known[ref] = own[inner.row.number * len(terms) + k]
                total.add(
                    inner.real(add(*(c * x for c, x in zip(coefficients, terms, strict=True))))
                )
        return total.value
