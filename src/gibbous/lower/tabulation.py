"""Taking `log(tau[z[i]])`, say, once for each element of `tau`, if that is less work."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from gibbous.algebra.expressions import Binder, Counter, Expr, Ref
from gibbous.lanes.values import Memory
from gibbous.lower.motion import is_costly_call, sole_reference
from gibbous.model.tables import Table

if TYPE_CHECKING:
    from gibbous.lower.frame import Frame


class Tabulated(NamedTuple):
    """A function of one element of an array, computed for all its elements."""

    results: Memory
    element: Ref
    inputs: frozenset[str]


def tabulate(
    frame: Frame, x: Expr, counters: frozenset[Counter], changed: Collection[str], table: Table
) -> None:
    """Before a loop over a table, do so for each part of an expression where it pays."""
    if not x.unknowns or x in frame.tabulated or x in frame.known:
        return
    if is_costly_call(x) and (ref := sole_reference(x, counters)) is not None:
        code, size = frame.code, len(frame.state.model.store.values(ref.name))
        inputs = frozenset({ref.name, *(y.name for y in _outside(x, ref) if isinstance(y, Ref))})
        if inputs.isdisjoint(changed) and 2 * size * frame.row.table.size <= table.size:
            results = code.scratch(size)
            with code.loop(code.number(size)) as position:
                inner = replace(frame.inner(), tabulated={})  # They go by row, and this has none.
                inner.known[ref] = frame.state.array(code, ref.name)[position]
                results[position] = inner.real(x)
            frame.tabulated[x] = Tabulated(results, ref, inputs)
            return
    if isinstance(x, Binder):
        if x.domain.counters & (counters | frame.row.table.counters.keys()):
            return
        counters, table = counters | x.domain.counters, table.under(x.domain)
    for child in frame.forms[x].children:
        tabulate(frame, child, counters, changed, table)


def _outside(x: Expr, part: Expr) -> Iterator[Expr]:
    if x != part:
        yield x
        for child in x.children:
            yield from _outside(child, part)
