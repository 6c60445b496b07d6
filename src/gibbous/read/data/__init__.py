"""Data and initial values, from any file or object, as named arrays of doubles."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from gibbous.arguments import path_of
from gibbous.errors import GibbousError, Source, needing_memory
from gibbous.read.data.arrays import Axis, Data, Entry, merged
from gibbous.read.data.bugs import RECTANGLE_HEADING, read_bugs
from gibbous.read.data.delimited import read_delimited
from gibbous.read.data.json_text import read_json
from gibbous.read.data.npz import read_npz
from gibbous.read.data.objects import read_object
from gibbous.read.data.r_binary import read_r_binary
from gibbous.read.data.r_syntax import read_r_dump
from gibbous.read.text import plain, read_source

__all__ = ["Axis", "Data", "read_data"]

_BINARY_READERS = {
    ".npz": read_npz,
    ".rds": read_r_binary,
    ".rda": read_r_binary,
    ".rdata": read_r_binary,
}
_TEXT_READERS = {".json": read_json, ".csv": read_delimited, ".tsv": read_delimited}
# The first line that starts in one of these ways gives the format.
_OPENING = re.compile(
    rf"""^[ \t]*+(?:
        (?P<json> \{{ | \[\s*+\{{ )
      | (?P<bugs> (?:[A-Za-z]++:?[ \t]++)*? (?:list|structure)\s*+\( | {RECTANGLE_HEADING} )
      | (?P<dump> (?!sep=[;,|\t]) (?:[\w.]++ | ["'`][^\n"'`]++["'`]) [ \t]*+ (?:<-|=) )
    )""",
    re.MULTILINE | re.VERBOSE,
)
_OPENING_CHARACTERS = 100_000


@needing_memory("these data", "Give only the arrays that the model uses, in an .npz file.")
def read_data(source: object, *more: object) -> Data:
    """Read and merge data, as a dict from names to float64 arrays with NaN where missing.

    A source is the path of a file (JSON, R dump, BUGS, CSV, .rds, .RData or .npz), a mapping,
    a pandas DataFrame, an xarray Dataset, or a list of these.
    """
    sources: list[object] = []
    for given in (source, *more):
        sources += given if isinstance(given, list | tuple) else [given]
    return merged(entry for n, each in enumerate(sources, 1) for entry in _entries(each, n))


def _entries(source: object, position: int) -> Iterator[tuple[Entry, str]]:
    """Yield each entry of a source, with the words that name the source."""
    entries: Iterable[Entry]
    if isinstance(source, str | os.PathLike):
        origin, entries = str(source), _read_file(path_of(source))
    else:
        origin, entries = f"source {position} ({type(source).__name__})", read_object(source)
    return ((entry, origin) for entry in entries)


def _read_file(path: Path) -> list[Entry]:
    suffix = path.suffix.lower()
    if suffix in _BINARY_READERS:
        try:
            return list(_BINARY_READERS[suffix](path))
        except GibbousError as error:
            if str(path) in error.cause:
                raise
            raise GibbousError(f"{path}: {error.cause}", cure=error.cure) from None
    source = plain(read_source(path))
    if not source.text.strip():
        raise GibbousError(f"{path} is empty", cure="Put the data in it, or leave it out.")
    return list(_TEXT_READERS.get(suffix, _read_by_content)(source))


def _read_by_content(source: Source) -> Iterable[Entry]:
    opening = _OPENING.search(source.text, 0, _OPENING_CHARACTERS)
    if opening is None:
        is_r = (source.name or "").lower().endswith(".r")
        return read_r_dump(source) if is_r else read_delimited(source)
    readers = {"json": read_json, "bugs": read_bugs, "dump": read_r_dump}
    return readers[str(opening.lastgroup)](source)
