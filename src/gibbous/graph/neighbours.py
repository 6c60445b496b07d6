"""Markov blankets: the random nodes around a node, seen through deterministic ones."""

from __future__ import annotations

from dataclasses import dataclass

from gibbous.graph.network import Network, NodeKind, Nodes


def random_parents(network: Network, nodes: Nodes) -> Nodes:
    """Return the random nodes that some nodes read, directly or through deterministic ones."""
    above = network.ancestors(nodes, through=~network.is_random)
    return network.parents(above) & network.is_random


def random_children(network: Network, nodes: Nodes) -> Nodes:
    """Return the random nodes that read some nodes, directly or through deterministic ones."""
    ahead = network.descendants(nodes, through=~network.is_random)
    return network.children(ahead) & network.is_random


def partners(network: Network, nodes: Nodes) -> Nodes:
    """Return the other elements of the multivariate draws that some nodes belong to."""
    return network.children(network.parents(nodes) & (network.kinds == NodeKind.JOINT)) & ~nodes


@dataclass(frozen=True)
class Roles:
    """The members of a Markov blanket, by their relation to the node.

    A member may have several roles. In an undirected graph, every neighbour counts as a parent.
    """

    parents: Nodes
    partners: Nodes
    children: Nodes
    co_parents: Nodes

    @property
    def blanket(self) -> Nodes:
        """Return all the members, whatever their roles."""
        return self.parents | self.partners | self.children | self.co_parents


def roles_around(network: Network, nodes: Nodes) -> Roles:
    """Find the Markov blanket of some nodes: parents, partners, children and co-parents."""
    parents = random_parents(network, nodes) & ~nodes
    children = random_children(network, nodes) & ~nodes & network.is_directed
    co_parents = random_parents(network, children) & ~nodes
    return Roles(parents, partners(network, nodes), children, co_parents)


def screened_off(network: Network, nodes: Nodes) -> tuple[Nodes, Nodes]:
    """Return the non-descendants of some nodes, and the parents that make them irrelevant.

    This is the local Markov property.
    """
    parents = random_parents(network, nodes) & ~nodes
    below = network.descendants(nodes | partners(network, nodes)) if network.is_directed else nodes
    if network.is_directed and (below & parents).any():
        # Some elements of a parent plate may descend from the node, and giving those opens paths.
        return network.nodes(), parents
    return network.is_random & ~below & ~parents, parents
