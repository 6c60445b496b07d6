"""Made-up values of the right structure, at which two formulae for a conditional are compared.

They need not be a likely state, or even a possible one: formulae that are the same agree anywhere.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gibbous.algebra.expressions import Binder, Expr, Ref
from gibbous.algebra.intervals import Interval
from gibbous.algebra.rewrite import at, refs, walk
from gibbous.distributions.declaration import Space
from gibbous.explain.derivation.values import Numbers
from gibbous.explain.formulae.tidying import mentioned, symmetric_arrays
from gibbous.model.factors import Factors
from gibbous.model.reads import occurrences
from gibbous.model.statements import Statement, Stochastic
from gibbous.model.tables import Table

_OPEN_LENGTH = 3  # Of an axis that the model leaves open. Made-up indices are no larger.
_LIMITS = 4, 9  # Of made-up loops, which leave room for an interior.
_MOST_PASSES = 2000  # Through a recursion.


def inside(space: Space, shape: tuple[int, ...], rng: np.random.Generator) -> Numbers:
    """A value of a vector or a matrix, or a stack of them."""
    x = rng.uniform(0.2, 1, shape)
    if space is Space.POSITIVE_DEFINITE:
        return np.asarray(x @ x.swapaxes(-1, -2) + np.eye(shape[-1]))
    return np.asarray(x / x.sum(-1, keepdims=True)) if space is Space.SIMPLEX else x


def within(lower: Any, upper: Any, is_whole: bool, shape: Any, rng: np.random.Generator) -> Numbers:
    """Of moderate size, and clear of the bounds unless they are whole."""
    lower, upper = (
        np.nan_to_num(lower, nan=-np.inf, neginf=-np.inf),
        np.nan_to_num(upper, nan=np.inf, posinf=np.inf),
    )
    width = 6.0 if is_whole else 3.0
    least = np.where(np.isfinite(lower), lower, np.minimum(upper - width, 0))
    most = np.minimum(upper, np.maximum(least, 0) + width)
    least = np.maximum(least, most - 2 * width)
    if is_whole:
        return np.asarray(np.floor(np.ceil(least) + (most - least + 1) * rng.random(shape)))
    return np.asarray(least + (most - least) * rng.uniform(0.1, 0.9, shape))


class Invented:
    """Arrays that are made when they are first read. The data, if there are any, are kept."""

    def __init__(self, factors: Factors, rng: np.random.Generator) -> None:
        self._factors, self._store, self._rng = factors, factors.facts.store, rng
        self._symmetric = symmetric_arrays(factors.statements)
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._values: dict[str, Numbers] = {}
        nodes = [x for s in factors.statements for root in mentioned(s) for x in walk(root)]
        limits = [x for s in factors.statements for x in s.domain.parts]
        limits += [part for x in nodes if isinstance(x, Binder) for part in x.domain.parts]
        self._limits = {ref.name for ref in refs(*limits)}
        self._indices = {r.name for x in nodes if isinstance(x, Ref) for r in refs(*x.indices)}
        self._ranks = {x.name: len(x.indices) for x in nodes if isinstance(x, Ref)}

    def shape(self, name: str) -> tuple[int, ...]:
        if self._store:
            return self._store.shape(name)
        if name not in self._shapes:
            self._shapes[name] = (_OPEN_LENGTH,) * self._ranks[name]  # For a blank subscript.
            if self._ranks[name]:
                least: list[float] = [1] * self._ranks[name]
                largest = np.max([least, *self._largest_indices(name)], axis=0)
                self._shapes[name] = tuple(map(int, largest))
        return self._shapes[name]

    def _largest_indices(self, name: str) -> Iterator[list[float]]:
        own = self._definitions(name)
        for statement in own or self._factors.statements:
            for x in [statement.node] if own else mentioned(statement):
                if any(ref.name == name for ref in refs(x)):
                    for use in occurrences(x, Table(self).under(statement.domain)):
                        if use.ref.name == name and use.table.size:
                            yield [self._largest(index, use.table) for index in use.ref.indices]

    def _largest(self, index: Expr, table: Table) -> float:
        return max(float(table.evaluate(index).max()), _OPEN_LENGTH * bool(index.unknowns))

    def _definitions(self, name: str) -> list[Statement]:
        return [s for s in self._factors.statements if s.name == name]

    def values(self, name: str) -> Numbers:
        if name in self._values:
            return self._values[name]
        shape = self.shape(name)
        known = self._store.values(name) if self._store else np.full(math.prod(shape), np.nan)
        lacking = np.isnan(known) & ("#" not in name)
        if not lacking.any():
            return self._values.setdefault(name, known)
        self._values[name] = values = np.where(lacking, self._free(name, shape).reshape(-1), known)
        own = self._definitions(name)
        for statement in own:
            is_recursive = (
                not isinstance(statement, Stochastic) and name in statement.inputs[0].unknowns
            )
            for _ in range(min(values.size, _MOST_PASSES) if is_recursive else 1):
                self._define(statement, values, lacking)
        return values

    def _free(self, name: str, shape: tuple[int, ...]) -> Numbers:
        if name in self._symmetric and shape[-1] == shape[-2]:
            return inside(Space.POSITIVE_DEFINITE, shape, self._rng)
        values = self._factors.facts.interval(Ref(name, is_known=not self._store))
        if name in self._limits:
            values = Interval(*_LIMITS, True)
        elif name in self._indices:
            values = Interval(1, _OPEN_LENGTH, True)
        elif values.is_integer and not self._definitions(name):  # A size, such as a binomial's.
            values = Interval(max(values.lowest, min(values.highest, 2)), values.highest, True)
        return within(values.lowest, values.highest, values.is_integer, shape, self._rng)

    def _define(self, statement: Statement, values: Numbers, lacking: Any) -> None:
        table = Table(self).under(statement.domain, statement.axes)
        if not isinstance(statement, Stochastic):
            made = table.evaluate(
                at(statement.inputs[0], *(x.counter for x in statement.axes.loops))
            )
        elif (space := statement.law.distribution.space) in (
            Space.SIMPLEX,
            Space.POSITIVE_DEFINITE,
        ):
            made = inside(space, table.shape, self._rng)
        else:
            bounds = map(table.evaluate, statement.law.bounds)
            made = within(next(bounds), next(bounds), space.is_discrete, table.shape, self._rng)
        positions = table.flat(table.positions(statement.element))
        values[positions] = np.where(lacking[positions], table.flat(made), values[positions])
