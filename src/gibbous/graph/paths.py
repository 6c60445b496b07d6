"""A few paths between two sets, shortest first. There can be exponentially many in all."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from gibbous.graph.network import Nodes, Numbers, Search, adjacency, members
from gibbous.graph.separation import Path, Separation

MAX_PATHS = 8
# Yen's method takes a search for each node of each path, so it runs on the nearest nodes only.
_MAX_NODES = 300


def some_paths(separation: Separation) -> tuple[list[Path], bool]:
    """The open ones first, and whether they are all that there are.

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
    found = dict.fromkeys([separation.open_path] if separation.open_path else [])
    for path in paths:
        if len(found) == MAX_PATHS and path not in found:
            is_complete = False
            break
        found[path] = None
    return sorted(found, key=lambda path: not separation.is_open(path)), is_complete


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
    """Two plates that feed each other have an arrow each way, and so make two paths."""
    choices = [
        [way for way, edge in ((True, (u, v)), (False, (v, u))) if edge in arrows]
        if is_directed
        else [False]
        for u, v in itertools.pairwise(route)
    ]
    return (Path(tuple(route), forwards) for forwards in itertools.product(*choices))
