"""The answer to a question of independence, argued path by path or by summing variables out."""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence

from gibbous.errors import GibbousError
from gibbous.explain.document import (
    Document,
    DocumentPart,
    Equations,
    Inline,
    Items,
    Paragraph,
    Printable,
    series,
)
from gibbous.explain.graph import notation
from gibbous.explain.graph.drawing import Drawing, Highlight, PlateLayout, dot_text
from gibbous.explain.graph.notation import in_words
from gibbous.explain.maths import (
    EQUALS,
    MAX_NAMED,
    NOTHING,
    PROPORTIONAL,
    SPACE,
    Maths,
    density,
    lines,
    symbol,
    symbols,
)
from gibbous.graph.factorization import GraphFactor, Split, split
from gibbous.graph.network import NodeKind, Nodes
from gibbous.graph.separation import Junction, Meeting, Path, Separation, some_paths
from gibbous.graph.structure import View

_MAX_SINGLE_STEPS = 4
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
        return Document(*_proof(self._separation, self._verdict()))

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
        if (fixed := (separation.a | separation.b) & separation.determined).any():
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


def _proof(separation: Separation, verdict: Inline) -> list[DocumentPart]:
    """Argue a verdict by summing out the other nodes, and seeing whether what is left splits."""
    if not (separation.starts.any() and separation.ends.any()):
        return [Paragraph(verdict, ": one of them is fixed, so there is nothing to sum.")]
    writer, parts = _ProofWriter(separation), split(separation)
    ending = writer.halves(*parts.sides) if parts.sides else writer.tie(parts)
    return [*writer.summing(parts), *ending, Paragraph("So ", verdict, ".")]


class _ProofWriter:
    """Writes the stages of the argument: the sum, and then its two halves or what ties them."""

    def __init__(self, separation: Separation) -> None:
        self.network, self.given = separation.network, separation.given
        self.a, self.b, self.fixed = separation.starts, separation.ends, separation.determined
        self.summed = ~(self.a | self.b | self.fixed)
        self.joint = density(self._listed(self.a | self.b | self.given))
        self.relation = EQUALS if self.network.is_directed else PROPORTIONAL

    def summing(self, parts: Split) -> list[DocumentPart]:
        barren = parts.barren or []
        every = sorted([*parts.kept, *barren], key=lambda f: f.number or f.nodes[0])
        opening: list[Inline] = ["Start from the factorisation"]
        if parts.barren is None and self.network.is_directed:
            opening.append(" of these nodes and their ancestors (all other factors sum to 1)")
        if (summed := self._mentioned(every) & self.summed).any():
            names = in_words(self.network, summed)
            opening += [", and sum out ", names, " (a sum is an integral where it must be)"]
        blocks = [
            Paragraph(opening, ".", self._on_functions(every)),
            Equations(*lines(self.joint, self.relation, self._sum(every))),
        ]
        if barren:
            blocks += self._dropping(barren, every)
        return blocks

    def halves(
        self, with_a: Sequence[GraphFactor], with_b: Sequence[GraphFactor]
    ) -> list[DocumentPart]:
        f = self._listed(self.a | self.given).within("f(@)")
        g = self._listed(self.b | self.given).within("g(@)")
        a, b = in_words(self.network, self.a), in_words(self.network, self.b)
        words: list[Inline] = ["This splits into a part ", f, " without ", b]
        blocks = [
            Paragraph(words, ", times a part ", g, " without ", a, ":"),
            Equations(*lines(f, EQUALS, self._sum(with_a)), *lines(g, EQUALS, self._sum(with_b))),
        ]
        given = self._listed(self.given)
        both, *each = (density(self._listed(x), given) for x in (self.a | self.b, self.a, self.b))
        dividing: Inline = ["Divide by ", density(given), ", which involves neither side. "]
        return [
            *blocks,
            Paragraph(dividing if given.text else "", "Each part normalises on its own:"),
            Equations(*lines(both, EQUALS, each)),
        ]

    def tie(self, parts: Split) -> list[DocumentPart]:
        names = [symbol(self.network.name(node)) for node in parts.tie]
        links: list[Inline] = [
            [notation.factor(self.network, link), " ties ", first, " to ", second]
            for link, first, second in zip(parts.links, names, names[1:], strict=False)
        ]
        inner: Inline = ""
        if names[2:]:
            inner = [" Summing over ", series(names[1:-1]), " keeps the tie."]
        opening: Inline = ["In general this does not split into a part without ", names[-1]]
        return [
            Paragraph(opening, " times a part without ", names[0], ": ", series(links), ".", inner)
        ]

    def _dropping(
        self, barren: Sequence[GraphFactor], every: Sequence[GraphFactor]
    ) -> list[DocumentPart]:
        names = [symbol(self.network.name(factor.nodes[0])) for factor in barren]
        one = SPACE.join([*self._sum(barren[:1], self.network.nodes(barren[0].nodes[:1]))])
        words: list[Inline] = ["Only one factor mentions ", names[0], ", and "]
        words += [one + Maths(" = 1", " = 1"), "."]
        if len(names) > 1:
            words += [" The same then goes for ", series(names[1:]), "."]
        steps = range(len(barren)) if len(barren) <= _MAX_SINGLE_STEPS else [len(barren) - 1]
        rows: list[tuple[Maths, Maths]] = []
        for step in steps:
            left = [factor for factor in every if factor not in barren[: step + 1]]
            rows += lines(NOTHING if rows else self.joint, EQUALS, self._sum(left))
        return [Paragraph(words), Equations(*rows)]

    def _on_functions(self, factors: Sequence[GraphFactor]) -> list[Inline]:
        computed = self._mentioned(factors) & (self.network.kinds == NodeKind.COMPUTED)
        fixed, words = computed & self.fixed & ~self.given, list[Inline]()
        if fixed.any():
            words += [" What is given fixes ", in_words(self.network, fixed), "."]
        if (computed & ~fixed).any():
            words += [" The factor of a deterministic node puts all its mass on one value."]
        return words

    def _sum(self, factors: Sequence[GraphFactor], over: Nodes | None = None) -> list[Maths]:
        """Write the factors that the sum leaves alone, and then the sum."""
        over = self._mentioned(factors) & self.summed if over is None else over
        inside = [factor for factor in factors if over[list(factor.nodes)].any()]
        outside = [notation.factor(self.network, f) for f in factors if f not in inside]
        sign = [self._listed(over).within("Σ_{@}", r"\sum_{@}")] * bool(inside)
        return [*outside, *sign, *(notation.factor(self.network, factor) for factor in inside)]

    def _mentioned(self, factors: Sequence[GraphFactor]) -> Nodes:
        return self.network.nodes(node for factor in factors for node in factor.nodes)

    def _listed(self, nodes: Nodes) -> Maths:
        return symbols(self.network.names(nodes))
