"""Counting the work that an expression takes, in multiply-adds, so that no plan needs a clock."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from gibbous.algebra.expressions import Array, Binder, Call, Expr, Number
from gibbous.lower.motion import is_costly_call
from gibbous.model.tables import Table

DRAW = 60  # One random number of a usual kind.
CALL = 20  # Of a function on a run of rows.
SLICE_EVALUATIONS = 5  # In the slowest lane.
_CALLS = {"pow": 6, "exp": 14, "log": 18, "ilogit": 18, "softplus": 28}
_OTHER_CALL = 70


def work(expressions: Iterable[Expr], table: Table, changed: str | None = None) -> float:
    """For all the rows of a table. What is the same in many rows is counted once.

    With the name of something `changed`, it counts only what must then be done again.
    """
    seen: set[Expr] = set()

    def count(x: Expr, table: Table) -> float:
        if not x.unknowns or x in seen or (changed and changed not in x.unknowns):
            return 0
        seen.add(x)
        if isinstance(x, Binder):
            inner = table.under(x.domain)
            return _cells(x, inner, x.domain.counters) + count(x.body, inner)
        own = max(len(x.children) - 1, 1)
        if isinstance(x, Call) and isinstance(array := x.arguments[0], Array):
            inner = table.under(array.domain)
            whole = _cells(array, inner, array.domain.counters)
            return whole * (10 + (inner.size / max(table.size, 1)) ** 0.5) + count(array, table)
        if isinstance(x, Call) and is_costly_call(x):
            is_general_power = x.function == "pow" and not isinstance(x.arguments[1], Number)
            own = _OTHER_CALL if is_general_power else _CALLS.get(x.function, _OTHER_CALL)
        return own * _cells(x, table) + sum(count(child, table) for child in x.children)

    return sum(count(x, table) for x in expressions)


def _cells(x: Expr, table: Table, bound: Iterable[Expr] = ()) -> int:
    """How many rows differ in the counters that an expression has.

    A name of the compiler's own, such as the subject, may differ in every row.
    """
    if any("#" in name for name in x.unknowns):
        return table.size
    columns = (column for c, column in table.counters.items() if c in x.counters or c in bound)
    return math.prod(np.broadcast_shapes(*(column.shape for column in columns)))
