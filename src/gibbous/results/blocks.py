"""Cutting an array into blocks whose elements follow each other in row-major order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

Block = tuple[slice, ...]


def block_shape(shape: Sequence[int], most: int) -> tuple[int, ...]:
    """The largest with at most so many elements, or else a single element."""
    lengths: list[int] = []
    for length in reversed(shape):
        lengths.insert(0, max(min(length, most), 1))
        most //= max(length, 1)
    return tuple(lengths)


def blocks(shape: Sequence[int], most: int) -> Iterator[Block]:
    steps = zip(shape, block_shape(shape, most), strict=True)
    return product(*([slice(k, k + step) for k in range(0, n, step)] for n, step in steps))
