"""BUGS data files: `list(...)` with arrays by rows, and rectangles that close with END."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

from gibbous.errors import GibbousError, Source, Span
from gibbous.memory import MAX_DIMENSIONS
from gibbous.read.data.arrays import Array, Entry
from gibbous.read.data.cells import R_WORDS, first_unreadable, numbers, quoted
from gibbous.read.data.r_syntax import NAME, RParser
from gibbous.read.data.r_values import variable

RECTANGLE_HEADING = rf"({NAME})[ \t]*+\[[ \t]*+((?:,[ \t]*+\d{{1,9}}+[ \t]*+)*+)\]"
_HEADING = re.compile(RECTANGLE_HEADING)
_ROWS = re.compile(r"([^E]*+(?:E(?!ND)[^E]*+)*+)(?:END)?")
_LIST = re.compile(r"(?=(?:list|structure)\s*+\()")
# Such as "Data:", which comes along when data is copied from a BUGS document.
_TITLE_WORD = re.compile(r"[A-Za-z]++:?(?=\s)")


def read_bugs(source: Source) -> Iterator[Entry]:
    """Yield the arrays of a BUGS data file."""
    return (replace(entry, in_bugs_format=True) for entry in _entries(source))


def _entries(source: Source) -> Iterator[Entry]:
    parser = RParser(source)
    while parser.more():
        if parser.take(_LIST):
            yield from variable("the list", parser.bugs_list(), str(source.name))
        elif headings := list(iter(lambda: parser.take(_HEADING), None)):
            yield from _arrays(parser, headings, _table(parser, headings))
        elif not (parser.take(_TITLE_WORD) or parser.skip(";")):
            cure = "Check that the brackets before this pair up, and start a comment with #."
            raise parser.unexpected("list( or column headings such as x[] A[,1]", cure)


def _table(parser: RParser, headings: list[re.Match[str]]) -> Array:
    """Read the rows under some headings, up to END."""
    source, start, width = parser.source, parser.at, len(headings)
    rows = _ROWS.match(parser.text, start)
    assert rows
    body, parser.at = rows[1], rows.end()
    cells = body.split()

    def cell_span(position: int) -> Span:
        cell = next(islice(re.finditer(r"\S+", body), position, None))
        return Span(source, start + cell.start(), start + cell.end())

    values = numbers(cells, R_WORDS)
    if values is None:
        at = first_unreadable(cells, R_WORDS)
        cure = "Separate numbers by blanks, use decimal points and NA, and close the rows with END."
        raise GibbousError(f"{quoted(cells[at])} is not a number", cell_span(at), cure)
    # A long row may wrap, but no line may hold the end of one row and the start of the next.
    seen = 0
    for count in map(len, map(str.split, body.split("\n"))):
        if seen % width + count > width:
            break
        seen += count
    if seen < len(cells) or seen % width:
        cause = f"this row does not have one value for each of the {width} headings"
        raise GibbousError(cause, cell_span(seen - seen % width), "Write NA for a missing value.")
    if not cells:
        cure = "Put the rows under the headings, and END after them."
        raise GibbousError("these headings have no rows", parser.span(headings[0]), cure)
    return values.reshape(-1, width)


def _arrays(parser: RParser, headings: list[re.Match[str]], table: Array) -> Iterator[Entry]:
    columns: dict[str, dict[tuple[int, ...], int]] = {}
    for position, heading in enumerate(headings):
        index = tuple(map(int, heading[2].split(",")[1:]))
        known = columns.setdefault(heading[1], {})
        rank = len(next(iter(known), index))
        if index in known or 0 in index or len(index) != rank or rank >= MAX_DIMENSIONS:
            cure = "Give each column once, with the same number of indices, counted from 1."
            raise GibbousError(f"{heading[0]} does not fit its array", parser.span(heading), cure)
        known[index] = position
    for name, known in columns.items():
        span = parser.span(headings[min(known.values())])
        shape = [max(indices) for indices in zip(*known, strict=True)]
        if math.prod(shape) > len(known):
            every = product(*(range(1, min(size, len(known) + 1) + 1) for size in shape))
            absent = ",".join(map(str, next(index for index in every if index not in known)))
            cure = "Add it, filled with NA if it has no values."
            raise GibbousError(f"there is no column {name}[,{absent}]", span, cure)
        values = table[:, [known[index] for index in sorted(known)]]
        yield Entry(name, values.reshape(len(table), *shape), span=span)
