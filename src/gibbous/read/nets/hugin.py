"""Hugin's NET language, as far as it describes discrete chance nodes and their tables."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

from gibbous.errors import GibbousError, Source
from gibbous.read.nets.assembly import Declared, Parsed, Written
from gibbous.read.nets.scanner import QUOTED, Scanner, unquoted

_NAME = r'[^\s(){}|=;,%"]+'
_OTHER_KINDS = r"(continuous|(discrete\s+)?(decision|function)|utility|instance|temporal)\b"


def read_hugin(source: Source) -> Parsed:
    """Parse the nodes and the tables of a Hugin NET file."""
    text, nodes, tables = Scanner(source, r"%[^\n]*"), [], []
    is_class = text.has(rf"class\s+{_NAME}\s*\{{")
    while not text.has("}" if is_class else r"\Z"):
        text.node_name = ""
        if text.has(r"(discrete\s+)?node\b(?!\s*=)"):
            nodes.append(_node(text))
        elif text.has(r"potential\b"):
            tables.append(_potential(text))
        elif text.has(r"net\b"):
            for _ in _attributes(text):
                _value(text)
        elif kind := text.take(rf"{_OTHER_KINDS}(\s+node\b)?\s+{_NAME}"):
            cause = f"{' '.join(kind.split())} is not a discrete chance node"
            raise GibbousError(cause, text.span, "Remove it, or make it one.")
        else:  # An attribute of the class.
            text.expect(rf"{_NAME}\s*=", "'node' or 'potential'")
            _value(text)
    text.expect(r"\Z", "the end of the file, after one class")
    return nodes, tables


def _attributes(text: Scanner) -> Iterator[str]:
    """Yield the name of each attribute in a block. The caller reads its value."""
    text.expect(r"\{", "'{'")
    while not text.has("}"):
        name = text.expect(_NAME, "an attribute or '}'")
        text.expect("=", "'='")
        yield name


def _value(text: Scanner) -> list[str]:
    """Read the strings and words of a value, without the brackets around them."""
    words = []
    while (word := text.expect(rf'{QUOTED}|[();]|[^\s(){{}};%"]+', "a semicolon")) != ";":
        words += [unquoted(word)] * (word not in "()")
    return words


def _node(text: Scanner) -> Declared:
    text.node_name = name = unquoted(text.expect(f"{QUOTED}|{_NAME}", "the name of a node"))
    span = text.span
    attributes = {key: _value(text) for key in _attributes(text)}
    states, values = attributes.get("states", []), attributes.get("state_values", [])
    # Numbered nodes, and those of intervals, may leave their labels blank.
    if len(values) == len(states) + 1:
        values = [f"{low} - {high}" for low, high in itertools.pairwise(values)]
    elif len(values) != len(states):
        values = [*map(str, range(len(states)))]
    return Declared(name, [label or x for label, x in zip(states, values, strict=True)], span)


def _potential(text: Scanner) -> Written:
    span, name, parents = text.span, f"{QUOTED}|{_NAME}", []
    text.expect(r"\(", "'('")
    text.node_name = unquoted(text.expect(name, "the name of a node"))
    if text.expect("[|)]", "'|' or ')'") == "|":
        while (parent := text.expect(rf"[,)]|{name}", "a parent or ')'")) != ")":
            parents += [unquoted(parent)] * (parent != ",")
    table = Written(text.node_name, parents, span)
    for key in _attributes(text):
        if key == "data":
            table.whole = text.numbers("(),")
        else:
            _value(text)
    if table.whole is None:
        cure = "Expressions are not read. Generate the tables in Hugin, and save the network again."
        raise GibbousError(f"the potential of {table.name} has no data", span, cure)
    return table
