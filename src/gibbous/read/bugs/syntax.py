"""From text to a parse tree, with syntax errors put in the modeller's terms."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from typing import Any, Protocol

import lark

from gibbous.errors import GibbousError, Source, Span, listing


class Tree(Protocol):
    """A node of the parse tree. The grammar says which children are trees, tokens or None."""

    @property
    def data(self) -> str:
        """Return the name of the grammar's rule."""

    @property
    def meta(self) -> Any:
        """Return the record of where it is in the text."""

    @property
    def children(self) -> list[Any]:
        """Return its parts."""

    def find_data(self, data: str) -> Iterator[Tree]:
        """Yield the nodes of one rule, at any depth."""

    def iter_subtrees_topdown(self) -> Iterator[Tree]:
        """Yield this node and all below it, parents first."""


MAX_CHARACTERS = 1_000_000
DEEPEST = 60  # Levels of the parse tree: loops, brackets and operators together.
# Chains such as - - - x nest without brackets. The parser holds their parts until they end.
_MAX_PENDING = 20 * DEEPEST

# What people carry over from other languages, found on the line of an error, and the cure for it.
_HABITS = {
    r"^\s*list\s*\(": "Put the data and the initial values in files of their own.",
    r"\bfunction\b|%_%|nimbleCode": "This is R. Give only the model, from 'model {' to its '}'.",
    r"\b(if|else)\b": "BUGS has no if statement. Write x <- ifelse(condition, a, b).",
    r"\bwhile\b": "BUGS has no while loop. A model is a set of definitions, in for loops.",
    r"%%|%/%": "BUGS has no %% or %/%. Write a - b * trunc(a / b), or trunc(a / b).",
    r"^[^~|]*\|(?!\|)[^~]*~": "Leave out the bar and what follows it: write x ~ dnorm(y, 1).",
    r"(?<!&)&(?!&)|(?<!\|)\|(?!\|)": "Write && for 'and', and || for 'or'.",
    r"[(,]\s*[\w.]+\s*=(?!=)": "Arguments have no names in BUGS. Give them in their order.",
    r"[<>]=?[^<>,;&|()]*[<>](?!-)": "Comparisons do not chain. Write (a < x) && (x < b).",
    r"\w\([^()]*\)\s*~": "A link function may stand left of <-, but not left of ~.",
    r"[\"']": "A model has no strings. Give only the text from 'model {' to its '}'.",
}
_TERMINALS = {"NAME": "a name", "NUMBER": "a number", "$END": "the end of the text"}
_OPERATORS = {"OR", "AND", "COMPARE", "SIGN", "TIMES", "MATRIX_TIMES", "NOT", "BOUND"}


@functools.cache
def _parser() -> lark.Lark:
    return lark.Lark.open("grammar.lark", __file__, parser="lalr", propagate_positions=True)


def parse(source: Source) -> Tree:
    """Parse the text of a model, within limits of size and depth."""
    if len(source.text) > MAX_CHARACTERS:
        raise GibbousError(
            f"the model has {len(source.text):,} characters, and the limit is {MAX_CHARACTERS:,}",
            cure="Write repeated statements as loops, and give numbers as data.",
        )
    _check_brackets(source)
    parser, token = _parser().parse_interactive(source.text), None
    try:
        for token in parser.iter_parse():
            if len(parser.parser_state.state_stack) > _MAX_PENDING:
                raise _too_deep(span_of(token, source))
        tree: Tree = parser.feed_eof(token)
    except lark.UnexpectedInput as error:
        raise _explained(error, parser.accepts(), source) from None
    if deep := node_at_depth(tree, DEEPEST):
        raise _too_deep(span_of(deep, source))
    return tree


def node_at_depth(tree: Tree, depth: int) -> Tree | None:
    """Return the first node at some depth, if any. It does not recurse, which might overflow."""
    level = [tree]
    for _ in range(depth):
        level = [child for node in level for child in node.children if isinstance(child, lark.Tree)]
    return level[0] if level else None


