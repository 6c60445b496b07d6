"""Numerical tests of hand-written conditionals: against each other, or against a model.

Conditionals fix the ratio of the joint density between states that differ in one node. So two
routes to one state must give the same ratio (Besag, 1974). Passing is evidence, not proof.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gibbous.errors import GibbousError
from gibbous.model.evaluation.moves import Point, StatementRow, shown
from gibbous.model.statements import Stochastic
from gibbous.model.tables import Floats

_STATES = 4
_ROWS = 3  # Of a statement, at each state, besides its first and last.
_NEIGHBOURS = 2
_TYPED = 1e-4  # Relative slack, for a constant such as 1/3 that is typed to a few places.
_ROUNDING = 1e-9
_NEGLIGIBLE = -40.0  # Log ratios below this all count as impossible.
_STEPS = (0.5, -0.5, 2.0, -2.0, 6.0, -6.0)  # In standard deviations.


class _Trials:
    def __init__(self, points: Sequence[Point]) -> None:
        self._points, self._model = points, points[0].model
        self._rng = np.random.default_rng(0)

    def _nodes(self, statement: Stochastic) -> Iterator[StatementRow]:
        store = self._model.store
        size = store.table(statement).size
        rows = dict.fromkeys([0, size - 1, *self._rng.integers(size, size=_ROWS)] if size else [])
        return (StatementRow(statement, int(row), store) for row in rows)

    def _other_value(self, node: StatementRow, point: Point) -> Floats:
        values = (self._points[k].of(node) for k in self._rng.permutation(len(self._points)))
        return next((x for x in values if (x != point.of(node)).any()), point.of(node))

    def _reads(self, statement: Stochastic, name: str) -> bool:
        read = frozenset().union(*(x.unknowns for x in statement.inputs))
        return name in self._model.with_indirect_inputs(read)

    def _check_free_of_itself(self, node: StatementRow, before: Point, after: Point) -> None:
        if self._reads(node.statement, node.statement.name):
            old, new = before.arguments(node), after.arguments(node)
            slack = _ROUNDING * abs(before.of(node) - after.of(node)).max()
            if old.shape == new.shape and not np.allclose(old, new, _ROUNDING, slack, True):
                cause = f"the conditional of {node} depends on {node} itself"
                cure = "A full conditional may read only the other unknowns and the data."
                raise GibbousError(cause, node.statement.span, cure)


class Compatibility(_Trials):
    """A numerical test that some conditionals can come from one joint density."""

    def check(self, statements: Sequence[Stochastic]) -> None:
        """Raise an error if moving two nodes in either order gives different density ratios."""
        for statement in statements:
            for node in self._nodes(statement):
                point = self._points[0]
                self._check_free_of_itself(
                    node, point, point.moved(node, self._other_value(node, point))
                )
        possible = (p for p in self._points if not self._impossible_node(p, statements))
        points = [point for point, _ in zip(possible, range(_STATES), strict=False)]
        if not points and (stuck := self._impossible_node(self._points[0], statements)):
            value = shown(self._points[0].of(stuck))
            raise _incompatible(
                f"A sweep ended with {stuck} = {value}, which its own conditional rules out", stuck
            )
        for statement in statements:
            readers = [other for other in statements if self._reads(other, statement.name)]
            for point in points:
                for node in self._nodes(statement):
                    self._check_node(node, point, readers)

    def _impossible_node(
        self, point: Point, statements: Sequence[Stochastic]
    ) -> StatementRow | None:
        rows = ((s, np.flatnonzero(point.log_densities(s) == -math.inf)) for s in statements)
        return next(
            (StatementRow(s, int(r[0]), self._model.store) for s, r in rows if r.size), None
        )

    def _check_node(self, first: StatementRow, start: Point, readers: Sequence[Stochastic]) -> None:
        middle = start.moved(first, self._other_value(first, start))
        if not math.isfinite(middle.log_density(first)):
            return
        if ruled_out := self._impossible_node(middle, readers):
            value, other = shown(middle.of(first)), shown(start.of(ruled_out))
            example = f"Given {ruled_out} = {other}, {first} can be {value}. But given that, "
            raise _incompatible(f"{example}{ruled_out} cannot be {other}", ruled_out)
        for reader in readers:
            rows = np.flatnonzero(middle.log_densities(reader) != start.log_densities(reader))
            rows = rows[(rows != first.row) | (reader is not first.statement)]
            for row in self._rng.permutation(rows)[:_NEIGHBOURS]:
                self._check_pair(first, StatementRow(reader, int(row), first.store), start, middle)

    def _check_pair(
        self, first: StatementRow, second: StatementRow, start: Point, middle: Point
    ) -> None:
        value = self._other_value(second, start)
        corner, end = start.moved(second, value), middle.moved(second, value)
        if not math.isfinite(corner.log_density(second)):
            return
        # How much the log ratio of each node's step changes when the other has moved.
        values = [[p.log_density(n) for p in (start, middle, corner, end)] for n in (first, second)]
        (a, b, c, d), (e, f, g, h) = values
        routes, changes = (b - a + h - f, g - e + d - c), ((d - c) - (b - a), (h - f) - (g - e))
        slack = _TYPED * min(map(abs, changes)) + _ROUNDING * (1 + np.abs(values).max())
        if routes[0] == routes[1] or abs(routes[0] - routes[1]) <= slack < math.inf:
            return
        there, here = (
            f"({first} = {shown(p.of(first))}, {second} = {shown(p.of(second))})"
            for p in (end, start)
        )
        raise _incompatible(
            f"Going from {here} to {there}, the density changes by a factor of "
            f"{_factor(routes[0])} if {first} moves first, but of {_factor(routes[1])} if {second} "
            "does",
            second,
        )


class Agreement(_Trials):
    """A numerical test that a statement is the full conditional that some factors give."""

    def check(self, statement: Stochastic, factors: Sequence[Stochastic]) -> None:
        """Raise an error if a move changes the statement's density and the factors' unequally."""
        name = statement.name
        for k, start in enumerate(self._points[:_STATES]):
            for node in self._nodes(statement):
                for value in self._proposals(node, start):
                    end = start.moved(node, value)
                    self._check_free_of_itself(node, start, end)
                    move = f"{node} from {shown(start.of(node))} to {shown(value)}"
                    self._compare(move, start, end, statement, [node.row], factors)
            if not self._reads(statement, name):  # Then all its rows can move at once.
                every = StatementRow(statement, -1, self._model.store)
                end = start.moved(every, self._points[-1 - k].of(every))
                self._compare(f"all of {name}", start, end, statement, slice(None), factors)

    def _proposals(self, node: StatementRow, start: Point) -> Iterator[Floats]:
        yield self._other_value(node, start)
        if not node.statement.axes.loops:
            spread = np.std([point.of(node) for point in self._points])
            for step in _STEPS:
                if node.statement.law.distribution.space.is_discrete:
                    yield start.of(node) + math.copysign(math.floor(abs(step) * spread) + 1, step)
                else:
                    yield start.of(node) + step * spread

    def _compare(
        self,
        move: str,
        start: Point,
        end: Point,
        statement: Stochastic,
        rows: list[int] | slice,
        factors: Sequence[Stochastic],
    ) -> None:
        before, after = (float(p.log_densities(statement)[rows].sum()) for p in (start, end))
        old, new = (sum(float(p.log_densities(x).sum()) for x in factors) for p in (start, end))
        stated, true = after - before, new - old
        slack = _TYPED * abs(true) + _ROUNDING * (1 + abs(old))
        is_negligible = stated < _NEGLIGIBLE and true < _NEGLIGIBLE and isinstance(rows, list)
        if not (stated == true or is_negligible or abs(stated - true) <= slack < math.inf):
            cause = f"this is not the full conditional of {statement.name}. Moving {move} changes "
            cause += f"the joint density by a factor of {_factor(true)}, but "
            cause += f"this density by {_factor(stated)}"
            if before == -math.inf:
                cause = cause.rpartition(", but ")[0] + ", but this rules out the first value"
            cure = f'Compare it with model.conditional("{statement.name}").'
            raise GibbousError(cause, statement.span, cure)


def _factor(logarithm: float) -> str:
    is_printable = abs(logarithm) < 700 or math.isinf(logarithm)
    return f"{math.exp(logarithm):.5g}" if is_printable else f"exp({logarithm:.5g})"


def _incompatible(example: str, node: StatementRow) -> GibbousError:
    cause = f"these conditionals are incompatible: no joint density has them all. {example}"
    cure = "Check them against each other, or give the joint density to Model.from_density."
    return GibbousError(cause, node.statement.span, cure)
