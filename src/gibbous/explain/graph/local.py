"""The independences that each node's parents, or neighbours, give it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gibbous.explain.document import DocumentPart, Items, Paragraph, Printable
from gibbous.explain.maths import GIVEN, INDEPENDENT, symbol, symbols
from gibbous.graph.neighbours import screened_off
from gibbous.graph.structure import Structure

_MAX_SHOWN = 40


class LocalIndependence(NamedTuple):
    """The claim that `node` is independent of `others`, given some more nodes."""

    node: str
    others: tuple[str, ...]
    given: tuple[str, ...]


class LocalIndependences(Printable):
    """The local Markov property of each of some nodes.

    Each is worked out when it is wanted, since all of them together are of quadratic size.
    """

    def __init__(self, structure: Structure, targets: Sequence[str]) -> None:
        self._structure, self._targets = structure, targets
        self._is_directed = next(structure.views(targets[:1])).network.is_directed

    def __iter__(self) -> Iterator[LocalIndependence]:
        return self._of(self._targets)

    def blocks(self) -> list[DocumentPart]:
        items = []
        for node, others, given in self._of(self._targets[:_MAX_SHOWN]):
            claim = symbol(node) + INDEPENDENT + symbols(others)
            items.append(Paragraph(claim + GIVEN + symbols(given) if given else claim))
        rule = (
            "Given its parents, a node is independent of all that do not descend from it"
            if self._is_directed
            else "Given its neighbours, a node is independent of all the others"
        )
        blocks: list[DocumentPart] = [
            Paragraph(rule, ":" if items else ". Here that says nothing.")
        ]
        if items:
            blocks.append(Items(items))
        if len(self._targets) > _MAX_SHOWN:
            count = f"{_MAX_SHOWN} of {len(self._targets):,}"
            blocks.append(Paragraph(f"That covers {count} nodes. Ask for any other by name."))
        return blocks

    def _of(self, targets: Sequence[str]) -> Iterator[LocalIndependence]:
        for name in targets:
            view = next(self._structure.views([name], margin=True))
            others, parents = map(view.network.names, screened_off(view.network, view.groups[0]))
            if others:
                yield LocalIndependence(name, tuple(others), tuple(parents))
