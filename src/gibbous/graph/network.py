"""A graph with numbered nodes, held in arrays, and the search that every question is built on.

The elements of a large model are millions of nodes, so searches run in SciPy and a node has no
name until it is shown. networkx takes over where the graph in hand is small.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Nodes: TypeAlias = NDArray[np.bool_]  # A set of nodes, with an entry for each node of the graph.
Numbers: TypeAlias = NDArray[np.integer]


class NodeKind(enum.IntEnum):
    """What a node of a network stands for."""

    RANDOM = 0
    COMPUTED = 1  # A function of its parents; a constant if it has none.
    JOINT = 2  # One draw from a multivariate distribution, whose children are its elements.
    FACTOR = 3  # A term of the log density that is no variable's own. It makes a graph undirected.


class CutArray(NamedTuple):
    """The nodes that an array is cut into, and a function that names a set of them briefly."""

    span: range
    summarise: Callable[[Nodes], Iterable[str]]


@dataclass(frozen=True, eq=False)
class Network:
    """A directed or undirected graph, held as arrays of edges.

    Edge k runs from `tails[k]` to `heads[k]`. An undirected edge is there in both directions.

    Where a node stands for many elements, there may be cycles, and edges from a node to itself.
    """

    name: Callable[[int], str]
    kinds: Numbers
    observed: NDArray[np.floating]  # The share of each node's elements that have data.
    tails: Numbers
    heads: Numbers
    is_directed: bool = True
    # The nodes of each factor of an undirected graph, if they are known.
    factors: tuple[tuple[int, ...], ...] | None = None
    arrays: Sequence[CutArray] = ()  # In a graph of plates. They are its first nodes.

    @property
    def size(self) -> int:
        """Return the number of nodes."""
        return len(self.kinds)

    @functools.cached_property
    def is_random(self) -> Nodes:
        """Return the set of random nodes."""
        return np.asarray(self.kinds == NodeKind.RANDOM)

    def has_cycle(self, among: Nodes) -> bool:
        """Say whether some nodes hold a directed cycle. An edge from a node to itself is none."""
        from scipy.sparse.csgraph import connected_components

        kept = among[self.tails] & among[self.heads] & self.is_directed
        matrix = adjacency(self.size, self.tails[kept], self.heads[kept])
        return bool(connected_components(matrix, connection="strong")[0] < self.size)

    def nodes(self, numbers: Iterable[int] | Numbers = ()) -> Nodes:
        """Return the set of the nodes with some numbers."""
        chosen = np.zeros(self.size, bool)
        chosen[numbers if isinstance(numbers, np.ndarray) else list(numbers)] = True
        return chosen

    def names(self, nodes: Nodes, most: int | None = None) -> list[str]:
        """Return the names of the first `most` of some nodes, in the order of the graph."""
        nodes, names = nodes.copy(), list[str]()
        for span, summarise in self.arrays:
            names += summarise(nodes[span.start : span.stop])
            nodes[span.start : span.stop] = False
        return [*names, *map(self.name, members(nodes)[:most])][:most]

    def parents(self, nodes: Nodes) -> Nodes:
        """Return the nodes with an edge to one of some nodes."""
        return self.nodes(self.tails[nodes[self.heads]])

    def children(self, nodes: Nodes) -> Nodes:
        """Return the nodes with an edge from one of some nodes."""
        return self.nodes(self.heads[nodes[self.tails]])

    def descendants(self, nodes: Nodes, through: Nodes | None = None) -> Nodes:
        """Return some nodes and all that they lead to, entering only the nodes in `through`."""
        kept = slice(None) if through is None else through[self.heads]
        return Search(nodes, self.tails[kept], self.heads[kept]).reached

    def ancestors(self, nodes: Nodes, through: Nodes | None = None) -> Nodes:
        """Return some nodes and all that lead to them, entering only the nodes in `through`."""
        kept = slice(None) if through is None else through[self.tails]
        return Search(nodes, self.heads[kept], self.tails[kept]).reached

    def edges(self, among: Nodes) -> list[tuple[int, int]]:
        """Return each edge between some nodes once, as (tail, head)."""
        kept = among[self.tails] & among[self.heads]
        return sorted(set(zip(self.tails[kept].tolist(), self.heads[kept].tolist(), strict=True)))


class Search:
    """A breadth-first search from a set of nodes. `reached` is the set that it finds."""

    def __init__(self, starts: Nodes, tails: Numbers, heads: Numbers) -> None:
        from scipy.sparse.csgraph import breadth_first_order

        self._root, first = len(starts), np.flatnonzero(starts)
        tails = np.concatenate([tails, np.full(len(first), self._root)])
        matrix = adjacency(self._root + 1, tails, np.concatenate([heads, first]))
        order, self._previous = breadth_first_order(matrix, self._root)
        self._order: Numbers = order[1:]
        self.reached: Nodes = self._previous[:-1] >= 0

    def route(self, end: int) -> list[int]:
        """Return a shortest route from a start to a node that was reached."""
        route = [end]
        while (before := int(self._previous[route[-1]])) != self._root:
            route.append(before)
        return route[::-1]

    def nearest(self, ends: Nodes) -> list[int] | None:
        """Return a shortest route to any of some nodes, or None if none was reached."""
        reached = self._order[ends[self._order]]
        return self.route(int(reached[0])) if len(reached) else None


def members(nodes: Nodes) -> list[int]:
    """Return the numbers of the nodes in a set."""
    return list(np.flatnonzero(nodes).tolist())


def adjacency(size: int, tails: Numbers, heads: Numbers) -> Any:
    """Return the sparse adjacency matrix of some edges, with a row for each tail."""
    from scipy.sparse import csr_array

    ends = (tails.astype(np.int32), heads.astype(np.int32))
    return csr_array((np.ones(len(tails)), ends), shape=(size, size))


class NetworkBuilder:
    """Gathers runs of nodes, and edges between them, into a `Network`."""

    def __init__(self) -> None:
        self._starts = [0]
        self._namers: list[Callable[[int], str]] = []
        self._kinds, self._observed = [np.zeros(0, np.int8)], [np.zeros(0, np.float32)]
        self._tails, self._heads = [np.zeros(0, np.int32)], [np.zeros(0, np.int32)]

    def add(self, kinds: Any, name: Callable[[int], str], observed: Any = 0) -> range:
        """Add a node for each kind, and return their numbers. `name` is given a place in them."""
        self._kinds.append(np.asarray(kinds, np.int8))
        self._observed.append(np.broadcast_to(observed, len(kinds)).astype(np.float32))
        self._namers.append(name)
        self._starts.append(self._starts[-1] + len(kinds))
        return range(*self._starts[-2:])

    def connect(self, tails: Numbers, heads: Numbers) -> None:
        """Add an edge from each tail to its head."""
        self._tails.append(tails.astype(np.int32))
        self._heads.append(heads.astype(np.int32))

    def network(self, arrays: Sequence[CutArray] = ()) -> Network:
        """Return the network of all that has been added."""
        starts, namers = np.array(self._starts), self._namers

        def name(node: int) -> str:
            run = int(starts.searchsorted(node, "right")) - 1
            return namers[run](node - int(starts[run]))

        kinds, observed = np.concatenate(self._kinds), np.concatenate(self._observed)
        tails, heads = np.concatenate(self._tails), np.concatenate(self._heads)
        return Network(name, kinds, observed, tails, heads, arrays=arrays)
