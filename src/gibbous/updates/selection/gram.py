"""The Gram matrix of a linear model, stored by rows so that an effect of 0 costs nothing.

For y ~ N(X v, 1 / τ), the log likelihood is -(v, 1)' M (v, 1) / 2 with M = τ [X, -y]' [X, -y]. The
sums over the data are constants, and only the *weights*, such as τ, are computed in each sweep.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.derive.gaussian.quadratic import Product
from gibbous.lanes.program import Function
from gibbous.lanes.values import Memory, Value, Variable
from gibbous.model.store import Store
from gibbous.model.tables import Integers, runs
from gibbous.tracing import traceably
from gibbous.updates.gaussian.form import FormProduct, LinearForm, QuadraticForm, stacked
from gibbous.updates.gaussian.shear import Shear, centring, has_shifted_data


class Gram(QuadraticForm):
    """The matrix M of a selection block, by rows.

    With n members, row n of M is its border, and a further row holds its diagonal.
    A row is some runs of entries, each with one weight. A *plain* member has no indicator.
    If covariates are centred, v is in the coordinates of the `shear`.
    """

    def __init__(
        self,
        products: Sequence[Product],
        positions: dict[str, Integers],
        store: Store,
        is_plain: NDArray[np.bool_],
    ) -> None:
        self.is_plain = is_plain
        self.shear: Shear | None = None
        super().__init__(products, positions, store)
        low, high = np.divmod(self.slots, self.count + 1)
        rows = np.concatenate([low, np.where(low == high, self.count + 1, high)])
        weights = np.tile(self.weights, 2)
        order = np.lexsort((weights, rows))
        rows, weights = rows[order], weights[order]
        self._columns = np.concatenate([high, low])[order]
        self._constants = np.tile(self.values, 2)[order]
        starts = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(weights, prepend=-1))
        self._entries, self._run_weights = np.append(starts, len(rows)), weights[starts]
        self._runs = rows[starts].searchsorted(np.arange(self.count + 3))
        self.row_length = len(rows) / (self.count + 2)

    def _slots(self, first: Integers, second: Integers) -> Integers:
        return np.asarray(np.minimum(first, second) * (self.count + 1) + np.maximum(first, second))

    def _sheared(self, sides: list[FormProduct]) -> list[FormProduct]:
        squares = [x for x in sides if x.is_square]
        if not (squares and self.is_plain.any() and has_shifted_data(self._store)):
            return sides
        rows, members, _, values = stacked(squares)[1]
        inner = members < self.count
        shear = traceably(centring, self.is_plain, rows[inner], members[inner], values[inner])
        if not len(shear[0]):
            return sides
        self.shear = targets, sources, factors = Shear(*map(np.asarray, shear))
        order = np.argsort(targets, kind="stable")
        starts = targets[order].searchsorted(np.arange(self.count + 2))

        def sheared(x: LinearForm) -> LinearForm:
            counts = np.diff(starts)[x.members]
            old = np.repeat(np.arange(len(counts)), counts)
            new = order[runs(starts[x.members], counts)]
            more = x.rows[old], sources[new], x.weights[old], x.values[old] * factors[new]
            return LinearForm._make(map(np.concatenate, zip(x, more, strict=True)))

        return [x.map_forms(sheared) for x in sides]

    def _squares(self, sides: Any) -> None:
        """Keep no squares, since the scan works on M alone."""

    def _centre(self, sides: Any) -> NDArray[np.float64]:
        """Centre only the plain members, since an effect that is off must stay exactly 0."""
        centre = super()._centre(sides)
        centre[:-1][~self.is_plain] = 0
        return centre

    @contextmanager
    def _runs_of(self, code: Function, row: Value) -> Iterator[tuple[Value, Value]]:
        with code.loop_over_run(self._runs, row) as run:
            yield run, code.table(self._run_weights)[run]

    @contextmanager
    def _entries_of(self, code: Function, run: Value) -> Iterator[tuple[Value, Value]]:
        with code.loop_over_run(self._entries, run) as k:
            yield code.table(self._columns)[k], code.table(self._constants)[k]

    def add_row(
        self, code: Function, row: Value, weights: Memory, times: Value, to: Memory, places: Memory
    ) -> None:
        """Add a multiple of a row of M to a vector, whose elements are in the given places."""
        with self._runs_of(code, row) as (run, weight):
            factor = times * weights[weight]
            with self._entries_of(code, run) as (column, constant):
                to[places[column]] += factor * constant

    def corner(self, code: Function, weights: Memory) -> Value:
        """Return M[n, n], which is about as large as anything that cancels in v' M v."""
        terms, total = self.slots == (self.count + 1) ** 2 - 1, Variable(code.real(0))
        with code.loop(code.number(int(terms.sum()))) as k:
            total.add(
                code.table(self.values[terms])[k] * weights[code.table(self.weights[terms])[k]]
            )
        return total.value

    def add_squares(self, code: Function, row: Value, point: Memory, sums: Memory) -> None:
        """Add a row's share of v' M v to the coefficient of each weight."""
        with self._runs_of(code, row) as (run, weight):
            total = Variable(code.real(0))
            with self._entries_of(code, run) as (column, constant):
                total.add(constant * point[column])
            sums[weight] += total.value * point[row]
