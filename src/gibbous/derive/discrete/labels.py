"""The finite unknowns of some arrays, with all their factors as tables, ready for elimination."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import (
    Ref,
)
from gibbous.derive.discrete import zeros
from gibbous.derive.discrete.potentials import MAX_VALUES, Potential, Untabulated, potential_of
from gibbous.model import duplicates
from gibbous.model.binding import ROLE_SUFFIX, Role
from gibbous.model.factors import BoundFactors
from gibbous.model.links import joined
from gibbous.model.sparse.elimination import Elimination, Source, eliminate, run_ends
from gibbous.model.sparse.minors import minor
from gibbous.model.statements import Stochastic
from gibbous.model.store import Store

WIDEST_CLIQUE = 1 << 14
_REGIONS = 400  # So many parts of a plane are wider than that.
_MAX_EXTRA_WORK = 12  # Times that of drawing the labels one at a time.


def finite_arrays(model: BoundFactors) -> dict[str, range]:
    """The arrays whose unknowns are all single numbers with a few values, and those values."""
    found, others = {}, set(model.stored)
    for role, piece in model.pieces:
        if role is not Role.OBSERVED:
            values = model.facts.interval(Ref(piece.name))
            if (
                values.is_integer
                and values.upper - values.lower < MAX_VALUES
                and not piece.axes.loops
            ):
                found[piece.name] = range(int(values.lower), int(values.upper) + 1)
            else:
                others.add(piece.name)
    return {name: values for name, values in found.items() if name not in others}


class Labels:
    """The unknown elements of some finite arrays, numbered one array after another."""

    def __init__(
        self,
        model: BoundFactors,
        names: Collection[str],
        factors: Iterable[Stochastic] | None = None,
    ) -> None:
        self.model = model
        self.values = {name: x for name, x in finite_arrays(model).items() if name in names}
        factors = model.readers(self.values) if factors is None else factors
        self.potentials = [potential_of(factor, self.values, model) for factor in factors]
        self.merged = functools.cache(self._merged)
        self._weights: NDArray[np.int64] | None = None  # For each row, and then each label.

    def restricted(
        self,
        factors: Iterable[Stochastic],
        of_labels: NDArray[np.int64],
        of_rows: list[NDArray[np.int64]],
    ) -> Labels:
        """With fewer rows, each with a weight, and only the labels whose weight is not 0."""
        other = Labels(self.model, self.values, factors)
        other.ranges = self.ranges
        other.positions = {
            x: own[of_labels[self._numbers[x][own]] > 0] for x, own in self.positions.items()
        }
        other._weights = np.concatenate([*of_rows, of_labels[of_labels > 0]])
        return other

    def narrowed(self) -> Labels:
        """Without the least and greatest values that the data rule out for each label."""
        ends = run_ends(x.shape[1] for x in self.ranges.values())
        lower, upper = np.hstack([*self.ranges.values()])[..., None]
        places = np.arange(max(map(len, self.values.values())))
        possible = (lower <= places) & (places <= upper)
        tables = (
            self._possible(x, dict(zip(self.values, ends, strict=False))) for x in self.potentials
        )
        zeros.rule_out(possible, [x for x in tables if not x[0].all()])
        if not possible.any(axis=1).all():
            return self  # The search for a start will name the conflict.
        found = np.stack([possible.argmax(1), places[-1] - possible[:, ::-1].argmax(1)])
        other = Labels(self.model, self.values, ())
        other.potentials, other.merged = self.potentials, self.merged
        other.ranges = dict(zip(self.values, np.split(found, ends[1:-1], axis=1), strict=True))
        return other

    def _possible(self, potential: Potential, firsts: dict[str, int]) -> zeros.Tables:
        table, merged = self.model.store.table(potential.factor), self.merged(potential)
        entries = (merged.nest.table if merged else table).under(potential.domain)
        tests = [entries.flat(entries.evaluate(zeros.is_impossible(x))) for x in potential.bodies]
        shape = [len(self.values[x.name]) for x in potential.mentions]
        scopes = [firsts[x.name] + table.flat_positions(x) for x in potential.mentions]
        stack = (np.stack(tests, axis=-1) == 0).reshape(-1, *shape)
        elements = np.reshape(scopes, (-1, table.size)).astype(int)
        return stack, self._table_numbers(potential), elements

    @cached_property
    def ranges(self) -> dict[str, NDArray[np.int64]]:
        """For each element, the places among its array's values of its least and its greatest."""
        store, found = self.model.store, {}
        for name, values in self.values.items():
            given = np.nan_to_num(store.values(name) - values.start).astype(np.int64)
            is_open = np.isnan(store.values(name))
            found[name] = np.stack([given, np.where(is_open, len(values) - 1, given)])
        return found

    @cached_property
    def positions(self) -> dict[str, NDArray[np.int64]]:
        """Where in each array its labels are."""
        roles = self.model.store.values
        return {
            name: np.flatnonzero((roles(name + ROLE_SUFFIX) == Role.UNKNOWN) & (lower < upper))
            for name, (lower, upper) in self.ranges.items()
        }

    def given(self, potential: Potential) -> Iterator[NDArray[np.int64]]:
        """For each mention, the `ranges` in each row."""
        table = self.model.store.table(potential.factor)
        return (self.ranges[x.name][:, table.flat_positions(x)] for x in potential.mentions)

    @cached_property
    def _numbers(self) -> dict[str, NDArray[np.int64]]:
        numbers, count = {}, 0
        for name, positions in self.positions.items():
            numbers[name] = np.full(len(self.model.store.values(name)), -1)
            numbers[name][positions] = count + np.arange(len(positions))
            count += len(positions)
        return numbers

    def scopes(self, potential: Potential) -> NDArray[np.int64]:
        """By mention and row: the number of a label, or -1 for an element that is none."""
        table = self.model.store.table(potential.factor)
        found = [self._numbers[x.name][table.flat_positions(x)] for x in potential.mentions]
        return np.array(found, np.int64).reshape(-1, table.size)

    def joins(self, potential: Potential) -> NDArray[np.bool_]:
        """The rows that mention two labels or more."""
        return np.asarray((self.scopes(potential) >= 0).sum(axis=0) > 1)

    def _merged(self, potential: Potential) -> duplicates.MergedRows | None:
        """Rows that are alike share one table, as the steps of a Markov chain do."""
        nest = self.model.store.root.nest(potential.factor.domain)
        return duplicates.merged(nest, 1, potential.compared, self.model.heuristics.min_merged_rows)

    def _table_numbers(self, potential: Potential) -> NDArray[np.int64]:
        merged = self.merged(potential)
        return merged.kinds if merged else np.arange(self.model.store.table(potential.factor).size)

    @cached_property
    def starts(self) -> list[int]:
        """Of each potential's entries, and then their end."""
        sizes = (x.size * int(self._table_numbers(x).max() + 1) for x in self.potentials)
        return [0, *itertools.accumulate(sizes)]

    @property
    def counts(self) -> list[int]:
        """Of each label's values."""
        lower, upper = np.hstack([self.ranges[x][:, own] for x, own in self.positions.items()])
        return list((upper - lower + 1).tolist())

    def entries_at(self, state: Store) -> NDArray[np.float64]:
        """Of all the tables, at some values of the other unknowns."""
        found = np.empty(self.starts[-1])
        for potential, start, stop in zip(
            self.potentials, self.starts, self.starts[1:], strict=False
        ):
            own = found[start:stop].reshape(-1, potential.size)
            own[self._table_numbers(potential)] = potential.entries_at(state)
        return found

    @cached_property
    def elimination(self) -> Elimination:
        self._refuse_early(np.array(counts := self.counts) > 1)
        return eliminate(counts, self.tables(), self.starts[-1], WIDEST_CLIQUE)

    def _refuse_early(self, is_free: NDArray[np.bool_]) -> None:
        """Raises `TooWide` if a minor of their graph is, even with two values for each node."""
        scopes = (itertools.combinations(self.scopes(x), 2) for x in self.potentials)
        pairs = np.hstack([np.zeros((2, 0), np.int64), *map(np.array, itertools.chain(*scopes))])
        first, second = pairs[:, np.append(is_free, False)[pairs].all(axis=0)]  # -1 is no label.
        edges = minor(len(is_free), first, second, _REGIONS).T.tolist()
        if edges:
            eliminate([2] * _REGIONS, [(0, dict.fromkeys(x, 0)) for x in edges], 0, WIDEST_CLIQUE)

    @property
    def total_weights(self) -> NDArray[np.float64] | None:
        """Of the elimination's `totals`."""
        if self._weights is None:
            return None
        is_alone = np.concatenate([(self.scopes(x) < 0).all(axis=0) for x in self.potentials])
        of_rows, of_labels = np.split(self._weights, [len(is_alone)])
        last = self.elimination.variables[np.diff(self.elimination.neighbours) == 0]
        return np.concatenate([of_rows[is_alone], of_labels[last]], dtype=float)

    @property
    def is_cheap(self) -> bool:
        """Whether summing them out is not far more work than drawing them one at a time."""
        store, plan = self.model.store, self.elimination
        rows = ((x, store.table(x.factor).size) for x in self.potentials)
        alone = sum(count * len(self.values[ref.name]) for x, count in rows for ref in x.mentions)
        return self.starts[-1] + int(plan.cliques[-1]) <= _MAX_EXTRA_WORK * alone

    def tables(self) -> Iterator[Source]:
        for potential, start in zip(self.potentials, self.starts, strict=False):
            bases = start + potential.size * self._table_numbers(potential)
            for (lower, _), step in zip(self.given(potential), potential.steps, strict=True):
                bases += lower * step
            for base, scope in zip(bases.tolist(), self.scopes(potential).T.tolist(), strict=True):
                steps: dict[int, int] = {}
                for label, step in zip(scope, potential.steps, strict=True):
                    if label >= 0:
                        steps[label] = steps.get(label, 0) + step
                yield base, steps


def tabulated(model: BoundFactors) -> Labels:
    """All the finite arrays that tables can hold, without the largest if together they cannot."""
    names: list[str] = []
    for name in sorted(finite_arrays(model), key=lambda name: len(model.store.values(name))):
        with contextlib.suppress(Untabulated):
            Labels(model, [*names, name], model.readers([name]))
            names.append(name)
    return Labels(model, names)


def groups_of(potentials: Iterable[Potential]) -> list[set[str]]:
    """The sets of arrays that some potentials connect."""
    return joined({mention.name for mention in x.mentions} for x in potentials)
