"""Counting the work of generated code as it is emitted, so that no choice needs a clock."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

# In vector additions. Whatever is not listed counts 1, or a quarter if it is not on vectors.
_COSTS = {"fdiv": 8.0, "udiv": 8.0, "urem": 8.0, "bitcast": 0.0, "insertelement": 0.0}
PASS = 2.0  # The overhead of a pass through a loop.
DOUBTFUL_PASS = 40.0  # Through one whose end the processor cannot foresee.


class Meter:
    """`work` is that of one call of a function, if each block runs as often as it is said to."""

    def __init__(self) -> None:
        self.work, self._weight = 0.0, 1.0

    def add(self, cost: float) -> None:
        self.work += self._weight * cost

    def count(self, value: Any) -> None:
        if isinstance(value, ir.Instruction):
            is_vector = isinstance(value.type, ir.VectorType)
            self.add(_COSTS.get(value.opname, 1.0 if is_vector else 0.25))

    @contextmanager
    def repeated(self, times: float) -> Iterator[None]:
        before, self._weight = self._weight, self._weight * times
        yield
        self._weight = before

    @contextmanager
    def apart(self, found: list[float]) -> Iterator[None]:
        """For a block whose number of runs is settled later. Its work is appended to a list."""
        before = self.work, self._weight
        self.work, self._weight = 0.0, 1.0
        yield
        found.append(self.work)
        self.work, self._weight = before
