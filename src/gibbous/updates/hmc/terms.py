"""One sum in a gradient block's log density, and the loop that finds its value and gradient."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gibbous.algebra.expressions import Domain, Expr
from gibbous.algebra.rewrite import refs
from gibbous.lanes.values import Value, Variable
from gibbous.lower.frame import Frame
from gibbous.lower.parts import Parts
from gibbous.lower.rows import PLAINLY, Manner
from gibbous.lower.tape import Tape, adjoint_key, adjoints
from gibbous.model.duplicates import MergedRows, reordered
from gibbous.model.tables import Table

_HEIGHT = "height of a term"
_CACHED, _RUN = 400, 128  # Elements of an array, and rows.


@dataclass(frozen=True)
class Term:
    """`whole` is `smooth`, or else minus infinity."""

    domain: Domain
    smooth: Expr
    whole: Expr

    def emit(self, tape: Tape) -> Value:
        """Push its gradient. Returns its value, if the function's argument is 1."""
        root, code, store = tape.frame, tape.frame.code, tape.frame.state.model.store
        merged = root.row.merged(self.domain, [self.whole])
        table = merged.nest.table if merged else root.row.table.under(self.domain)
        merged = self._in_cache_order(table, merged)
        sizes = {x: len(store.values(x)) for x in sorted(self.smooth.unknowns) if x in tape.active}
        parts = Parts(root, table, [self.whole], sum(sizes.values()))
        if not parts:
            return self._emit_rows(tape, merged, PLAINLY)
        with parts.each(code.arguments[0]) as (own_root, manner):
            clear_adjoints(own_root, sizes)
            own = tape.beside(own_root)
            own_root.code.own_workspace(1, _HEIGHT)[0] = self._emit_rows(own, merged, manner)
            own.flush()
        for name, size in sizes.items():
            parts.add_up(adjoint_key(name), size, adjoints(root, name))
        return parts.totals(_HEIGHT, 1)[0]

    def _emit_rows(self, tape: Tape, merged: MergedRows | None, manner: Manner) -> Value:
        code = tape.frame.code
        height = Variable(code.real(0))
        for row in tape.each(self.domain, [self.whole], merged, manner):
            row.push(self.smooth, row.frame.row.weighted(code.real(1)))
            row.flush()
            with code.when(code.arguments[0] > 0), code.meter.repeated(0.5):
                height.add(row.frame.row.weighted(row.frame.inner().real(self.whole)))
        return height.value

    def _in_cache_order(self, table: Table, merged: MergedRows | None) -> MergedRows | None:
        """Sorted by the largest array that the rows jump about in, if it is large."""
        own = (x for x in refs(self.smooth) if x.counters <= self.domain.counters and x.indices)
        picks = [table.positions(x) for x in own if x.unknowns == {x.name} and x.counters]
        jumping = [x for x in picks if x.ndim == 1 and (np.diff(x) < 0).any()]
        if not jumping or np.ptp(key := max(jumping, key=np.ptp)) < _CACHED:
            return merged
        # Rows that follow each other are taken from a few places, so that their sums overlap.
        runs, places = np.divmod(np.arange(table.size), _RUN)
        order = np.argsort(key, kind="stable")[np.lexsort((places, runs // 8))]
        found = reordered(table, order)
        return found._replace(copies=merged.copies[order]) if merged else found


def clear_adjoints(root: Frame, names: Iterable[str]) -> None:
    for name in names:
        with root.code.loop(root.code.number(len(root.state.model.store.values(name)))) as k:
            adjoints(root, name)[k] = 0.0
