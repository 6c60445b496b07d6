"""A graph written as text: `w -> y <- x; y -> z`, or `a -- b` where edges have no direction."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gibbous.errors import GibbousError, Source, Span
from gibbous.graph.structure import Named, directed
from gibbous.read.text import plain

_TOKEN = re.compile(
    r"""(?P<skip>[^\S\n]+|\#[^\n]*)
      | (?P<end>[;\n]|\Z)
      | (?P<comma>,)
      | (?P<edge>->|<-(?![->])|--(?![->])|→|←)
      | (?P<name>\w[\w.']*(?:\[[\w ,.+-]+\])?|"[^"\n]+")
      | (?P<other>[-<>=]+|.)""",
    re.VERBOSE,
)
_FORM = "Join names with ->, <- or --, and end a statement with ; or a new line."
_MAX_EDGES = 5_000_000  # Lists on both sides of an arrow multiply.


class _Token(NamedTuple):
    kind: str
    text: str
    span: Span


def read_graph(source: Source, observed: Collection[str] = ()) -> Named:
    """Read a directed or an undirected graph from text."""
    names: dict[str, None] = {}
    edges: dict[tuple[str, str], Span | None] = {}
    is_directed, written = None, 0
    for groups, arrows in _statements(plain(source)):
        names |= dict.fromkeys(itertools.chain(*groups))
        for left, arrow, right in zip(groups, arrows, groups[1:], strict=False):
            if is_directed == (arrow.text == "--"):
                cure = "Use -> and <- throughout, or -- throughout."
                raise GibbousError("the graph mixes arrows and plain edges", arrow.span, cure)
            is_directed = arrow.text != "--"
            if (written := written + len(left) * len(right)) > _MAX_EDGES:
                cure = "Write a graph of this size as a model with loops."
                raise GibbousError(f"the graph has over {_MAX_EDGES:,} edges", arrow.span, cure)
            ends = (right, left) if arrow.text in ("<-", "←") else (left, right)
            for tail, head in itertools.product(*ends):
                if tail == head and not is_directed:
                    cure = "An edge joins two different nodes."
                    raise GibbousError(f"{tail} is joined to itself", arrow.span, cure)
                edges.setdefault((tail, head), arrow.span)
    if not names:
        raise GibbousError("the graph has no nodes", cure='Write one such as "w -> y <- x".')
    if is_directed is False:
        return Named(list(names), edges, observed, is_directed=False)
    return directed(list(names), edges, observed)


def _statements(source: Source) -> Iterator[tuple[list[list[str]], list[_Token]]]:
    """Yield each statement as its lists of names, and the arrows between them."""
    groups: list[list[str]] = [[]]
    arrows: list[_Token] = []
    previous = None
    for token in _tokens(source):
        after_name = previous is not None and previous.kind == "name"
        if token.kind == "name":
            if previous and after_name:
                cure = f'{_FORM} A name with blanks in it goes in quotes: "wet grass".'
                cause = f"nothing joins {previous.text} and {token.text}"
                raise GibbousError(cause, token.span, cure)
            groups[-1].append(token.text.strip('"'))
        elif previous and not after_name:
            raise GibbousError(f"a name must follow {previous.text}", previous.span, _FORM)
        elif token.kind == "end":
            yield groups, arrows
            groups, arrows = [[]], []
        elif not after_name:
            raise GibbousError(f"a name must come before {token.text}", token.span, _FORM)
        elif token.kind == "edge":
            groups.append([])
            arrows.append(token)
        previous = None if token.kind == "end" else token


def _tokens(source: Source) -> Iterator[_Token]:
    for match in _TOKEN.finditer(source.text):
        token = _Token(str(match.lastgroup), match[0], Span(source, *match.span()))
        if token.kind == "other":
            cure = f'{_FORM} A name with other signs in it goes in quotes: "cost (£)".'
            if token.text == "<->":
                cure = "Give the two nodes a common cause, as in a <- u -> b."
            raise GibbousError(f"{token.text!r} is not a name or an edge", token.span, cure)
        if token.kind != "skip":
            yield token
