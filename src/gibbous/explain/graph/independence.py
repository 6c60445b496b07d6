"""The answer to a question of independence, with its reason path by path."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence

from gibbous.errors import GibbousError
from gibbous.explain.document import (
    Document,
    DocumentPart,
    Inline,
    Items,
    Paragraph,
    Printable,
    series,
)
from gibbous.explain.graph import notation
from gibbous.explain.graph.algebra import proof
from gibbous.explain.graph.dot import Highlight, PlateLayout, dot_text
from gibbous.explain.graph.drawing import Drawing
from gibbous.explain.graph.notation import in_words
from gibbous.explain.maths import MAX_NAMED, symbol, symbols
from gibbous.graph.paths import some_paths
from gibbous.graph.separation import Junction, Meeting, Path, Separation
from gibbous.graph.structure import View

_MAX_JUNCTIONS = 6
_MEETINGS = {
    Meeting.CHAIN: "is the middle of a chain",
    Meeting.COMMON_CAUSE: "is a common cause",
    Meeting.COMMON_EFFECT: "is a common effect",
    Meeting.UNDIRECTED: "lies between",
}


class Independence(Printable):
    """A verdict by d-separation, which is true if the graph guarantees the independence.

    It prints as the reason.
    """

    def __init__(
        self,
        view: View,
        a: Sequence[str],
        b: Sequence[str],
        given: Sequence[str],
        layout: PlateLayout,
    ) -> None:
        _check_apart(view)
        self.a, self.b, self.given = tuple(a), tuple(b), tuple(given)
        self._view, self._network, self._layout = view, view.network, layout
        self._separation = Separation(view.network, *view.groups)

    def __bool__(self) -> bool:
        return self._separation.open_path is None

    def __eq__(self, other: object) -> bool:
        return bool(self) == other if isinstance(other, bool) else self is other

    def __hash__(self) -> int:
        return hash(bool(self))

    @property
    def open_path(self) -> list[str] | None:
        """The nodes along a shortest open path, if there is one."""
        path = self._separation.open_path
        return None if path is None else [self._network.name(node) for node in path.nodes]

    def algebra(self) -> Document:
        """Argue the same verdict from the factorisation, with the other variables summed out."""
        return Document(*proof(self._separation, self._verdict()))

    def draw(self, path: str | os.PathLike[str] | None = None) -> Drawing:
        """Draw the graph with the given nodes grey, and any open path in colour."""
        separation, network = self._separation, self._network
        route = separation.open_path or Path((), ())
        steps = zip(route.nodes, route.nodes[1:], route.forwards, strict=False)
        edges = {(u, v) if forwards else (v, u) for u, v, forwards in steps}
        shown = Highlight(
            separation.a | separation.b, network.nodes(route.nodes), edges, separation.given
        )
        return Drawing(*dot_text(network, self._layout, shown)).save(path)

    def blocks(self) -> list[DocumentPart]:
        separation, (paths, is_complete) = self._separation, self._paths
        if not self:
            why = "a path between them is open"
        elif paths:
            why = "every path between them is blocked"
        elif not (separation.starts.any() and separation.ends.any()):
            why = "one of them is fixed"
        else:
            why = "no path joins them"
        blocks: list[DocumentPart] = [Paragraph(self._verdict(), f": {why}.", *self._remarks())]
        if paths:
            blocks.append(Items(map(self._account, paths), numbered=True))
        if not is_complete:
            rest = "A search of the graph finds none open." if self else "One open path is enough."
            blocks.append(Paragraph(f"Any further paths are not listed. {rest}"))
        return blocks

    @functools.cached_property
    def _paths(self) -> tuple[list[Path], bool]:
        return some_paths(self._separation)

    def _verdict(self) -> Inline:
        a, b = (
            symbols(x).within("{@}", r"\{@\}") if len(x) > 1 else symbols(x)
            for x in (self.a, self.b)
        )
        verdict = " are independent" if self else " are not guaranteed independent"
        if len(self.given) > MAX_NAMED:
            return [a, " and ", b, verdict, " given ", symbols(self.given)]
        given = [" given ", series([symbol(name) for name in self.given])] if self.given else []
        return [a, " and ", b, verdict, given]

    def _remarks(self) -> list[Inline]:
        separation = self._separation
        remarks = notation.assumptions(self._view)
        if (fixed := (separation.a | separation.b) & separation.settled).any():
            names = in_words(self._network, fixed)
            remarks.append([" Constants and given nodes leave one value for ", names, "."])
        return remarks

    def _account(self, path: Path) -> list[DocumentPart]:
        junctions = list(self._separation.junctions(path))
        blocking = [junction for junction in junctions if not junction.is_open]
        written = notation.path(self._network, path)
        if not junctions:
            return [Paragraph(written, " is open: nothing can block a single edge.")]
        shown = junctions
        if len(junctions) > _MAX_JUNCTIONS:
            telling = blocking or [j for j in junctions if j.meeting is Meeting.COMMON_EFFECT]
            shown = telling[:_MAX_JUNCTIONS]
        reasons = [Paragraph(self._reason(junction)) for junction in shown]
        if (others := len(junctions) - len(shown)) > 0:
            nodes = f"{others:,} {'other ' * bool(shown)}inner node{'s' * (others > 1)}"
            words = f"Its {nodes} cannot reopen it." if blocking else f"It is open at its {nodes}."
            reasons.append(Paragraph(words))
        return [Paragraph(written, " is blocked." if blocking else " is open."), Items(reasons)]

    def _reason(self, junction: Junction) -> Inline:
        separation, node = self._separation, junction.node
        state: Inline
        if separation.given[node]:
            state = " and is given"
        elif junction.meeting is not Meeting.COMMON_EFFECT:
            state = " and is not given" if junction.is_open else " and what is given fixes it"
        elif junction.is_open:
            opener = symbol(self._network.name(separation.opener(node)))
            state = [" and its descendant ", opener, " is given"]
        else:
            state = " and neither it nor any descendant is given"
        effect = "blocks the path"
        if junction.is_open:
            is_opened = junction.meeting is Meeting.COMMON_EFFECT
            effect = "opens the path there" if is_opened else "leaves the path open"
        name = symbol(self._network.name(node))
        return [name, f" {_MEETINGS[junction.meeting]}", state, f", which {effect}."]


def _check_apart(view: View) -> None:
    a, b, given = view.groups
    if not (a.any() and b.any()):
        raise GibbousError("one side of the question is empty", cure="Name a node on each side.")
    for shared, where in ((a & b, "on both sides"), ((a | b) & given, "asked about and given")):
        if shared.any():
            cause = f"{view.network.names(shared, 1)[0]} is {where}"
            raise GibbousError(cause, cure="Name each node only once in a question.")
