"""Declarations: the support of each variable, and the range of each constant."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gibbous.algebra.expressions import (
    INFINITY,
    ONE,
    ZERO,
    Counter,
    Domain,
    Expr,
    Loop,
    Number,
    Ref,
)
from gibbous.errors import GibbousError, Source, Span
from gibbous.read.density.formula import FormulaReader, Symbol
from gibbous.read.density.functions import CONSTANTS, FUNCTIONS
from gibbous.read.density.syntax import check_size, parse
from gibbous.read.density.tokens import spelled, tokens
from gibbous.read.text import plain

MAX_NAMES = 100

_KEY = re.compile(r"\s*\\?([^\W\d_]\w*(?:\.\w+)*)\s*(?:\[(.+)\]|(\^2|\^\{2\}))?\s*")
_WORDS = {
    "real": (-INFINITY, INFINITY, False),
    "positive": (ZERO, INFINITY, False),
    "integer": (-INFINITY, INFINITY, True),
}
_FORMS = 'Write "real", "positive", "integer", an interval such as "(0, 1)", or integers: "0..n".'


@dataclass(frozen=True)
class DeclarationLine:
    """One declaration as text. Each is a line of a made-up source, so errors can point at it."""

    name: str
    span: Span
    lengths: Span | None
    values: Span
    root: str | None  # The variable declared as sigma^2 is named sigma2, and sigma is its root.

    def mentions(self, known: list[str]) -> Iterator[str]:
        """Yield the names in its support, such as the n of 0..n, which need no declaration."""
        parts = (x for x in (self.lengths, self.values) if x and x.text.strip() not in _WORDS)
        names = (str(t) for x in parts for t in tokens(x, known) if t.type == "NAME")
        return (name for name in names if name not in CONSTANTS and name not in FUNCTIONS)


@dataclass(frozen=True)
class DeclaredSupport:
    """The values of a name, or of each of its elements."""

    span: Span
    domain: Domain
    element: Ref
    lower: Expr
    upper: Expr
    is_integer: bool
    is_open: tuple[bool, bool] = (True, True)

    @property
    def name(self) -> str:
        """Return the name that it declares."""
        return self.element.name


def lines_of(declared: object, title: str) -> list[DeclarationLine]:
    """Check a user's mapping from names to supports, and lay it out as lines of text."""
    if not isinstance(declared, Mapping) or len(declared) > MAX_NAMES:
        cure = 'Write it as {"x": "0..n", "z": "(0, 1)"}, and a vector as {"b[1..k]": "real"}.'
        raise GibbousError(f"{title} must be a dict of at most {MAX_NAMES} names", cure=cure)
    for key, values in declared.items():
        if not (isinstance(key, str) and _KEY.fullmatch(key)):
            raise GibbousError(f"{key!r} in {title} is not a name", cure="Start it with a letter.")
        if not isinstance(values, str):
            cure = _FORMS + " Values go in the data."
            raise GibbousError(f"{key} in {title} has {values!r}, which is not text", cure=cure)
    rows = [[" ".join(x.split()) for x in pair] for pair in declared.items()]
    source = plain(Source("\n".join(map(": ".join, rows)), title))
    check_size(source)
    lines, start = [], 0
    for key, values in rows:
        match, stop = _KEY.fullmatch(key), start + len(key) + 2 + len(values)
        assert match
        lengths = Span(source, *(start + k for k in match.span(2))) if match[2] else None
        whole = Span(source, start, stop)
        name, root = (match[1] + "2", match[1]) if match[3] else (match[1], None)
        lines.append(
            DeclarationLine(name, whole, lengths, Span(source, stop - len(values), stop), root)
        )
        start = stop + 1
    return lines


def check_distinct(lines: list[DeclarationLine]) -> None:
    """Check that no name is declared twice, however its Greek letters are spelled."""
    seen: set[str] = set()
    for line in lines:
        for name in filter(None, (line.name, line.root)):
            if spelled(name) in seen:
                raise GibbousError(f"{name} is declared twice", line.span, "Declare it once.")
            seen.add(spelled(name))


def read_shape(line: DeclarationLine, symbols: Mapping[str, Symbol]) -> tuple[Expr, ...]:
    """Read the shape of a declaration such as `b[1..k]` or `b[k]`."""
    reader, shape = FormulaReader(line.span.source, symbols), []
    for node in parse(line.lengths, symbols) if line.lengths else ():
        *first, last = map(reader.read, node.children if node.data == "range" else [node])
        if first not in ([], [ONE]) or last.unknowns:
            cure = f"Write {line.name}[1..n], where n is a constant."
            raise GibbousError("an array runs from 1 to a constant", reader.span(node), cure)
        shape.append(last)
    return tuple(shape)


def read_support(line: DeclarationLine, symbols: Mapping[str, Symbol]) -> DeclaredSupport:
    """Read the set of values in a declaration: a word, an interval or a range of integers."""
    symbol = symbols[line.name]
    shape = symbol.shape or ()
    names = (f"{letter}{'′' * (k // 3)}" for k, letter in enumerate("ijk" * len(shape)))
    counters = [Counter(name) for name, _ in zip(names, shape, strict=False)]
    domain = Domain(tuple(Loop(k, ONE, n) for k, n in zip(counters, shape, strict=True)))
    head = line.span, domain, Ref(line.name, tuple(counters), not symbol.is_variable, line.span)
    if line.values.text in _WORDS:
        return DeclaredSupport(*head, *_WORDS[line.values.text])
    reader = FormulaReader(line.span.source, symbols)
    node: Any
    node, *others = parse(line.values, symbols)
    if node.data == "range" and not others:
        lower, upper = map(reader.read, node.children)
        return DeclaredSupport(*head, lower, upper, True, (False, False))
    if node.data == "group" and not others:
        opening, *inside, closing = node.children
        ends = [reader.read(x) for x in inside]
        if opening + closing == "{}" and _are_consecutive(ends):
            return DeclaredSupport(*head, ends[0], ends[-1], True, (False, False))
        if len(ends) == 2 and opening in "([" and closing in ")]":
            return DeclaredSupport(*head, ends[0], ends[1], False, (opening == "(", closing == ")"))
    raise GibbousError(f"this is not a set of values for {line.name}", line.values, _FORMS)


def _are_consecutive(values: list[Expr]) -> bool:
    is_whole = isinstance(values[0], Number) and values[0].value.is_integer()
    return is_whole and all(x == values[0] + k for k, x in enumerate(values))
