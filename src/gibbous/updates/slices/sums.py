"""Slice sampling on sufficient statistics, where the data read a stored array through labels.

In `y[i] ~ dnorm(mu[z[i]], tau)` with `mu <- sort(m)`, the algebra cannot see from `m` to the data,
so each evaluation would pass over them all. But their log density is a sum of a few terms for each
element of `mu`. The coefficients of those terms are summed once, before the slice step.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from gibbous.algebra.expressions import Ref
from gibbous.derive.collect import written_about
from gibbous.derive.through import collected_through
from gibbous.lanes.values import Value, Variable
from gibbous.lower import blanket
from gibbous.lower.expressions import root_frame
from gibbous.lower.frame import Frame
from gibbous.model.factors import BoundFactors
from gibbous.model.reach import Runs
from gibbous.model.statements import Stochastic
from gibbous.updates.slices.scalar import ScalarSlicer, Slice
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined


class Sums:
    """The log density of some rows of factors, which is to be evaluated a number of times.

    A factor is `collected` if that is less work. It takes a pass for each element of the array.
    """

    def __init__(
        self,
        factors: Iterable[tuple[Stochastic, Runs]],
        changed: Collection[str],
        model: BoundFactors,
        evaluations: float,
    ) -> None:
        self.collected, self._others = [], []
        for factor, rows in factors:
            collected = collected_through(factor, changed, model) if len(rows) else None
            passes = evaluations * rows.count / max(model.store.table(factor).size, 1)
            if collected and model.store.root.under(collected.domain).size <= passes:
                self.collected.append(collected)
            else:
                self._others.append((factor, rows))

    def prepare(self, root: Frame) -> Callable[[Frame], Value]:
        """Emit the passes over the data, and return what emits the log density, less a constant."""
        tables = []  # For each collected factor, by element: its value now, and the coefficients.
        for domain, element, terms in self.collected:
            saved = [element, *terms.values()]
            tables.append(root.code.scratch(len(saved) * root.row.table.under(domain).size))
            for frame in root.inner().each(domain, saved):
                for k, value in enumerate(frame.reals(*saved)):
                    tables[-1][frame.row.number * len(saved) + k] = value

        def log_density(frame: Frame) -> Value:
            total = Variable(blanket.evaluate(frame.state, frame.row, self._others)[0])
            for (domain, element, terms), table in zip(self.collected, tables, strict=True):
                saved = [Ref(f"#sum{k}") for k in range(len(terms) + 1)]
                whole = written_about(dict(zip(terms, saved[1:], strict=True)), element, saved[0])
                for inner in root_frame(frame.state, frame.code).each(domain):
                    for k, ref in enumerate(saved):
                        inner.known[ref] = table[inner.row.number * len(saved) + k]
                    total.add(inner.real(whole))
            return total.value

        return log_density


class SliceOnSums(Slice):
    """Slice sampling that takes the factors behind stored nodes from their `Sums`."""

    def __init__(self, unknown: Unknown) -> None:
        super().__init__(unknown)
        model, nonsymbolic = unknown.model, unknown.rows_of(unknown.conditional.nonsymbolic)
        self._sums = Sums(nonsymbolic, unknown.changed, model, model.heuristics.slice_evaluations)
        if not self._sums.collected:
            raise Declined

    def _slicer(self, root: Frame) -> ScalarSlicer:
        log_density = self._sums.prepare(root)

        def log_density_at(frame: Frame, value: Value) -> Value:
            self.unknown.assign(frame, value)
            return log_density(frame)

        return ScalarSlicer(self.unknown, log_density_at)
