"""What questions ask of a graph of any origin, and the graph whose nodes are just names."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np

from gibbous.errors import GibbousError, Span, unknown_node
from gibbous.graph.network import Network, Nodes

Edges: TypeAlias = Mapping[tuple[str, str], Span | None]  # With where each is written.
_MAX_LISTED = 12


@dataclass(frozen=True)
class View:
    """A network in which each group of names in a question is a set of nodes."""

    network: Network
    groups: list[Nodes]
    distinct: tuple[tuple[str, ...], ...] = ()  # Indices that it takes to differ from each other.


class Structure(Protocol):
    """A graph of any origin, as questions about independence see it."""

    @property
    def names(self) -> Sequence[str]:
        """Return the names of the nodes, an array counting as one."""

    @property
    def targets(self) -> Sequence[str]:
        """Return the random nodes, with a typical element standing for each plate."""

    def views(self, *groups: Sequence[str], margin: bool = False) -> Iterator[View]:
        """Yield networks in which to ask about some groups of names, the coarsest first.

        An independence that holds in any of them holds in the model.

        `margin` sets apart the elements next to those named, as `x[t-1]` is to `x[t]`.
        """


class Named:
    """A graph with one node for each name."""

    def __init__(
        self,
        names: Sequence[str],
        edges: Iterable[tuple[str, str]],
        observed: Collection[str],
        is_directed: bool,
        factors: Iterable[Iterable[str]] | None = None,
    ) -> None:
        self.names = self.targets = names
        self._numbers = {name: k for k, name in enumerate(names)}
        ends = np.array([self._find(edge) for edge in edges], np.int32).reshape(-1, 2)
        tails, heads = (ends if is_directed else np.concatenate([ends, ends[:, ::-1]])).T
        seen = np.zeros(len(names))
        seen[self._find(observed)] = 1
        cliques = None if factors is None else tuple(tuple(self._find(f)) for f in factors)
        kinds = np.zeros(len(names), np.int8)
        self.network = Network(names.__getitem__, kinds, seen, tails, heads, is_directed, cliques)

    def views(self, *groups: Sequence[str], margin: bool = False) -> Iterator[View]:
        """Yield the one network that there is, with the nodes of each group."""
        yield View(self.network, [self.network.nodes(self._find(group)) for group in groups])

    def _find(self, names: Iterable[str]) -> list[int]:
        try:
            return [self._numbers[name] for name in names]
        except KeyError as error:
            raise unknown_node(error.args[0], self.names) from None


def directed(names: Sequence[str], edges: Edges, observed: Collection[str] = ()) -> Named:
    """Make a directed acyclic graph of some names and edges."""
    return Named(parents_first(names, edges), edges, observed, is_directed=True)


def from_factors(factors: Iterable[Iterable[str]], observed: Collection[str] = ()) -> Named:
    """Make the undirected graph in which two names are neighbours if some factor has both."""
    scopes = [scope for factor in factors if (scope := list(dict.fromkeys(factor)))]
    if not scopes:
        raise GibbousError("no factor has a variable", cure='Write them as [["x", "y"], ["y"]].')
    names = list(dict.fromkeys(itertools.chain(*scopes)))
    edges = (edge for scope in scopes for edge in itertools.combinations(scope, 2))
    return Named(names, edges, observed, is_directed=False, factors=scopes)


def parents_first(names: Sequence[str], edges: Edges) -> list[str]:
    """Sort names topologically, and otherwise in the order given.

    A cycle is an error, which points at the last of its edges to be written.
    """
    import networkx as nx

    graph = nx.empty_graph(names, nx.DiGraph)
    graph.add_edges_from(edges)
    place = {name: k for k, name in enumerate(names)}
    try:
        return list(nx.lexicographical_topological_sort(graph, place.__getitem__))
    except nx.NetworkXUnfeasible:
        pass
    # find_cycle can be quadratic unless it starts where a cycle is.
    knot = max(nx.strongly_connected_components(graph), key=len)
    start = min(knot if len(knot) > 1 else nx.nodes_with_selfloops(graph), key=place.__getitem__)
    cycle = nx.find_cycle(graph, start)
    route = [tail for tail, _ in cycle] + [cycle[0][0]]
    if len(route) > _MAX_LISTED:
        route[_MAX_LISTED - 2 : -2] = ["…"]
    spans = [span for edge in cycle if (span := edges[edge])]
    raise GibbousError(
        f"there is a cycle: {' -> '.join(route)}",
        max(spans, key=lambda span: span.start, default=None),
        "No node may be its own ancestor. Remove or reverse one of these arrows.",
    )
