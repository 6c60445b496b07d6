"""Many numbers as text at once, each as C's `%g` writes it, but for rounding at a near tie.

Writing draws takes longer than making them, so the six digits are looked up in two threes. A piece
has a fixed width, and is padded with zero bytes that are deleted at the end.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

_EXPONENTS = range(-300, 301)  # Numbers beyond these go to Python, one by one.
_FIXED = range(-4, 6)  # The exponents that `%g` does not show.
_DIGITS = 6


def in_r(number: str) -> str:
    """With the spellings that R reads."""
    return number.replace("nan", "NA").replace("inf", "Inf")


def as_text(value: float) -> str:
    return in_r(f"{value:g}")


def lines(starts: NDArray[np.bytes_], values: NDArray[np.float64]) -> bytes:
    """A line for each value, row by row. `starts` has what goes before it, for each column."""
    scales, wholes, heads, highs, lows, tails = _tables()
    size = np.abs(values)
    is_usual = (size > 1e-299) & (size < 1e299)
    is_rare = ~is_usual & (size != 0)
    size = np.where(is_usual, size, 1.0)
    exponent = (np.log10(size) - _EXPONENTS.start).astype(np.intp)
    digits = np.rint(size * scales.take(exponent)).astype(np.int32)
    carries = digits >= 10**_DIGITS
    digits[carries], exponent = 10 ** (_DIGITS - 1), exponent + carries
    digits *= is_usual
    high = digits // 1000
    low, layout = digits - 1000 * high, wholes.take(exponent)
    pieces = [
        starts,
        heads.take(2 * exponent + (values < 0)),
        highs.take(2 * (layout + high) + (low > 0)),
        lows.take(layout + low),
        tails.take(exponent),
    ]
    rows = np.empty(values.shape, [("", piece.dtype) for piece in pieces])
    for field, piece in zip(rows.dtype.names or (), pieces, strict=True):
        rows[field] = piece
    if is_rare.any():
        whole = rows.view(
            [("start", starts.dtype), ("rest", f"S{rows.itemsize - starts.itemsize}")]
        )
        whole["rest"][is_rare] = [f"{as_text(x)}\n" for x in values[is_rare]]
    return rows.tobytes().translate(None, b"\0")


@functools.cache
def _tables() -> tuple[NDArray[np.generic], ...]:
    """A layout is the number of digits before the point, times 1000."""
    threes, layouts = [f"{k:03}" for k in range(1000)], range(_DIGITS + 1)

    def piece(digits: str, whole: int, goes_on: bool, has_point: bool) -> str:
        rest = digits[whole:] if goes_on else digits[whole:].rstrip("0")
        return digits[:whole] + "." * (has_point and bool(rest)) + rest

    def table(texts: Iterable[str], width: int) -> NDArray[np.generic]:
        return np.array(list(texts), f"S{width}").view(f"u{width}")

    zeros = {e: "0." + "0" * (-e - 1) for e in _FIXED if e < 0}
    return (
        10.0 ** (_DIGITS - 1 - np.array(_EXPONENTS)),
        1000 * np.array([max(e + 1, 0) if e in _FIXED else 1 for e in _EXPONENTS]),
        table((sign + zeros.get(e, "") for e in _EXPONENTS for sign in ("", "-")), 8),
        table((piece(x, n, on, n > 0) for n in layouts for x in threes for on in (False, True)), 4),
        table((piece(x, max(n - 3, 0), False, n >= 3) for n in layouts for x in threes), 4),
        table(("\n" if e in _FIXED else f"e{e:+03}\n" for e in _EXPONENTS), 8),
    )
