"""Cutting an array into blocks whose elements follow each other in row-major order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

Block = tuple[slice, ...]


def block_shape(shape: Sequence[int], max_size: int) -> tuple[int, ...]:
    """Return the largest block of at most so many elements, or else of a single one."""
    lengths: list[int] = []
    for length in reversed(shape):
        lengths.insert(0, max(min(length, max_size), 1))
        max_size //= max(length, 1)
    return tuple(lengths)


def blocks(shape: Sequence[int], max_size: int) -> Iterator[Block]:
    """Yield the slices of each block of an array, in row-major order."""
    steps = zip(shape, block_shape(shape, max_size), strict=True)
    return product(*([slice(k, k + step) for k in range(0, n, step)] for n, step in steps))
