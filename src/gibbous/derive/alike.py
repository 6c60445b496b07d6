"""Finding the rows of a table in which an expression is the same function of the unknowns."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Array, Binder, Expr, multiply, operands
from gibbous.algebra.sums import spread
from gibbous.model.tables import Table


def alike_rows(x: Expr, table: Table) -> tuple[Table, NDArray[np.int64]]:
    """A table with one row of each kind, and the kind of every row."""
    kinds, firsts = np.zeros(table.size, np.int64), np.zeros(min(table.size, 1), np.int64)
    for part in dict.fromkeys(_given_parts(x)):
        column = table.evaluate(part)
        values, codes = np.unique(column, return_inverse=True)
        if len(values) > 1:
            keys = kinds * len(values) + table.flat(codes.reshape(column.shape))
            _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    return table.take(firsts), kinds


def _given_parts(x: Expr) -> Iterator[Expr]:
    """The numbers through which it depends on the row."""
    if not x.unknowns and not isinstance(x, Array):
        yield x
    elif isinstance(x, Binder):
        yield from sorted(x.counters, key=lambda counter: counter.name)
    else:
        for child in x.children:
            yield from _given_parts(child)


@dataclass(frozen=True)
class WeightedSum:
    """The sum of `weights` times `body` over the rows of a table."""

    body: Expr
    table: Table
    weights: NDArray[np.float64]


def merged_sums(x: Expr, table: Table) -> list[WeightedSum]:
    """The sum of x over a table, less a constant. Each term is taken once for each kind of row."""
    weights: dict[Expr, Expr] = {}
    for term in _terms(x):
        factors = operands("multiply", term)
        body = multiply(*(y for y in factors if y.unknowns))
        weights[body] = multiply(*(y for y in factors if not y.unknowns)) + weights.get(body, 0)
    sums = []
    for body, weight in weights.items():
        rows, kinds = alike_rows(body, table)
        totals = np.bincount(kinds, table.flat(table.evaluate(weight)))
        if len(kept := np.flatnonzero(totals)):
            sums.append(WeightedSum(body, rows.take(kept), totals[kept].astype(float)))
    return sums


def _terms(x: Expr) -> Iterator[Expr]:
    """Those with unknowns. In `(a + x[i]) * log(b)` each part of the sum makes a term."""
    for term in operands("add", spread(x)):
        factors = operands("multiply", term)
        for k, factor in enumerate(factors):
            if factor.unknowns and len(parts := operands("add", factor)) > 1:
                others = multiply(*factors[:k], *factors[k + 1 :])
                yield from (y for part in parts for y in _terms(part * others))
                break
        else:
            if term.unknowns:
                yield term
