"""Whether some nodes separate two sets: d-separation, or plain separation without arrows.

A deterministic node whose parents are all determined blocks a path as a given node does (Geiger,
Verma and Pearl, 1990). The search is Shachter's Bayes ball, on a graph of two states a node. To
explain an answer, `some_paths` lists the shortest few of what may be exponentially many paths.
"""

from __future__ import annotations

import enum
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gibbous.graph.network import Network, NodeKind, Nodes, Numbers, Search, adjacency, members

MAX_PATHS = 8
# Yen's method takes a search for each node of each path, so it runs on the nearest nodes only.
_MAX_NODES = 300


class Meeting(enum.Enum):
    """How the two edges of a path meet at a node."""

    CHAIN = enum.auto()
    COMMON_CAUSE = enum.auto()
    COMMON_EFFECT = enum.auto()
    UNDIRECTED = enum.auto()


@dataclass(frozen=True)
class Path:
    """A sequence of neighbouring nodes, which may follow arrows or go against them."""

    nodes: tuple[int, ...]
    forwards: tuple[bool, ...]  # For each edge, whether the path follows its arrow.


@dataclass(frozen=True)
class Junction:
    """An inner node of a path, and whether it lets the path through."""

    node: int
    meeting: Meeting
    is_open: bool


class Separation:
    """The answer to whether `given` separates `a` from `b`.

    `open_path` is a shortest path that joins them, or None if they are separated. The `determined`
    nodes are those that are given, or are functions of given ones.
    """

    def __init__(self, network: Network, a: Nodes, b: Nodes, given: Nodes) -> None:
        self.network, self.a, self.b, self.given = network, a, b, given
        computed = network.kinds == NodeKind.COMPUTED
        self.determined = ~network.descendants(~computed & ~given, through=computed & ~given)
        self.starts, self.ends = a & ~self.determined, b & ~self.determined
        self._above_given = Search(given, network.heads, network.tails)
        self.open_path = self._open_path()

    def junctions(self, path: Path) -> Iterator[Junction]:
        """Yield each inner node of a path, with whether it blocks the path."""
        for node, enters, leaves in zip(
            path.nodes[1:], path.forwards, path.forwards[1:], strict=False
        ):
            if not self.network.is_directed:
                yield Junction(node, Meeting.UNDIRECTED, not self.given[node])
            elif enters and not leaves:
                yield Junction(node, Meeting.COMMON_EFFECT, bool(self._above_given.reached[node]))
            else:
                meeting = Meeting.CHAIN if enters == leaves else Meeting.COMMON_CAUSE
                yield Junction(node, meeting, not self.determined[node])

    def is_open(self, path: Path) -> bool:
        """Say whether no node blocks a path."""
        return all(junction.is_open for junction in self.junctions(path))

    def opener(self, common_effect: int) -> int:
        """Return the nearest given node among an open common effect and its descendants."""
        return self._above_given.route(common_effect)[0]

    def _open_path(self) -> Path | None:
        # State v is at node v against an arrow, and state size + v is there along one.
        size, tails, heads = self.network.size, self.network.tails, self.network.heads
        free = ~self.determined
        moves = [(free[heads], heads, tails)]
        if self.network.is_directed:
            moves += [
                (free[tails], tails, size + heads),
                (free[tails], size + tails, size + heads),
                (self._above_given.reached[heads], size + heads, tails),
            ]
        search = Search(
            np.concatenate([self.starts, self.network.nodes()]),
            np.concatenate([origins[allowed] for allowed, origins, _ in moves]),
            np.concatenate([targets[allowed] for allowed, _, targets in moves]),
        )
        if (states := search.nearest(np.tile(self.ends, 2))) is None:
            return None
        return Path(tuple(s % size for s in states), tuple(s >= size for s in states[1:]))


def some_paths(separation: Separation) -> tuple[list[Path], bool]:
    """List a few paths between two sets, the open ones first, and say whether that is all of them.

    A path meets each of the two sets only at its ends.
    """
    network, starts, ends = separation.network, separation.starts, separation.ends
    tails = np.concatenate([network.tails, network.heads])
    heads = np.concatenate([network.heads, network.tails])
    usable = ~ends[tails] & ~starts[heads]
    tails, heads = tails[usable], heads[usable]
    if (shortest := Search(starts, tails, heads).nearest(ends)) is None:
        return [], True
    length = _distances(starts, tails, heads) + _distances(ends, heads, tails)
    near = np.isfinite(length)
    is_complete = bool(near.sum() <= _MAX_NODES)
    if not is_complete:
        near = network.nodes(np.argsort(length, kind="stable")[:_MAX_NODES])
    inside = near[tails] & near[heads]
    routes = _routes(starts & near, ends & near, tails[inside], heads[inside])
    arrows = set(network.edges(near | network.nodes(shortest)))
    paths = (
        path
        for route in itertools.chain([shortest], routes)
        for path in _orientations(route, arrows, network.is_directed)
    )
    listed = dict.fromkeys([separation.open_path] if separation.open_path else [])
    for path in paths:
        if len(listed) == MAX_PATHS and path not in listed:
            is_complete = False
            break
        listed[path] = None
    return sorted(listed, key=lambda path: not separation.is_open(path)), is_complete


def _distances(starts: Nodes, tails: Numbers, heads: Numbers) -> np.ndarray:
    from scipy.sparse.csgraph import dijkstra

    matrix = adjacency(len(starts), tails, heads)
    return np.asarray(dijkstra(matrix, indices=members(starts), unweighted=True, min_only=True))


def _routes(starts: Nodes, ends: Nodes, tails: Numbers, heads: Numbers) -> Iterator[list[int]]:
    import networkx as nx

    graph = nx.DiGraph()
    graph.add_nodes_from(["start", "end"])
    graph.add_edges_from(zip(tails.tolist(), heads.tolist(), strict=True))
    graph.add_edges_from(("start", node) for node in members(starts))
    graph.add_edges_from((node, "end") for node in members(ends))
    if nx.has_path(graph, "start", "end"):
        yield from (route[1:-1] for route in nx.shortest_simple_paths(graph, "start", "end"))


def _orientations(
    route: list[int], arrows: set[tuple[int, int]], is_directed: bool
) -> Iterator[Path]:
    """Yield the paths along a route. Two plates that feed each other have an arrow each way."""
    choices = [
        [way for way, edge in ((True, (u, v)), (False, (v, u))) if edge in arrows]
        if is_directed
        else [False]
        for u, v in itertools.pairwise(route)
    ]
    return (Path(tuple(route), forwards) for forwards in itertools.product(*choices))
