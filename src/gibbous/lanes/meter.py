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
    """Counts the `work` of one call of a function, if each block runs as often as it is said to."""

    def __init__(self) -> None:
        self.work, self._weight = 0.0, 1.0

    def add(self, cost: float) -> None:
        """Add the cost of something that the current block does."""
        self.work += self._weight * cost

    def count(self, value: Any) -> None:
        """Add the cost of an instruction. A constant costs nothing."""
        if isinstance(value, ir.Instruction):
            is_vector = isinstance(value.type, ir.VectorType)
            self.add(_COSTS.get(value.opname, 1.0 if is_vector else 0.25))

    @contextmanager
    def repeated(self, times: float) -> Iterator[None]:
        """Count the code that is emitted in a block as running so many times."""
        before, self._weight = self._weight, self._weight * times
        yield
        self._weight = before

    @contextmanager
    def apart(self, works: list[float]) -> Iterator[None]:
        """Count a block whose number of runs is not yet known, and append its work to a list."""
        before = self.work, self._weight
        self.work, self._weight = 0.0, 1.0
        yield
        works.append(self.work)
        self.work, self._weight = before
