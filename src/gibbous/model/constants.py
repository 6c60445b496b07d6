"""Computing, with NumPy, every deterministic node whose parents have values."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.rewrite import at
from gibbous.errors import GibbousError
from gibbous.model.schedule import Step
from gibbous.model.statements import Deterministic, Statement
from gibbous.model.store import Store, describe, first_row


def compute(steps: Iterable[Step], store: Store) -> None:
    for step in steps:
        if any(isinstance(statement, Deterministic) for statement in step.statements):
            depths = step.split(_depths(step, store))
            batches = [
                (depth[rows[0]], k, rows)
                for k, depth in enumerate(depths)
                if isinstance(step.statements[k], Deterministic)
                for rows in _grouped(depth)
            ]
            for _, k, rows in sorted(batches, key=lambda batch: batch[:2]):
                _compute_rows(step.statements[k], rows, store)


def _depths(step: Step, store: Store) -> NDArray[np.float64]:
    """For each row, how long a chain of rows it waits for: infinite if that ends in an unknown."""
    lacking = {r.name: np.isnan(store.values(r.name)) for reads in step.reads for r in reads}
    is_computed = np.zeros(step.starts[-1], bool)
    for statement, written, rows in zip(
        step.statements, step.writes, step.split(is_computed), strict=True
    ):
        rows[:] = isinstance(statement, Deterministic)
        if rows.all() and written.name in lacking:
            lacking[written.name][written.positions] = False
    depths = np.zeros(step.starts[-1])
    for reads, rows in zip(step.reads, step.split(depths), strict=True):
        for read in reads:
            rows[read.rows_reading(lacking[read.name])] = np.inf
    if step.edges is None or np.isinf(depths[is_computed]).all():
        return depths
    computed_edges = step.edges[is_computed[step.edges].all(axis=1)]
    return Step(step.statements, step.reads, step.writes, step.order, computed_edges).spread(
        depths, rise=1
    )


def _grouped(depths: NDArray[np.float64]) -> list[NDArray[np.int64]]:
    rows = np.flatnonzero(np.isfinite(depths))
    rows = rows[np.argsort(depths[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(depths[rows])) + 1) if rows.size else []


def _compute_rows(statement: Statement, rows: NDArray[np.int64], store: Store) -> None:
    table = store.table(statement)
    table = (table if len(rows) == table.size else table.flattened.take(rows)).under(statement.axes)
    values = table.evaluate(at(statement.inputs[0], *(x.counter for x in statement.axes.loops)))
    if table.size and np.isnan(values).any():
        cause = f"{describe(statement.element, first_row(table, np.isnan(values)))} is not a number"
        cure = "Look for 0 / 0, the root or logarithm of a negative number, or a singular matrix."
        raise GibbousError(cause, statement.span, cure)
    store.values(statement.name)[table.flat(table.positions(statement.element))] = table.flat(
        values
    )
