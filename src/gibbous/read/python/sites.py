"""The sites of a field and the edges between them: from a grid, a list or a networkx graph."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.model.tables import MAX_ROWS
from gibbous.read.python.inputs import read_input
from gibbous.read.python.places import fault


@dataclass(frozen=True, eq=False, repr=False)
class Sites:
    """The sites of a field and the edges between them.

    Each row of `edges` has the numbers of two sites, which count from 0, row by row.
    """

    shape: tuple[int, ...]
    edges: NDArray[np.int64]
    weights: NDArray[np.float64] | None = None
    labels: tuple[Hashable, ...] = ()

    @property
    def size(self) -> int:
        """Return the number of sites."""
        return math.prod(self.shape)

    @property
    def ends(self) -> tuple[tuple[NDArray[np.int64], ...], tuple[NDArray[np.int64], ...]]:
        """Return indices `a` and `b`, such that `x[a]` and `x[b]` are the ends of every edge."""
        first, second = (np.unravel_index(end, self.shape) for end in self.edges.T)
        return first, second

    @property
    def islands(self) -> int:
        """Count the connected parts. An edge of weight 0 joins nothing."""
        from scipy.sparse.csgraph import connected_components

        from gibbous.graph.network import adjacency

        is_joined = np.broadcast_to(self.weights is None or self.weights != 0, len(self.edges))
        edges = self.edges[is_joined]
        return int(connected_components(adjacency(self.size, *edges.T), directed=False)[0])

    def __repr__(self) -> str:
        return f"<{' by '.join(map(str, self.shape))} sites with {len(self.edges):,} edges>"


def grid(shape: int | Sequence[int], *, periodic: bool = False) -> Sites:
    """Make the sites of a grid, each joined to the next along every axis.

    If it is `periodic`, the last is also joined to the first.
    """
    lengths = tuple(shape) if isinstance(shape, Sequence) else (shape,)
    if not lengths or not all(isinstance(n, Integral) and n > 0 for n in lengths):
        raise fault(f"{shape!r} is not the shape of a grid", "Give whole numbers, as in (64, 64).")
    _check_size(math.prod(map(int, lengths)) * len(lengths))
    numbers = np.arange(math.prod(lengths)).reshape(lengths)
    edges = []
    for axis, length in enumerate(lengths):
        pairs = np.stack([numbers, np.roll(numbers, -1, axis)], axis=-1)
        wraps = periodic and length > 2  # On a shorter axis, the ends are joined anyway.
        edges.append(pairs.take(range(length - (not wraps)), axis).reshape(-1, 2))
    return Sites(numbers.shape, np.concatenate(edges))


def graph(edges: Any, *, size: int | None = None, weight: str | None = None) -> Sites:
    """Make sites from a networkx graph, or from pairs of site numbers. `size` counts them.

    `weight` names the attribute of a networkx graph's edges that scales their coupling.
    """
    if isinstance(edges, Sites):
        return edges
    if hasattr(edges, "is_directed"):
        return _of_networkx(edges, weight)
    if weight is not None:
        raise fault("only a networkx graph has weights by name", "Give a coupling for each edge.")
    pairs = read_input("the edges", edges).values
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        cure = (
            "Give pairs of sites, as in [(0, 1), (1, 2)]. For a matrix A, np.argwhere(np.triu(A))."
        )
        raise fault(f"the edges have the shape {pairs.shape}", cure)
    if size is not None and not (isinstance(size, Integral) and size > 0):
        raise fault(f"{size!r} is not a number of sites", "Give a whole number, 1 or more.")
    is_site = (pairs >= 0) & (pairs < (size or math.inf)) & (pairs == np.floor(pairs))
    for edge, end in np.argwhere(~is_site.reshape(-1, 2))[:1]:
        cure = f"A site is a whole number from 0{f' to {size - 1}' if size else ''}."
        raise fault(f"edge {edge} ends at {pairs[edge, end]:g}, which is no site", cure)
    _check_size(count := size or int(pairs.max(initial=-1)) + 1)
    return Sites((count,), pairs.reshape(-1, 2).astype(np.int64))


def _of_networkx(given: Any, weight: str | None) -> Sites:
    if given.is_directed():
        raise fault("this graph is directed, and a field is not", "Use graph.to_undirected().")
    _check_size(len(given))
    numbers = {node: k for k, node in enumerate(given)}
    edges = np.array([(numbers[a], numbers[b]) for a, b in given.edges()], np.int64).reshape(-1, 2)
    weights = None
    if weight is not None:
        values = [value for *_, value in given.edges(data=weight)]
        if None in values:
            edge = list(given.edges())[values.index(None)]
            raise fault(f"the edge {edge} has no {weight!r}", "Give every edge one.")
        weights = read_input("the weights", values).values
    labels = (int(x) if isinstance(x, Integral) else str(x) for x in numbers)
    return Sites((len(numbers),), edges, weights, tuple(labels))


def _check_size(count: int) -> None:
    if not 0 < count <= MAX_ROWS // 10:
        cure = f"A field has from 1 to {MAX_ROWS // 10:,} of each."
        raise fault(f"there would be {count:,} sites or edges", cure)
