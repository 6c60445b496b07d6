"""The limits that a printed sum must show, since it might be taken to cover a whole array."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gibbous.algebra.expressions import Binder, Expr, Extent, Loop, Number, Ref
from gibbous.model.statements import Statement
from gibbous.model.store import Store


def partial_limits(statements: Sequence[Statement], store: Store | None) -> frozenset[Expr]:
    """Find the limits of loops that may stop short of an array's end, as in `sum(b[1:2])`."""
    ends: dict[tuple[str, int], set[Expr]] = {}
    for s in statements:
        for root in (s.node, *s.inputs):
            for name, axis, last in _ends(root, s.domain.loops):
                if not (last.counters or isinstance(last, Extent)):
                    ends.setdefault((name, axis), set()).add(last)
    limits, defined = set[Expr](), {s.name for s in statements}
    for (name, axis), lasts in ends.items():
        for last in lasts:
            if store:
                is_short = bool(store.root.evaluate(last) < store.shape(name)[axis])
            else:
                gaps = (other - last for other in lasts)
                is_short = any(not isinstance(x, Number) or x.value > 0 for x in gaps)
                is_short |= bool(last.unknowns & defined)
            limits |= {last} if is_short else set()
    return frozenset(limits)


def _ends(x: Expr, loops: tuple[Loop, ...]) -> Iterator[tuple[str, int, Expr]]:
    """Yield the array, the axis and the last value, for each subscript that is a counter."""
    if isinstance(x, Ref):
        lasts: dict[Expr, Expr] = {loop.counter: loop.last for loop in loops}
        yield from ((x.name, axis, lasts[k]) for axis, k in enumerate(x.indices) if k in lasts)
    for child in x.children:
        yield from _ends(child, loops + x.domain.loops if isinstance(x, Binder) else loops)
