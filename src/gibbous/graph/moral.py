"""The moral graph: the undirected graph of a model in which some factors belong to no variable.

Two random nodes are neighbours if a factor has both. A node's own distribution is one such factor,
so its parents are joined too: Lauritzen, "Graphical models" (1996), section 3.2.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from gibbous.errors import GibbousError
from gibbous.graph.network import CutArray, Network, NodeKind, adjacency
from gibbous.graph.structure import View

_MAX_EDGES = 20_000_000


class MoralGraph:
    """The moral graph of a directed network, without its computed nodes and its bare factors."""

    def __init__(self, directed: Network) -> None:
        self._directed, kept = directed, np.flatnonzero(directed.is_random)
        scopes = _scopes(directed)[:, kept]
        _check_size((np.diff(scopes.indptr).astype(float) ** 2).sum())
        tails, heads = (scopes.T @ scopes).nonzero()
        scopes.sort_indices()
        listed = scopes.indices.tolist()
        factors = (tuple(listed[a:b]) for a, b in itertools.pairwise(scopes.indptr.tolist()))
        self.network = Network(
            lambda node: directed.name(int(kept[node])),
            directed.kinds[kept],
            directed.observed[kept],
            tails[tails != heads],
            heads[tails != heads],
            is_directed=False,
            factors=tuple(filter(None, factors)),
            arrays=[x for array in directed.arrays if (x := self._random_part(array)).span],
        )

    def view(self, directed: View) -> View:
        """Carry a question over from the directed network. It may name only random nodes."""
        is_random = self._directed.is_random
        for name in (
            x for nodes in directed.groups for x in self._directed.names(nodes & ~is_random, 1)
        ):
            cause = f"{name} is not random, so it is no node of this model's undirected graph"
            raise GibbousError(cause, cure="Ask about the random variables that it reads.")
        return View(self.network, [x[is_random] for x in directed.groups], directed.distinct)

    def _random_part(self, array: CutArray) -> CutArray:
        is_random = self._directed.is_random
        is_kept, start = is_random[array.span], int(is_random[: array.span.start].sum())

        def summarise(nodes: Any) -> Any:
            chosen = is_kept.copy()
            chosen[is_kept] = nodes
            return array.summarise(chosen)

        return CutArray(range(start, start + int(is_kept.sum())), summarise)


def _scopes(network: Network) -> Any:
    """Return a sparse matrix with a row for each factor, which marks the random nodes in it."""
    size, tails, heads, kinds = network.size, network.tails, network.heads, network.kinds
    # The elements of a multivariate draw are all in the factor of the whole.
    is_part = kinds[tails] == NodeKind.JOINT
    tails, heads = np.where(is_part, heads, tails), np.where(is_part, tails, heads)
    whole = np.flatnonzero(network.is_random & ~network.nodes(tails[is_part]))
    reads = adjacency(size, np.append(heads, whole), np.append(tails, whole)).astype(bool)
    is_computed, others = kinds == NodeKind.COMPUTED, np.flatnonzero(kinds != NodeKind.COMPUTED)
    is_step = is_computed[heads]
    steps = adjacency(size, np.append(heads[is_step], others), np.append(tails[is_step], others))
    scopes, steps = reads[others], steps.astype(bool)
    computed = np.flatnonzero(is_computed)
    steps += adjacency(size, computed, computed).astype(bool)
    while True:  # Squaring follows a recursion of n steps in log n rounds.
        _check_size(np.diff(steps.indptr)[steps.indices].sum(dtype=float) / 10)
        if (further := steps @ steps).nnz == steps.nnz:
            return scopes @ steps
        steps = further


def _check_size(edges: float) -> None:
    if edges > _MAX_EDGES:
        cause = f"the undirected graph of these elements would have over {_MAX_EDGES:,} edges"
        raise GibbousError(cause, cure="Ask about whole arrays, or give the model less data.")