def span_of(node: Tree | lark.Token, source: Source) -> Span:
    """Return where a node or a token is in its source."""
    place: Any = node if isinstance(node, lark.Token) else node.meta
    return Span(source, place.start_pos, place.end_pos)


def statements_in(
    node: Tree, loops: tuple[Tree, ...] = ()
) -> Iterator[tuple[Tree, tuple[Tree, ...]]]:
    """Yield each statement under a node, with the loops around it."""
    if node.data == "loop":
        yield from statements_in(node.children[2], (*loops, node))
    elif node.data in ("stochastic", "deterministic"):
        yield node, loops
    else:
        for child in node.children:
            yield from statements_in(child, loops)


def target_of(statement: Tree) -> Any:
    """Return the left side of a statement, without any link function."""
    left = statement.children[0]
    is_link = left.data == "call" and len(left.children) == 2
    return left.children[1] if is_link and left.children[1].data == "reference" else left


def regrouped_range(node: Tree) -> Tree | None:
    """Regroup arithmetic around a colon as BUGS reads it, or return None if there is none."""
    if node.data == "range":
        return node
    for k in range(0, len(node.children), 2) if node.data in ("sum", "product") else ():
        if inner := regrouped_range(node.children[k]):
            first, last = inner.children
            sides = [*node.children[:k], first], [last, *node.children[k + 1 :]]
            limits = [lark.Tree(node.data, side, node.meta) for side in sides]
            return lark.Tree("range", limits, node.meta)
    return None


def _too_deep(span: Span) -> GibbousError:
    cure = "Name the inner parts with statements of their own."
    return GibbousError(f"this is nested more than {DEEPEST} levels deep", span, cure)


def _check_brackets(source: Source) -> None:
    """Find an unclosed bracket, which the parser would notice only much later."""
    opened: list[Span] = []
    for match in re.finditer(r"#.*|/\*[\s\S]*?(?:\*/|\Z)|[][(){}]", source.text):
        span = Span(source, *match.span())
        if span.text in "([{":
            opened.append(span)
            if len(opened) > DEEPEST:
                raise _too_deep(span)
        elif span.text in ")]}":
            if not opened:
                raise GibbousError(f"this '{span.text}' closes nothing", span, "Remove it.")
            if opened[-1].text + span.text not in ("()", "[]", "{}"):
                if opened[-1].text == "{":
                    raise GibbousError(f"this '{span.text}' closes nothing", span, "Remove it.")
                break
            opened.pop()
        elif span.text.startswith("/*") and not span.text.endswith("*/"):
            raise GibbousError("this comment is never closed", span, "End it with */.")
    if opened:
        closing = ")]}"["([{".index(opened[-1].text)]
        cure = f"Add the '{closing}' that is missing."
        raise GibbousError(f"this '{opened[-1].text}' is never closed", opened[-1], cure)


def _explained(error: lark.UnexpectedInput, accepted: set[str], source: Source) -> GibbousError:
    token = getattr(error, "token", None)
    start = error.pos_in_stream or 0
    span = Span(source, start, start + max(len(token or ""), 1))
    what = "end of the text" if token is not None and token.type == "$END" else repr(span.text)
    line = source.text.split("\n")[span.line - 1].partition("#")[0]
    cure = next((cure for habit, cure in _HABITS.items() if re.search(habit, line)), None)
    if cure is None:
        words = sorted({_described(terminal) for terminal in accepted})
        cure = f"Expected {listing(words, 'or')}."
        if "MODEL" in accepted:
            cure = "A model starts with 'model {' and ends with '}'."
            cure += " A density or a set of conditionals has its own option or from_ method."
    return GibbousError(f"syntax error: unexpected {what}", span, cure)


def _described(terminal: str) -> str:
    if terminal in _OPERATORS:
        return "an operator"
    return _TERMINALS.get(terminal) or f"'{_parser().get_terminal(terminal).pattern.value}'"
