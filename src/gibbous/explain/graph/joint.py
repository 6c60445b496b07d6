"""The joint density as a product of factors."""

from __future__ import annotations

from gibbous.algebra import origin
from gibbous.algebra.expressions import Expr, Loop
from gibbous.algebra.printing import text
from gibbous.explain.document import Document, DocumentPart, Equations, Items, Paragraph, series
from gibbous.explain.graph import notation
from gibbous.explain.maths import (
    COMMA,
    EQUALS,
    PROPORTIONAL,
    SPACE,
    Maths,
    density,
    lines,
    symbol,
    symbols,
)
from gibbous.explain.names import latex_characters, unicode_name
from gibbous.graph.factorization import factors_of
from gibbous.graph.network import NodeKind
from gibbous.graph.of_model import ModelStructure
from gibbous.graph.relations import Relation
from gibbous.graph.structure import Named


def of_names(structure: Named) -> Document:
    """Factorise the joint density of a graph that has only names for nodes."""
    network = structure.network
    factors = (notation.factor(network, f) for f in factors_of(network, ~network.nodes()))
    relation = EQUALS if network.is_directed else PROPORTIONAL
    return Document(Equations(*lines(density(symbols(structure.names)), relation, factors)))


def of_model(structure: ModelStructure) -> Document:
    """Factorise a model's joint density, and say what each deterministic node is a function of."""
    random = [relation for relation in structure.relations if relation.is_random]
    random.sort(key=lambda r: bool(r.statement.domain.loops))  # None may seem to be in a product.
    factors = [SPACE.join([*map(_product, _loops(r)), _density(r)]) for r in random]
    names = list(dict.fromkeys(r.statement.name for r in random if r.kind is NodeKind.RANDOM))
    sign = EQUALS if structure.is_directed else PROPORTIONAL
    blocks: list[DocumentPart] = [Equations(*lines(density(symbols(names)), sign, factors))]
    functions = [
        Paragraph(symbol(r.label), " is a function of ", series(_parents(r)))
        for r in structure.relations
        if not r.is_random and r.readings
    ]
    return Document(*blocks, *([Paragraph("where"), Items(functions)] if functions else []))


def _loops(relation: Relation) -> tuple[Loop, ...]:
    statement = relation.statement
    return origin.passes(statement.domain, 1 - statement.span.first_index).loops


def _density(relation: Relation) -> Maths:
    parents = COMMA.join(_parents(relation))
    if relation.kind is NodeKind.FACTOR:
        return symbol(relation.statement.name) + parents.within("(@)")
    return density(symbol(relation.label), parents)


def _parents(relation: Relation) -> list[Maths]:
    return [symbol(label) for label in dict.fromkeys(x.label for x in relation.readings)]


def _product(loop: Loop) -> Maths:
    counter, first, last = map(_limit, (loop.counter, loop.first, loop.last))
    return Maths(
        f"Π_{{{counter.text}={first.text}..{last.text}}}",
        rf"\prod_{{{counter.latex}={first.latex}}}^{{{last.latex}}}",
    )


def _limit(x: Expr) -> Maths:
    written = text(x).replace(" ", "")
    return Maths(unicode_name(written), latex_characters(written))
