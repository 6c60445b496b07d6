"""From the text of a formula to a parse tree, within limits of size and depth."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection

import lark

from gibbous.errors import GibbousError, Source, Span
from gibbous.read.bugs.syntax import Tree, node_at_depth, span_of
from gibbous.read.density.tokens import tokens

MAX_CHARACTERS = 10_000
_MAX_LEVELS = 80  # Of the parse tree: brackets and operators together.

# Such as `f(x, y) \propto`, `p(x | y) =` or `f_{X,Y}(x, y) ∝`.
_HEAD = re.compile(
    r"(?:[\s$]|\\\[|\\begin\{\w+\*?\})*"
    r"(?:\\?\w+(?:\{[^{}]*\})?(?:\\left)?\([^()]*\)[\s&]*(?:\\propto|∝|=(?!=))|\\propto|∝)"
)


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark.open("grammar.lark", __file__, parser="lalr", propagate_positions=True)


def check_size(source: Source) -> None:
    """Refuse a text that is too long to be a formula."""
    if len(source.text) > MAX_CHARACTERS:
        raise GibbousError(
            f"the text has {len(source.text):,} characters, and the limit is {MAX_CHARACTERS:,}",
            cure="Write repeated factors as a product over data, or use Model.from_bugs.",
        )


def right_side(source: Source) -> Span:
    """Return the formula of a density, without any `f(x) =` before it."""
    check_size(source)
    head = _HEAD.match(source.text)
    return Span(source, head.end() if head else 0, len(source.text))


def parse(span: Span, names: Collection[str]) -> list[Tree]:
    """Parse the formulae that stand between commas, given the names that are declared."""
    stream, parser = tokens(span, names), _parser().parse_interactive("")
    if not stream:
        raise GibbousError("there is no formula here", span, "Write one.")
    try:
        for token in stream:
            parser.feed_token(token)
        tree = parser.feed_eof(stream[-1])
    except lark.UnexpectedToken as error:
        place = span_of(error.token, span.source)
        what = "the formula ends too soon" if error.token.type == "$END" else None
        cure = "Look for a missing number, name or bracket."
        cause = f"syntax error: {what or f'unexpected {place.text!r}'}"
        raise GibbousError(cause, place, cure) from None
    if deep := node_at_depth(tree, _MAX_LEVELS):
        cause = f"this is nested more than {_MAX_LEVELS} levels deep"
        raise GibbousError(cause, span_of(deep, span.source), "Simplify the formula.")
    return list(tree.children)
