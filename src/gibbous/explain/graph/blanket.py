"""A Markov blanket: a set of names that prints by role."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, Self

from gibbous.errors import GibbousError
from gibbous.explain.document import DocumentPart, Equations, Items, Paragraph, Printable
from gibbous.explain.graph import notation
from gibbous.explain.graph.drawing import Drawing, Highlight, PlateLayout, dot_text
from gibbous.explain.graph.notation import in_words
from gibbous.explain.maths import MAX_NAMED, PROPORTIONAL, REST, Maths, density, lines, symbols
from gibbous.graph.factorization import factors_of
from gibbous.graph.neighbours import Roles, roles_around
from gibbous.graph.network import Network, Nodes
from gibbous.graph.structure import View


class MarkovBlanket(Printable, frozenset[str]):
    """The names of the nodes given which a target is independent of all the others."""

    target: tuple[str, ...]
    _view: View
    _network: Network
    _nodes: Nodes
    _roles: Roles
    _layout: PlateLayout

    @classmethod
    def around(cls, view: View, target: Sequence[str], layout: PlateLayout) -> Self:
        """Find the Markov blanket of the nodes that a view was made for."""
        network, nodes = view.network, view.groups[0] & view.network.is_random
        if not nodes.any():
            cause = f"{', '.join(target) or 'an empty set'} is not random, so it has no blanket"
            raise GibbousError(cause, cure="Ask about a node that stands left of ~.")
        roles = roles_around(network, nodes)
        self = cls(network.names(roles.blanket))
        self.target, self._view, self._layout = tuple(target), view, layout
        self._network, self._nodes, self._roles = network, nodes, roles
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy it as a plain set, since its graph may be large."""
        return frozenset, (list(self),)

    @property
    def roles(self) -> dict[str, frozenset[str]]:
        """The names in each role that has any. A name can be in several."""
        return {role: frozenset(self._network.names(nodes)) for role, nodes in self._by_role()}

    def draw(self, path: str | os.PathLike[str] | None = None) -> Drawing:
        """Draw the graph, with the blanket in colour, and save it if there is a path."""
        shown = Highlight(self._nodes, self._roles.blanket)
        return Drawing(*dot_text(self._network, self._layout, shown)).save(path)

    def blocks(self) -> list[DocumentPart]:
        network, target = self._network, symbols(self.target)
        members = in_words(network, self._roles.blanket) if self else "empty"
        remarks = notation.assumptions(self._view)
        blocks: list[DocumentPart] = [
            Paragraph("The Markov blanket of ", target, " is ", members, ".", remarks)
        ]
        if self:
            roles = (Paragraph(f"{role}: ", in_words(network, x)) for role, x in self._by_role())
            blocks.append(Items(roles))
        if factors := self._conditional():
            left = density(target, REST)
            blocks.append(Equations(*lines(left, PROPORTIONAL, factors)))
        return blocks

    def _by_role(self) -> list[tuple[str, Nodes]]:
        roles = {
            "parents" if self._network.is_directed else "neighbours": self._roles.parents,
            "drawn with it": self._roles.partners,
            "children": self._roles.children,
            "children's other parents": self._roles.co_parents,
        }
        return [(role, nodes) for role, nodes in roles.items() if nodes.any()]

    def _conditional(self) -> list[Maths]:
        """Write the factors that mention the target, if they are few and have only random nodes."""
        network, owners = self._network, self._nodes | self._roles.children
        involved = owners | network.parents(owners) | network.children(self._nodes)
        if involved.sum() > MAX_NAMED or not network.is_random[involved].all():
            return []
        if network.has_cycle(network.ancestors(owners)):
            return []
        return [notation.factor(network, factor) for factor in factors_of(network, owners)]
