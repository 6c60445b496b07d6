"""Chains in groups, one group to a vector: their state, their generators and their failures."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError
from gibbous.lanes.program import Linked, aligned_zeros
from gibbous.lanes.random import STREAM_WORDS, seed_words
from gibbous.lower.state import FAILURE, STREAMS, Purpose, Site, State, state_key
from gibbous.model.describing import describe_node
from gibbous.model.store import Store


class Compiled:
    """A program that is emitted at once, and made machine code when it is first needed."""

    def __init__(self, state: State, emit: Callable[[State], float | None]) -> None:
        self.work = emit(state) or 0.0
        self.arrays = frozenset(state.arrays)  # Those of the state that it uses.
        self.workspaces = state.program.workspaces()
        self.works, self.most_parts = state.program.works, state.program.most_parts
        self.executable = functools.cache(state.program.compile)


class Group:
    """`chains` has a number for each lane. Spare lanes repeat the last chain."""

    def __init__(self, chains: Sequence[int], seed: int, store: Store) -> None:
        self.chains, self._store = chains, store
        self.workspaces: dict[Hashable, NDArray[Any]] = {}
        self._linked: dict[Compiled, Linked] = {}
        words = aligned_zeros((len(Purpose), STREAM_WORDS, len(chains)), np.uint64)
        for purpose in Purpose:
            keys = [(x, int(purpose)) for x in ([0] if purpose is Purpose.SCAN else chains)]
            words[purpose].T[:] = [
                seed_words(np.random.SeedSequence(seed, spawn_key=x)) for x in keys
            ]
        self.workspaces[STREAMS] = words

    def array(self, name: str) -> NDArray[np.float64]:
        """By element and lane. It starts with the data, and NaN for the rest."""
        if (key := state_key(name)) not in self.workspaces:
            values = self._store.values(name)
            self.workspaces[key] = aligned_zeros((max(len(values), 1), len(self.chains)))
            self.workspaces[key][: len(values)] = values[:, None]
        return self.workspaces[key]

    def words(self, key: Hashable) -> NDArray[np.uint64]:
        """A workspace as raw bits, whatever it holds."""
        return self.workspaces[key].view(np.uint64).reshape(-1, len(self.chains))

    def link(self, compiled: Compiled, function: str) -> Linked:
        if compiled not in self._linked:
            for name in compiled.arrays:
                self.array(name)
            self._linked[compiled] = compiled.executable().link(function, self.workspaces)
        return self._linked[compiled].sibling(function)

    def failure(self, site: Site) -> GibbousError:
        rows, lanes = self.workspaces[FAILURE]
        node = describe_node(site.statement, site.table.row(int(rows[lanes.argmax()])))
        cause = f"in chain {self.chains[int(lanes.argmax())]}, {site.cause.replace('{}', node, 1)}"
        return GibbousError(cause, site.statement.span, site.cure)


def groups_of(chains: int, width: int, seed: int, store: Store, hands: int = 1) -> list[Group]:
    size = width // hands
    numbers = np.minimum(np.arange(-(-chains // size) * size), chains - 1)
    return [Group(own.tolist() * hands, seed, store) for own in numbers.reshape(-1, size)]
