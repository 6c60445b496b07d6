"""The random nodes around a node, seen through deterministic ones: its blanket, by role."""

from __future__ import annotations

from dataclasses import dataclass

from gibbous.graph.network import Network, NodeKind, Nodes


def random_parents(network: Network, nodes: Nodes) -> Nodes:
    behind = network.ancestors(nodes, through=~network.is_random)
    return network.parents(behind) & network.is_random


def random_children(network: Network, nodes: Nodes) -> Nodes:
    ahead = network.descendants(nodes, through=~network.is_random)
    return network.children(ahead) & network.is_random


def partners(network: Network, nodes: Nodes) -> Nodes:
    """The other elements of the same multivariate draws."""
    return network.children(network.parents(nodes) & (network.kinds == NodeKind.JOINT)) & ~nodes


@dataclass(frozen=True)
class Roles:
    """A node may have several. In an undirected graph, every neighbour counts as a parent."""

    parents: Nodes
    partners: Nodes
    children: Nodes
    co_parents: Nodes

    @property
    def blanket(self) -> Nodes:
        return self.parents | self.partners | self.children | self.co_parents


def roles_around(network: Network, nodes: Nodes) -> Roles:
    parents = random_parents(network, nodes) & ~nodes
    children = random_children(network, nodes) & ~nodes & network.is_directed
    co_parents = random_parents(network, children) & ~nodes
    return Roles(parents, partners(network, nodes), children, co_parents)


def screened_off(network: Network, nodes: Nodes) -> tuple[Nodes, Nodes]:
    """The local Markov property: the nodes that its parents make irrelevant, and the parents."""
    parents = random_parents(network, nodes) & ~nodes
    below = network.descendants(nodes | partners(network, nodes)) if network.is_directed else nodes
    if network.is_directed and (below & parents).any():
        # Some elements of a parent plate may descend from the node, and giving those opens paths.
        return network.nodes(), parents
    return network.is_random & ~below & ~parents, parents
