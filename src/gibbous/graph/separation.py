"""Whether some nodes separate two sets: d-separation, or plain separation without arrows.

A deterministic node whose parents are all settled blocks a path as a given node does (Geiger,
Verma and Pearl, 1990). The search is Shachter's Bayes ball, on a graph of two states a node.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gibbous.graph.network import Network, NodeKind, Nodes, Search


class Meeting(enum.Enum):
    """How the two edges of a path meet at a node."""

    CHAIN = enum.auto()
    COMMON_CAUSE = enum.auto()
    COMMON_EFFECT = enum.auto()
    UNDIRECTED = enum.auto()


@dataclass(frozen=True)
class Path:
    nodes: tuple[int, ...]
    forwards: tuple[bool, ...]  # For each edge, whether the path follows its arrow.


@dataclass(frozen=True)
class Junction:
    """An inner node of a path."""

    node: int
    meeting: Meeting
    is_open: bool


class Separation:
    """`open_path` is a shortest path that makes `a` and `b` not separated, if there is one."""

    def __init__(self, network: Network, a: Nodes, b: Nodes, given: Nodes) -> None:
        self.network, self.a, self.b, self.given = network, a, b, given
        computed = network.kinds == NodeKind.COMPUTED
        self.settled = ~network.descendants(~computed & ~given, through=computed & ~given)
        self.starts, self.ends = a & ~self.settled, b & ~self.settled
        self._above_given = Search(given, network.heads, network.tails)
        self.open_path = self._open_path()

    def junctions(self, path: Path) -> Iterator[Junction]:
        for node, enters, leaves in zip(
            path.nodes[1:], path.forwards, path.forwards[1:], strict=False
        ):
            if not self.network.is_directed:
                yield Junction(node, Meeting.UNDIRECTED, not self.given[node])
            elif enters and not leaves:
                yield Junction(node, Meeting.COMMON_EFFECT, bool(self._above_given.reached[node]))
            else:
                meeting = Meeting.CHAIN if enters == leaves else Meeting.COMMON_CAUSE
                yield Junction(node, meeting, not self.settled[node])

    def is_open(self, path: Path) -> bool:
        return all(junction.is_open for junction in self.junctions(path))

    def opener(self, common_effect: int) -> int:
        """The nearest given node among an open common effect and its descendants."""
        return self._above_given.route(common_effect)[0]

    def _open_path(self) -> Path | None:
        # State v is at node v against an arrow, and state size + v is there along one.
        size, tails, heads = self.network.size, self.network.tails, self.network.heads
        free = ~self.settled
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
