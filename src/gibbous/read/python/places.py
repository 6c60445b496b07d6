"""Where in the user's Python something was written."""

from __future__ import annotations

import functools
import linecache
from dataclasses import dataclass
from types import CodeType

from gibbous.errors import GibbousError, Source, Span, users_frame


@dataclass(frozen=True)
class PythonSpan(Span):
    """Part of one line of Python, which is blank if the source cannot be had.

    A model may be built in many files and loops, so `start` is a statement's turn, not an offset.
    """

    number: int
    within: Span

    @property
    def text(self) -> str:
        return self.within.text

    @property
    def line(self) -> int:
        return self.number

    def excerpt(self) -> str:
        return self.within.excerpt() if self.within.source.text else ""


def here() -> PythonSpan:
    """Return the place of the operation that the user's code is running now."""
    frame, _ = users_frame()
    name, number = frame.f_code.co_filename, frame.f_lineno
    text = linecache.getline(name, number, frame.f_globals).rstrip()
    _, last_line, first, last = _positions(frame.f_code)[frame.f_lasti // 2]
    ends = first or 0, last if last_line == number else None
    start, stop = (len(text.encode()[:end].decode(errors="ignore")) for end in ends)
    return PythonSpan(
        Source("", name, first_index=0), 0, 0, number, Span(Source(text), start, stop)
    )


@functools.lru_cache(maxsize=16)
def _positions(code: CodeType) -> list[tuple[int | None, ...]]:
    """Return the lines and the columns, which count bytes, of each instruction."""
    return list(code.co_positions())


def fault(cause: str, cure: str = "") -> GibbousError:
    """Make an error that points at the operation that the user's code is running now."""
    return GibbousError(cause, here(), cure)
