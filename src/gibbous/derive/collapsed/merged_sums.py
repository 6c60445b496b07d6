"""A sum over a table, with each term taken once for each kind of row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Expr, multiply, operands
from gibbous.algebra.sums import spread
from gibbous.model.duplicates import unique_rows
from gibbous.model.tables import Table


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
        firsts, kinds = unique_rows([body], table)
        totals = np.bincount(kinds, table.flat(table.evaluate(weight)))
        if len(kept := np.flatnonzero(totals)):
            sums.append(WeightedSum(body, table.take(firsts[kept]), totals[kept].astype(float)))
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
