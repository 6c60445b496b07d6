"""The log density of a Gaussian block, with every sum over data done once.

It is -v' M v / 2, where v is the members less a centre, and then a 1. Each entry of M is a sum of
constants times weights, and rows whose weights are the same expression of the same unknowns merge.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import ONE, Counter, Expr
from gibbous.derive.gaussian.quadratic import Piece, Product, QuadraticPart
from gibbous.lanes.values import Memory
from gibbous.lower.frame import Frame
from gibbous.model import duplicates
from gibbous.model.sparse.elimination import TooWide
from gibbous.model.sparse.sparsity import sparsity
from gibbous.model.store import Store
from gibbous.model.tables import Integers, Table
from gibbous.tracing import traceably
from gibbous.updates.gaussian.squares import Squares, compressed

_ROW = Counter("#row")
_MAX_ENTRIES, _MAX_MULTIPLICATIONS = 5_000_000, 2_000_000_000
# A factor that fills in beyond both costs more than a gradient block's passes over the data.
_PRODUCTS_FOR_A_TERM, _FEW_PRODUCTS = 8, 2_000_000
_FAR_FROM_ZERO = 100.0  # Data beyond this are centred, or their squares would cancel.


class Linear(NamedTuple):
    """A linear form in each row of a table, as a list of entries."""

    rows: Integers
    members: Integers
    weights: Integers
    values: NDArray[np.float64]


class Sides(NamedTuple):
    """A product of two forms, times a weight and a fixed coefficient in each row."""

    weights: Integers
    coefficients: NDArray[np.float64]
    left: Linear
    right: Linear
    is_square: bool  # With a negative coefficient, as in a normal density.

    def map_forms(self, change: Callable[[Linear], Linear]) -> Sides:
        left = change(self.left)
        return self._replace(
            left=left, right=left if self.left is self.right else change(self.right)
        )


class Form:
    """M[first[e], second[e]] has the term `values[e]` times the weight `weights[e]`.

    Weight 0 is 1. The rows of `sources` give the next ones, and the products of `triples` the rest.
    The first `other_count` terms are those that do not come from squares.
    """

    def __init__(
        self, products: Sequence[Product], positions: dict[str, Integers], store: Store
    ) -> None:
        self._store, self.positions = store, positions
        self.numbers: dict[str, Integers] = {}
        self.count = 0
        for name, own in positions.items():
            self.numbers[name] = np.full(len(store.values(name)), -1)
            self.numbers[name][own] = self.count + np.arange(len(own))
            self.count += len(own)
        self.sources: list[tuple[Expr, Table]] = []
        self._scalars: dict[Expr, int] = {}
        self.weight_count = 1
        sides = self._sheared(list(filter(None, map(self._sides, products))))
        self.centre = self._centre(sides)
        sides = [x.map_forms(self._centred) for x in sides]
        entries = map(self._multiplied, sides)
        first, second, *terms = map(np.concatenate, zip(*entries, strict=True))
        self._terms = sum(len(x.left.rows) for x in sides)
        self._merge(self._slots(first, second), *terms)
        self.squares = self._squares([x for x in sides if x.is_square])

    def emit_weights(self, root: Frame) -> Memory:
        """Evaluate every weight at the state."""
        code = root.code
        weights, first = code.scratch(self.weight_count + len(self.triples)), 1
        weights[0] = 1.0
        for x, table in self.sources:
            run = weights + code.number(first)
            for frame in root.over(table, [x]):
                run[frame.row.number] = frame.real(x)
            first += table.size
        with code.loop(code.number(len(self.triples))) as k:
            a, b, c = (weights[code.table(column)[k]] for column in self.triples.T)
            (weights + code.number(first))[k] = a * b * c
        return weights

    def _slots(self, first: Integers, second: Integers) -> Integers:
        """Where each entry is kept. A subclass that is never factorised has its own layout."""
        affordable = max(_PRODUCTS_FOR_A_TERM * self._terms, _FEW_PRODUCTS)
        self.pattern = sparsity(self.count + 1, first, second, 1, affordable)
        return self.pattern.slots(self.pattern.place[first], self.pattern.place[second])

    def _sheared(self, sides: list[Sides]) -> list[Sides]:
        """A subclass may change the variables here. Rotations make that needless for this one."""
        return sides

    def _squares(self, sides: Sequence[Sides]) -> Squares | None:
        if not sides:
            return None
        outer, (rows, members, weights, values) = stacked(sides)
        places = self.pattern.place[members]
        return Squares(*traceably(compressed, outer, rows, places, weights, values))

    def _merge(self, slots: Integers, *terms: NDArray[Any]) -> None:
        triples, values, is_square = terms
        triples.sort(axis=1)
        is_product = triples[:, 1] > 0
        distinct, numbers = duplicates.distinct(triples[is_product].T, int(is_product.sum()))
        self.triples, weights = triples[is_product][distinct], triples[:, 2].copy()
        weights[is_product] = self.weight_count + numbers
        distinct, numbers = duplicates.distinct([is_square, slots, weights], len(slots))
        self.other_count = int(np.count_nonzero(~is_square[distinct]))
        self.slots, self.weights = slots[distinct], weights[distinct]
        self.values = np.bincount(numbers, values)

    def _rows(
        self, table: Table, part: QuadraticPart
    ) -> tuple[Table, Integers, NDArray[np.float64]]:
        """Those in which a part is not 0, with their weights and their fixed coefficients."""
        table = table.under(*part.domains)
        values = table.flat(table.evaluate(part.fixed)) if table.size else np.zeros(0)
        table = table.take(np.flatnonzero(values))
        return table, self._weights(part.weight, table), values[values != 0]

    def _weights(self, x: Expr, table: Table) -> Integers:
        if x == ONE or not table.size:
            return np.zeros(table.size, np.int64)
        if x in self._scalars:
            return np.full(table.size, self._scalars[x])
        distinct, numbers = duplicates.unique_rows([x], table)
        self.sources.append((x, table.take(distinct)))
        first, self.weight_count = self.weight_count, self.weight_count + len(distinct)
        if not x.counters:
            self._scalars[x] = first
        return first + numbers

    def _sides(self, product: Product) -> Sides | None:
        table, weights, values = self._rows(self._store.root, product)
        if not table.size:
            return None
        table.counters[_ROW] = np.arange(table.size)
        left = self._linear(table, product.left)
        right = left if product.right is product.left else self._linear(table, product.right)
        return Sides(weights, values, left, right, left is right and bool((values < 0).all()))

    def _linear(self, base: Table, pieces: Sequence[Piece]) -> Linear:
        found: list[tuple[Any, ...]] = []
        for piece in pieces:
            table, weights, values = self._rows(base, piece)
            members = np.full(table.size, self.count)
            if piece.member and table.size:
                positions = table.flat_positions(piece.member)
                own = self.numbers[piece.member.name][positions]
                given = self._store.values(piece.member.name)[positions]
                members, values = (
                    np.where(own < 0, members, own),
                    np.where(own < 0, values * given, values),
                )
            found.append((table.counters[_ROW], members, weights, values))
        return Linear._make(map(np.concatenate, zip(*found, strict=True)))

    def _centre(self, sides: Sequence[Sides]) -> NDArray[np.float64]:
        """Least squares with every weight at 1. Any centre is right; this one keeps digits."""
        n = self.count
        squares = [(_scaled(x), x.right) for x in sides if x.left is x.right]
        if all(
            np.abs(x.values[x.members == n]).max(initial=0) < _FAR_FROM_ZERO for _, x in squares
        ):
            return np.zeros(n + 1)
        parts = (y for pair in squares for x in pair for y in (x.rows, x.members, x.values))
        centre: NDArray[np.float64] = traceably(_least_squares, n, *parts)
        return centre

    def _centred(self, x: Linear) -> Linear:
        moved = self.centre[x.members] != 0
        shifts = x.values[moved] * self.centre[x.members[moved]]
        more = x.rows[moved], np.full(len(shifts), self.count), x.weights[moved], shifts
        return Linear._make(map(np.concatenate, zip(x, more, strict=True)))

    def _multiplied(self, sides: Sides) -> tuple[Any, ...]:
        """The terms of M that a product gives: their members, three weights, values and kind."""
        outer, left, right = sides.weights, _scaled(sides), sides.right
        keys = [left.members, left.weights, outer[left.rows]], [right.members, right.weights]
        matrices, labels = [], []
        for side, own in zip((left, right), keys, strict=True):
            distinct, numbers = duplicates.distinct(own, len(side.rows))
            matrices += [(side.rows, numbers, len(distinct)), side.values]
            labels.append([key[distinct] for key in own])
        rows, columns, sums = traceably(_cross_product, len(outer), *matrices)
        first, *weights = (np.asarray(key)[rows] for key in labels[0])
        second, last = (np.asarray(key)[columns] for key in labels[1])
        values = sums * np.where(first == second, -2, -1)
        is_square = np.full(len(first), sides.is_square)
        return first, second, np.column_stack([*weights, last]), values, is_square


def stacked(squares: Sequence[Sides]) -> tuple[Integers, Linear]:
    """Return the weight of each row, and one form whose weighted squares add up to v' M v."""
    firsts = np.cumsum([0, *(len(x.weights) for x in squares)])
    parts = [
        (weights, x.rows + first, x.members, x.weights, x.values * np.sqrt(-2 * own)[x.rows])
        for (weights, own, x, *_), first in zip(squares, firsts, strict=False)
    ]
    weights, *entries = map(np.concatenate, zip(*parts, strict=True))
    return weights, Linear(*entries)


