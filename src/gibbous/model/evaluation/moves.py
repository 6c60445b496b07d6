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
        """Return the flat positions of the elements that it defines."""
        table = self.store.table(self.statement)
        rows = (np.arange(table.size) == self.row) | (self.row < 0)
        return writes(self.statement.node, table).read_by(rows)

    def __str__(self) -> str:
        return describe_node(self.statement, self.store.table(self.statement).row(self.row))


class Point:
    """A state of a model: a value for every unknown, as flat arrays."""

    def __init__(self, model: BoundFactors, values: Mapping[str, Floats]) -> None:
        self.model, self.values = model, dict(values)
        self._log_densities: dict[Stochastic, Floats] = {}

    @cached_property
    def _store(self) -> Store | None:
        if not self.model.stored:
            return self.model.store.with_values(self.values)
        try:
            return self.model.binding.at_state(self.values)
        except GibbousError:  # A deterministic node is not a number.
            return None

    def of(self, node: StatementRow) -> Floats:
        """Return the value of a node."""
        return self.values[node.statement.name].take(node.positions)

    def moved(self, node: StatementRow, value: Floats) -> Point:
        """Return this state with another value for one node."""
        array = self.values[node.statement.name].copy()
        array[node.positions] = value
        return Point(self.model, self.values | {node.statement.name: array})

    def log_densities(self, statement: Stochastic) -> Floats:
        """Return the log density of each row of a statement, or -inf where it is impossible."""
        if self._store is None:
            return np.full(self.model.store.table(statement).size, -math.inf)
        if statement not in self._log_densities:
            law, table = statement.law, self._store.table(statement)
            value = table.evaluate(law.log_density_anywhere(statement.node))
            self._log_densities[statement] = table.flat(np.where(np.isnan(value), -math.inf, value))
        return self._log_densities[statement]

    def log_density(self, node: StatementRow) -> float:
        """Return the log density of one node, given its parents."""
        return float(self.log_densities(node.statement)[node.row])

    def arguments(self, node: StatementRow) -> Floats:
        """Return the arguments and the bounds of a node's law, in one vector."""
        if self._store is None:
            return np.array([math.nan])
        row = self._store.table(node.statement).row(node.row)
        return np.concatenate([row.evaluate(x).reshape(-1) for x in node.statement.inputs])


def points_of(model: BoundFactors, states: Mapping[str, Floats]) -> list[Point]:
    """Split arrays whose first axis counts states into a point for each state."""
    count = len(next(iter(states.values())))
    return [Point(model, {n: x[k].reshape(-1) for n, x in states.items()}) for k in range(count)]


def shown(values: Floats) -> str:
    """Write a few rounded values for a message."""
    joined = abridged(map(rough, values), _VALUES_SHOWN)
    return joined if len(values) == 1 else f"({joined})"
