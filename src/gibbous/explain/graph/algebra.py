"""A verdict on independence, argued by summing variables out of the factorisation."""

from __future__ import annotations

from collections.abc import Sequence

from gibbous.explain.document import DocumentPart, Equations, Inline, Paragraph, series
from gibbous.explain.graph import notation
from gibbous.explain.graph.notation import in_words
from gibbous.explain.maths import (
    EQUALS,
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
from gibbous.graph.separation import Separation

_MAX_SINGLE_STEPS = 4


def proof(separation: Separation, verdict: Inline) -> list[DocumentPart]:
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
        self.a, self.b, self.fixed = separation.starts, separation.ends, separation.settled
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