def _scaled(x: Sides) -> Linear:
    """The first form, times the coefficient."""
    return x.left._replace(values=x.left.values * x.coefficients[x.left.rows])


def _cross_product(height: int, *parts: Any) -> tuple[Integers, Integers, NDArray[np.float64]]:
    """The entries of A'B. Each is given as its (rows, columns, width), and then its values."""
    from scipy import sparse

    a, b = (
        sparse.csr_array((values, (rows, columns)), (height, width))
        for (rows, columns, width), values in (parts[:2], parts[2:])
    )
    count = np.diff(a.indptr).astype(float) @ np.diff(b.indptr)
    if count > _MAX_MULTIPLICATIONS or min(count, a.shape[1] * b.shape[1]) > _MAX_ENTRIES:
        raise TooWide
    product = (a.T @ b).tocoo()
    return product.row, product.col, product.data


def _least_squares(n: int, *parts: NDArray[Any]) -> NDArray[np.float64]:
    """The parts are the rows, members and values of each form, with the forms in pairs."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    gram = sparse.csc_array((n + 1, n + 1))
    for k in range(0, len(parts), 6):
        shape, pair = (parts[k].max(initial=0) + 1, n + 1), (parts[k : k + 3], parts[k + 3 : k + 6])
        left, right = (sparse.csr_array((x, (rows, members)), shape) for rows, members, x in pair)
        gram -= left.T @ right
    ridge = sparse.diags_array(1e-9 * np.abs(gram.diagonal()[:n]) + 1e-30)
    centre = spsolve((gram[:n, :n] + ridge).tocsc(), -gram[:n, [n]].toarray().ravel())
    return np.append(np.nan_to_num(centre, posinf=0, neginf=0), 0)
