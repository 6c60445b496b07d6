"""A network's plan as flat arrays: one of entries, and tables of indices into it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gibbous.model.nets.potentials import PotentialTable, exponentiate, product
from gibbous.model.sparse.elimination import Source, run_ends, steps_of
from gibbous.model.sparse.lookups import blocks, lookups
from gibbous.updates.nets.planner import Draw, NetPlan

_WORK_OF_AN_ENTRY = 30
_LARGEST_MERGED = 1 << 11  # Entries. Larger tables would save lookups, but miss the cache.


class Layout:
    """The single draws of a sweep come first, and then the rest.

    A draw that `is_ready` looks up its probabilities. Any other adds up logarithms.
    """

    def __init__(self, plan: NetPlan) -> None:
        self._counts = counts = plan.posterior.counts
        self._sources: dict[PotentialTable, Source] = {}
        self._size = 0
        draws = [*plan.singles, *plan.rest]
        prepared = [self._prepared(draw) for draw in draws]
        self.singles, self.is_random_scan = len(plan.singles), plan.is_random_scan
        self.variables = np.array([draw.variable for draw in draws])
        self.counts = np.array(counts)
        self.is_ready = np.array([is_ready for is_ready, _ in prepared])
        self.runs = run_ends(len(own) for _, own in prepared)  # Of each draw's lookups.
        pairs = zip(draws, prepared, strict=True)
        reads = [(self._source(x), [draw.variable]) for draw, (_, own) in pairs for x in own]
        self.lookups = lookups(counts, reads)
        orders = [*plan.tied, *plan.overlapping]
        self.blocks = blocks(
            counts, [*map(self._source, plan.potentials if orders else ())], orders
        )
        self.entries = np.empty(self._size)
        while self._sources:
            potential, (base, _) = self._sources.popitem()
            self.entries[base : base + potential.table.size] = potential.table.ravel()
        # For each value of each variable in turn: the position of its state.
        self.firsts, self.states = run_ends(counts), np.concatenate(plan.posterior.values)

    @property
    def sweep_work(self) -> int:
        """In the meter's units."""
        plan, read = self.blocks.elimination, self.runs[self.singles]
        singles = 2 * self.singles + self.lookups.sizes[:read].sum() + self.lookups.given[read] / 2
        return _WORK_OF_AN_ENTRY * int(singles + np.diff(plan.cliques) @ np.diff(plan.sources))

    def _source(self, potential: PotentialTable) -> Source:
        if potential not in self._sources:
            self._sources[potential] = self._size, steps_of(potential.scope, potential.table.shape)
            self._size += potential.table.size
        return self._sources[potential]

    def _prepared(self, draw: Draw) -> tuple[bool, list[PotentialTable]]:
        groups = list(self._groups(draw))
        merged = [self._merged(draw.variable, own) if len(own) > 1 else own[0] for own in groups]
        if len(merged) > 1 or (merged and merged[0].table.size > _LARGEST_MERGED):
            return False, merged
        whole = self._merged(draw.variable, merged)
        exponentiate(whole.table, -1)
        sums = np.maximum(whole.table.sum(-1, keepdims=True), 1)
        return True, [PotentialTable(whole.scope, whole.table / sums)]

    def _groups(self, draw: Draw) -> Iterator[list[PotentialTable]]:
        """Potentials whose product is small. Those without the variable make no difference."""
        group, scope = list[PotentialTable](), set[int]()
        own = (x for x in draw.potentials if draw.variable in x.scope)
        for potential in sorted(own, key=lambda x: x.table.size):
            scope.update(potential.scope)
            if group and math.prod(self._counts[v] for v in scope) > _LARGEST_MERGED:
                yield group
                group, scope = [], set(potential.scope)
            group.append(potential)
        yield from [group] if group else []

    def _merged(self, variable: int, potentials: Sequence[PotentialTable]) -> PotentialTable:
        scope = (*sorted({v for x in potentials for v in x.scope} - {variable}), variable)
        return PotentialTable(scope, product(potentials, scope, self._counts))
