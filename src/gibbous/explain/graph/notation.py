"""Nodes, paths and factors as formulae."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from gibbous.explain.document import Inline, Maths, series
from gibbous.explain.names import latex_name, unicode_name
from gibbous.model.graph.factorization import Factor
from gibbous.model.graph.network import Network, Nodes
from gibbous.model.graph.separation import Path
from gibbous.model.graph.structure import View

NOTHING, DOTS = Maths("", ""), Maths("…", r"\ldots ")
COMMA, SPACE = Maths(", ", ", "), Maths(" ", r"\, ")
GIVEN, INDEPENDENT = Maths(" | ", r" \mid "), Maths(" ⊥ ", r" \perp\!\!\!\perp ")
EQUALS, PROPORTIONAL = Maths("= ", "= "), Maths("∝ ", r"\propto ")
MOST_NAMED = 12

_ARROWS = {True: Maths(" -> ", r" \to "), False: Maths(" <- ", r" \leftarrow ")}
_PLAIN_EDGE = Maths(" -- ", r" \mathbin{\text{---}} ")
_CONTINUED = Maths("  ", r"\quad ")
_LINE = 56  # Characters of factors on a line, which also fit across a page in LaTeX.


def symbol(name: str) -> Maths:
    return Maths(unicode_name(name), latex_name(name))


def symbols(names: Sequence[str]) -> Maths:
    """With commas between, and dots for the middle of a long list."""
    if len(names) <= MOST_NAMED:
        return COMMA.join(map(symbol, names))
    return COMMA.join([*map(symbol, names[:3]), DOTS, symbol(names[-1])])


def in_words(network: Network, nodes: Nodes) -> Inline:
    """`a, b and c`, or the first few and a count of the rest."""
    named: list[Inline] = [symbol(name) for name in network.names(nodes, MOST_NAMED + 1)]
    if len(named) > MOST_NAMED:
        named[MOST_NAMED:] = [f"others ({nodes.sum():,} nodes in all)"]
    return series(named)


def assumptions(view: View) -> list[Inline]:
    """Sentences, each after a blank, on the indices that an answer takes to differ."""
    return [[" Here ", series([*map(unicode_name, names)]), " differ."] for names in view.distinct]


def density(of: Maths, given: Maths = NOTHING) -> Maths:
    return (of + GIVEN + given if given.text else of).within("p(@)")


def factor(network: Network, factor: Factor) -> Maths:
    names = [symbol(network.name(node)) for node in factor.nodes]
    if factor.number is None:
        return density(names[0], COMMA.join(names[1:]))
    return symbol(f"psi{factor.number}") + COMMA.join(names).within("(@)")


def path(network: Network, path: Path) -> Maths:
    parts = [symbol(network.name(path.nodes[0]))]
    for k, (node, forwards) in enumerate(zip(path.nodes[1:], path.forwards, strict=True)):
        from_end = len(path.forwards) - k
        if k < MOST_NAMED - 2 or from_end <= 2:
            is_skipped = from_end == 2 and len(path.nodes) > MOST_NAMED + 1
            parts.append(_ARROWS[forwards] if network.is_directed else _PLAIN_EDGE)
            parts.append(DOTS if is_skipped else symbol(network.name(node)))
    return NOTHING.join(parts)


def lines(left: Maths, relation: Maths, factors: Iterable[Maths]) -> list[tuple[Maths, Maths]]:
    """An equation for `Equations`, whose product runs on over as many lines as it needs."""
    rows: list[list[Maths]] = [[]]
    for part in factors:
        if rows[-1] and len(SPACE.join([*rows[-1], part]).text) > _LINE:
            rows.append([])
        rows[-1].append(part)
    first, *others = (SPACE.join(row or [Maths("1", "1")]) for row in rows)
    opening = [(left, relation + first)]
    if len(left.text) > _LINE // 2:
        opening = [(NOTHING, left), (NOTHING, relation + first)]
    return [*opening, *((NOTHING, _CONTINUED + row) for row in others)]
