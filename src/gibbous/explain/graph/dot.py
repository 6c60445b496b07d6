"""A graph in the DOT language. Nodes are numbered there, so a name is only ever a quoted label."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gibbous.algebra.expressions import ONE
from gibbous.algebra.printing import loop_text
from gibbous.explain.names import unicode_name
from gibbous.graph.network import Network, NodeKind, Nodes, members
from gibbous.graph.relations import Relation

# Both count nodes and edges together.
MAX_DRAWN = 1200  # Layout then takes seconds, and grows faster than the graph.
_MAX_AROUND_HIGHLIGHT = 200  # In a larger picture, a path or a blanket would be lost.
_COLOUR, _TINT, _GREY, _PALE_GREY = "#c2410c", "#ffedd5", "#c8c8c8", "#ececec"
_FONT = 'fontname="Helvetica,Arial,sans-serif"'
_LONGEST_IN_CIRCLE = 4


@dataclass(frozen=True)
class PlateLayout:
    """For each array of a model, its label and the plates around it, when it is drawn whole."""

    labels: Mapping[str, str] = field(default_factory=dict)
    plates: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    recursions: Mapping[str, str] = field(default_factory=dict)  # What an array reads of itself.

    @classmethod
    def of(cls, relations: Sequence[Relation]) -> PlateLayout:
        """Work out the labels and the plates from a model's statements."""
        deepest = sorted(relations, key=lambda relation: len(relation.statement.domain.loops))
        labels, plates, recursions = {}, {}, {}
        counts = collections.Counter(relation.statement.name for relation in relations)
        full = {x for r in relations for x in r.statement.domain.loops if x.first == ONE}
        for relation in deepest:
            name, loops = relation.statement.name, relation.statement.domain.loops
            if counts[name] > 1:  # With x[1] defined apart, x[t] for t in 2:T joins the plate 1:T.
                loops = tuple(y if (y := replace(x, first=ONE)) in full else x for x in loops)
            labels[name] = relation.label if loops else name
            plates[name] = tuple(loop_text(x, relation.statement.span.first_index) for x in loops)
            if earlier := dict.fromkeys(x.label for x in relation.readings if x.ref.name == name):
                recursions[name] = ", ".join(map(unicode_name, earlier))
        return cls(labels, plates, recursions)


@dataclass(frozen=True)
class Highlight:
    """The nodes and the edges that a drawing picks out."""

    targets: Nodes
    coloured: Nodes
    edges: Collection[tuple[int, int]] = ()
    given: Nodes | None = None  # If a question gives nodes, they are grey in place of the data.


def dot_text(network: Network, layout: PlateLayout, highlight: Highlight | None) -> tuple[str, int]:
    """Write a graph in DOT, and count its nodes and edges.

    Of a large graph, only what is highlighted is kept.
    """
    shown = ~network.nodes()
    if highlight and network.size + len(network.tails) > _MAX_AROUND_HIGHLIGHT:
        shown = highlight.targets | highlight.coloured
        hidden = ~network.is_random
        shown |= network.descendants(shown, hidden) & network.ancestors(shown, hidden)
    highlight = highlight or Highlight(network.nodes(), network.nodes())
    if network.size != len(network.arrays):  # Some array is cut into parts, and has no one plate.
        layout = PlateLayout()
    edges = [(u, v) for u, v in network.edges(shown) if network.is_directed or u < v]
    by_plates: dict[tuple[str, ...], list[str]] = {}
    for node in members(shown):
        plates = layout.plates.get(network.name(node), ())
        by_plates.setdefault(plates, []).append(_node(network, node, layout, highlight))
    rows = [
        f"graph [{_FONT}, fontsize=11, nodesep=0.35, ranksep=0.4, pad=0.1]",
        f"node [{_FONT}, fontsize=13, style=filled, fillcolor=white, width=0.55, height=0.55]",
        f"edge [{_FONT}, fontsize=11, arrowsize=0.7]",
        *([] if network.is_directed else ["layout=neato; mode=sgd; overlap=scale"]),
        *_nested(by_plates, (), itertools.count()),
        *(_edge(network, edge, layout, highlight) for edge in edges),
    ]
    body = "".join(f"  {row}\n" for row in rows)
    return f"{'di' * network.is_directed}graph {{\n{body}}}\n", int(shown.sum()) + len(edges)


def _nested(
    by_plates: Mapping[tuple[str, ...], list[str]], outer: tuple[str, ...], numbers: Iterator[int]
) -> Iterator[str]:
    yield from by_plates.get(outer, ())
    depth = len(outer)
    for plate in dict.fromkeys(p[depth] for p in by_plates if p[depth:] and p[:depth] == outer):
        yield f"subgraph cluster{next(numbers)} {{"
        yield f'  label={_quoted(plate)}; labelloc=b; labeljust=r; style=rounded; color="#808080"'
        yield from (f"  {row}" for row in _nested(by_plates, (*outer, plate), numbers))
        yield "}"


def _node(network: Network, node: int, layout: PlateLayout, highlight: Highlight) -> str:
    name = network.name(node)
    label = unicode_name(layout.labels.get(name, name))
    shape = "circle, fixedsize=true" if len(label) <= _LONGEST_IN_CIRCLE else "ellipse"
    if not network.is_random[node]:
        corners = "rounded," if network.kinds[node] == NodeKind.JOINT else ""
        shape = f'box, height=0.35, style="{corners}filled"'
    attributes = [f"label={_quoted(label)}", f"shape={shape}"]
    observed = network.observed[node] if highlight.given is None else highlight.given[node]
    if observed:
        attributes.append(f'fillcolor="{_GREY if observed == 1 else _PALE_GREY}"')
    elif highlight.coloured[node]:
        attributes.append(f'fillcolor="{_TINT}"')
    if highlight.coloured[node]:
        attributes.append(f'color="{_COLOUR}"')
    if highlight.coloured[node] or highlight.targets[node]:
        attributes.append(f"penwidth={3 if highlight.targets[node] else 2}")
    return f"n{node} [{', '.join(attributes)}]"


def _edge(
    network: Network, edge: tuple[int, int], layout: PlateLayout, highlight: Highlight
) -> str:
    tail, head = edge
    row = f"n{tail} {'->' if network.is_directed else '--'} n{head}"
    if edge in highlight.edges or (not network.is_directed and (head, tail) in highlight.edges):
        return f'{row} [color="{_COLOUR}", penwidth=2]'
    if tail == head and (label := layout.recursions.get(network.name(tail))):
        return f"{row} [label={_quoted(' ' + label)}]"
    return row


def _quoted(label: str) -> str:
    r"""Quote a label. Graphviz reads `\N` and `&lt;` in one, so those signs are escaped too."""
    return '"' + label.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") + '"'
