"""The factors of the joint density, and how they fall apart once other nodes are summed out."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from gibbous.errors import GibbousError
from gibbous.graph.network import Network, Nodes, members
from gibbous.graph.separation import Separation

MAX_FACTORS_SHOWN = 40
_MAX_CLIQUES = 100_000  # A graph of n nodes can have 3^(n/3).


@dataclass(frozen=True)
class GraphFactor:
    """A factor of the joint density, given by the nodes in it.

    In a directed graph it is p(first node | the others). In an undirected one it has a `number`.
    """

    nodes: tuple[int, ...]
    number: int | None = None


def factors_of(network: Network, nodes: Nodes) -> list[GraphFactor]:
    """Return the factors of some nodes or, in an undirected graph, those that mention one."""
    if not network.is_directed:
        cliques = _cliques(network) if network.factors is None else network.factors
        chosen = set(members(nodes))
        return [GraphFactor(c, k) for k, c in enumerate(cliques, 1) if not chosen.isdisjoint(c)]
    parents: dict[int, list[int]] = {node: [] for node in members(nodes)}
    for tail, head in network.edges(nodes | network.parents(nodes)):
        if head in parents and tail != head:
            parents[head].append(tail)
    return [GraphFactor((node, *its_parents)) for node, its_parents in parents.items()]


def _cliques(network: Network) -> list[tuple[int, ...]]:
    import networkx as nx

    graph = nx.empty_graph(network.size)
    graph.add_edges_from(network.edges(~network.nodes()))
    cliques = [tuple(sorted(c)) for c in itertools.islice(nx.find_cliques(graph), _MAX_CLIQUES + 1)]
    if len(cliques) > _MAX_CLIQUES:
        cure = "State the factors with Graph.from_factors."
        raise GibbousError(f"the graph has over {_MAX_CLIQUES:,} cliques", cure=cure)
    return sorted(cliques)


@dataclass(frozen=True)
class Split:
    """The joint density of the nodes in a question, factorised as far as the graph allows.

    `barren` factors sum to 1, and are in an order in which they do; None if they cannot all be
    shown. `kept` are the others. If these fall into `sides`, one free of each set, then the sets
    are independent. If not, `tie` is a chain of nodes from one set to the other, and `links` are
    the factors that each holds two neighbours in it.
    """

    barren: list[GraphFactor] | None
    kept: list[GraphFactor]
    sides: tuple[list[GraphFactor], list[GraphFactor]] | None
    tie: list[int]
    links: list[GraphFactor]


def split(separation: Separation) -> Split:
    """Argue a question of independence by algebra: sum out barren nodes, and group the factors."""
    import networkx as nx

    network, determined = separation.network, separation.determined
    asked = separation.starts | separation.ends | separation.given
    needed = network.ancestors(asked) if network.is_directed else ~network.nodes()
    if network.has_cycle(needed):
        cause = "these plates feed each other, so the density has no factor for each whole plate"
        raise GibbousError(cause, cure="Give the model data, and ask about numbered elements.")
    # A function of given nodes is a known number: it is not summed over, and its factor is 1.
    varies = ~determined | separation.given
    if (count := int((needed & varies).sum())) > MAX_FACTORS_SHOWN:
        cause = f"the algebra would have {count:,} variables, and {MAX_FACTORS_SHOWN} is the most"
        raise GibbousError(cause, cure="Print the answer itself, which argues by paths.")
    kept, barren = factors_of(network, needed & varies), None
    if varies.sum() <= MAX_FACTORS_SHOWN and not network.has_cycle(~needed):
        by_node = {factor.nodes[0]: factor for factor in factors_of(network, ~needed & varies)}
        order = nx.lexicographical_topological_sort(
            nx.DiGraph({n: [p for p in f.nodes[1:] if p in by_node] for n, f in by_node.items()}),
            key=lambda node: -node,
        )
        barren = [by_node[node] for node in order]
    graph = nx.Graph({factor: [n for n in factor.nodes if not determined[n]] for factor in kept})
    graph.add_nodes_from(["a", "b"])
    graph.add_edges_from(("a", node) for node in members(separation.starts))
    graph.add_edges_from(("b", node) for node in members(separation.ends))
    with_b = nx.node_connected_component(graph, "b")
    if "a" in with_b:
        chain = nx.shortest_path(graph, "a", "b")[1:-1]
        return Split(barren, kept, None, chain[::2], chain[1::2])
    sides = [f for f in kept if f not in with_b], [f for f in kept if f in with_b]
    return Split(barren, kept, sides, [], [])
