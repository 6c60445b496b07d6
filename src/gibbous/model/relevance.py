"""Which unknowns the data depend on, once an index has some value.

The others have no observed descendant, so their conditional is their prior. An index switches an
unknown off by a subscript, by a branch, or by a factor of 0, and all three are found the same way:
from the elements that each row reads when the index is treated as data.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Call, Expr, Number, Ref, equal, ifelse, multiply
from gibbous.algebra.rewrite import transform
from gibbous.model.factors import BoundFactors
from gibbous.model.reads import unknown_reads, writes
from gibbous.model.statements import Statement, Stochastic
from gibbous.model.tables import Floats


class Relevance:
    """Finds the elements of the `optional` pieces on which the other pieces depend."""

    def __init__(
        self, model: BoundFactors, indices: Collection[str], optional: Collection[Stochastic]
    ) -> None:
        self._model, self._indices = model, indices
        stored = [x for step in model.stored_steps for x in step.statements]
        self._writes = {x: writes(x.node, model.store.table(x)) for x in (*optional, *stored)}
        self._inputs: dict[Statement, tuple[Expr, ...]] = {
            x: tuple(transform(y, self._gated) for y in x.inputs)
            for x in (*(piece for _, piece in model.pieces), *stored)
        }

    def _gated(self, x: Expr) -> Expr:
        """Mark an index as known, and write a product as a branch on its known part being 0."""
        match x:
            case Ref(name) if name in self._indices:
                return replace(x, is_known=True)
            case Call("multiply", factors) if x.unknowns:
                gate = multiply(*(y for y in factors if not y.unknowns))
                return x if isinstance(gate, Number) else ifelse(equal(gate, 0), 0, x)
        return x

    def at(self, values: Mapping[str, Floats]) -> dict[str, NDArray[np.bool_]]:
        """Return a flat mask of the relevant elements of each array, given the indices' values."""
        model, store = self._model, self._model.store.with_values(values)
        reads = {
            x: unknown_reads(inputs, model.store.table(x).over(store))
            for x, inputs in self._inputs.items()
        }
        relevant = {x.name: np.zeros(len(store.values(x.name)), bool) for x in self._writes}
        before = None
        while before != (before := sum(int(x.sum()) for x in relevant.values())):
            for statement, its_reads in reads.items():
                written = self._writes.get(statement)
                rows = written.rows_reading(relevant[statement.name]) if written else None
                for read in (x for x in its_reads if x.name in relevant):
                    positions = read.positions if rows is None else read.read_by(rows)
                    relevant[read.name][positions] = True
        return relevant
