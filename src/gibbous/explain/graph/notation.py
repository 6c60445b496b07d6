"""The nodes, paths and factors of a graph, as formulae."""

from __future__ import annotations

from gibbous.explain.document import Inline, series
from gibbous.explain.maths import COMMA, DOTS, MAX_NAMED, NOTHING, Maths, density, symbol
from gibbous.explain.names import unicode_name
from gibbous.graph.factorization import GraphFactor
from gibbous.graph.network import Network, Nodes
from gibbous.graph.separation import Path
from gibbous.graph.structure import View

_ARROWS = {True: Maths(" -> ", r" \to "), False: Maths(" <- ", r" \leftarrow ")}
_PLAIN_EDGE = Maths(" -- ", r" \mathbin{\text{---}} ")


def in_words(network: Network, nodes: Nodes) -> Inline:
    """List some nodes as `a, b and c`, or give the first few and a count of the rest."""
    named: list[Inline] = [symbol(name) for name in network.names(nodes, MAX_NAMED + 1)]
    if len(named) > MAX_NAMED:
        named[MAX_NAMED:] = [f"others ({nodes.sum():,} nodes in all)"]
    return series(named)


def assumptions(view: View) -> list[Inline]:
    """Write sentences, each after a blank, on the indices that an answer takes to differ."""
    return [[" Here ", series([*map(unicode_name, names)]), " differ."] for names in view.distinct]


def factor(network: Network, factor: GraphFactor) -> Maths:
    """Write a factor as p(x | parents), or as a numbered potential ψ."""
    names = [symbol(network.name(node)) for node in factor.nodes]
    if factor.number is None:
        return density(names[0], COMMA.join(names[1:]))
    return symbol(f"psi{factor.number}") + COMMA.join(names).within("(@)")


def path(network: Network, path: Path) -> Maths:
    """Write a path with its arrows, and with dots for the middle of a long one."""
    parts = [symbol(network.name(path.nodes[0]))]
    for k, (node, forwards) in enumerate(zip(path.nodes[1:], path.forwards, strict=True)):
        from_end = len(path.forwards) - k
        if k < MAX_NAMED - 2 or from_end <= 2:
            is_skipped = from_end == 2 and len(path.nodes) > MAX_NAMED + 1
            parts.append(_ARROWS[forwards] if network.is_directed else _PLAIN_EDGE)
            parts.append(DOTS if is_skipped else symbol(network.name(node)))
    return NOTHING.join(parts)
