"""The graph of a model with data: a node for every element, built from the tables with NumPy."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from gibbous.errors import GibbousError
from gibbous.graph.network import NetworkBuilder, NodeKind, Nodes, Numbers
from gibbous.graph.relations import Relation
from gibbous.graph.selection import Selection
from gibbous.graph.structure import View
from gibbous.model.describing import describe_block, describe_shape
from gibbous.model.reads import Read, unknown_reads, writes
from gibbous.model.store import Store

# Beyond this many edges, rows that read the same slice reach it through one node between.
_MAX_DIRECT_EDGES = 10_000


class ElementGraph:
    """The unrolled directed graph of a bound model, with a node for each element of each array."""

    def __init__(self, relations: Sequence[Relation], store: Store) -> None:
        self._store, self._builder = store, NetworkBuilder()
        self._arrays: dict[str, range] = {}
        # An element that no statement defines is data: a function of nothing.
        kinds = {
            r.statement.name: np.full(
                len(store.values(r.statement.name)), NodeKind.COMPUTED, np.int8
            )
            for r in relations
        }
        relations = [r for r in relations if store.elements(r.statement).size]
        for statement, kind in ((r.statement, r.kind) for r in relations if r.is_random):
            positions = store.elements(statement).positions(statement.element)
            kinds[statement.name][positions] = kind
        for name, element_kinds in kinds.items():
            observed = (element_kinds == NodeKind.RANDOM) & ~np.isnan(store.values(name))
            namer = functools.partial(store.element_at, name)
            self._arrays[name] = self._builder.add(element_kinds, namer, observed)
        for relation in relations:
            self._connect(relation)
        self.network = self._builder.network()
        del self._builder  # It holds a second copy of the edges.

    def view(self, groups: Sequence[Sequence[Selection]]) -> View:
        """Return the graph with the set of nodes that each group of selections names."""
        chosen = [self.network.nodes() for _ in groups]
        for nodes, group in zip(chosen, groups, strict=True):
            for selection in group:
                self._choose(selection, nodes)
        return View(self.network, chosen)

    def _choose(self, selection: Selection, nodes: Nodes) -> None:
        span, shape = self._arrays[selection.array], self._store.shape(selection.array)
        picks = []
        for index, length in zip(selection.indices, shape, strict=False):
            if any(term.offset > length for term in index.terms):
                cause = (
                    f"there is no {selection.text}: {selection.array} is {describe_shape(shape)}"
                )
                start = self._store.first_index
                raise GibbousError(
                    cause, cure=f"That index runs from {start} to {start + length - 1}."
                )
            first = index.first.offset if index.first else 1
            values = np.arange(first, (index.last.offset if index.last else length) + 1)
            picks.append(values[~np.isin(values, [term.offset for term in index.left_out])] - 1)
        nodes[span.start : span.stop].reshape(shape)[np.ix_(*picks)] = True

    def _connect(self, relation: Relation) -> None:
        statement, start = relation.statement, self._arrays[relation.statement.name].start
        if relation.is_joint:
            table = self._store.table(statement)
            rows, positions = self._pairs(writes(statement.node, table))
            namer = functools.partial(_block, self._store, statement.name, rows, positions)
            draws = self._builder.add(np.full(table.size, NodeKind.JOINT), namer)
            targets = np.arange(draws.start, draws.stop)
            self._builder.connect(targets[rows], start + positions)
        else:
            table = self._store.elements(statement)
            targets = start + table.flat_positions(statement.element)
        for read in unknown_reads(relation.inputs, table):
            self._connect_read(read, targets)

    def _connect_read(self, read: Read, targets: Numbers) -> None:
        start = self._arrays[read.name].start
        sizes = np.bincount(read.groups, minlength=read.group_of_row.max() + 1)
        linear = len(targets) + len(read.positions)
        if sizes[read.group_of_row].sum() <= max(_MAX_DIRECT_EDGES, 2 * linear):
            rows, positions = self._pairs(read)
            self._builder.connect(start + positions, targets[rows])
            return
        namer = functools.partial(_block, self._store, read.name, read.groups, read.positions)
        slices = self._builder.add(np.full(len(sizes), NodeKind.COMPUTED), namer)
        self._builder.connect(start + read.positions, slices.start + read.groups)
        self._builder.connect(slices.start + read.group_of_row, targets)

    def _pairs(self, read: Read) -> tuple[Numbers, Numbers]:
        return read.pairs(np.ones(len(self._arrays[read.name]), bool))


def _block(store: Store, array: str, groups: Numbers, positions: Numbers, group: int) -> str:
    """Name the positions of one group as a block, such as `b[2,1:3]`."""
    places = np.unravel_index(positions[groups == group], store.shape(array))
    return describe_block(array, [x + 1 for x in places], store.first_index)
