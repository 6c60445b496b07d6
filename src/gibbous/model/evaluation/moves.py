"""States of a model that differ in a node or two, and the log densities of statements there."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError, abridged, rough
from gibbous.model.describing import describe_node
from gibbous.model.factors import BoundFactors
from gibbous.model.reads import writes
from gibbous.model.statements import Stochastic
from gibbous.model.store import Store
from gibbous.model.tables import Floats

_VALUES_SHOWN = 6


@dataclass(frozen=True)
class StatementRow:
    """One row of a statement, or all of them for a row of -1."""

    statement: Stochastic
    row: int
    store: Store

    @cached_property
    def positions(self) -> NDArray[np.integer]:
        table = self.store.table(self.statement)
        rows = (np.arange(table.size) == self.row) | (self.row < 0)
        return writes(self.statement.node, table).read_by(rows)

    def __str__(self) -> str:
        return describe_node(self.statement, self.store.table(self.statement).row(self.row))


class Point:
    """A value for every unknown, as flat arrays."""

    def __init__(self, model: BoundFactors, values: Mapping[str, Floats]) -> None:
        self.model, self.values = model, dict(values)
        self._heights: dict[Stochastic, Floats] = {}

    @cached_property
    def _store(self) -> Store | None:
        if not self.model.stored:
            return self.model.store.with_values(self.values)
        try:
            return self.model.binding.at_state(self.values)
        except GibbousError:  # A deterministic node is not a number.
            return None

    def of(self, node: StatementRow) -> Floats:
        return self.values[node.statement.name].take(node.positions)

    def moved(self, node: StatementRow, value: Floats) -> Point:
        array = self.values[node.statement.name].copy()
        array[node.positions] = value
        return Point(self.model, self.values | {node.statement.name: array})

    def heights(self, statement: Stochastic) -> Floats:
        """The log density of each row, and -inf where it is impossible."""
        if self._store is None:
            return np.full(self.model.store.table(statement).size, -math.inf)
        if statement not in self._heights:
            law, table = statement.law, self._store.table(statement)
            value = table.evaluate(law.log_density_anywhere(statement.node))
            self._heights[statement] = table.flat(np.where(np.isnan(value), -math.inf, value))
        return self._heights[statement]

    def height(self, node: StatementRow) -> float:
        return float(self.heights(node.statement)[node.row])

    def arguments(self, node: StatementRow) -> Floats:
        """Those of a node's law, and its bounds, in one vector."""
        if self._store is None:
            return np.array([math.nan])
        row = self._store.table(node.statement).row(node.row)
        return np.concatenate([row.evaluate(x).reshape(-1) for x in node.statement.inputs])


def points_of(model: BoundFactors, states: Mapping[str, Floats]) -> list[Point]:
    count = len(next(iter(states.values())))
    return [Point(model, {n: x[k].reshape(-1) for n, x in states.items()}) for k in range(count)]


def shown(values: Floats) -> str:
    joined = abridged(map(rough, values), _VALUES_SHOWN)
    return joined if len(values) == 1 else f"({joined})"
