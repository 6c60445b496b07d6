"""Counting work whose amount is known only when the code runs, such as the length of a series.

Each chain counts its own, so the total depends on neither a clock nor the width of a vector.
"""

from __future__ import annotations

from gibbous.lanes.program import Function
from gibbous.lanes.schema import Field, FieldRole
from gibbous.lanes.values import Operand

COUNTED_WORK = Field("sweep#work", FieldRole.STATISTIC)  # In the units of `lanes.meter`.
COUNTED_SWEEPS = Field("sweep#count", FieldRole.STATISTIC)  # Those in which that was done.


def count_work(code: Function, amount: Operand) -> None:
    """Add to each chain's count of work."""
    code.field(COUNTED_WORK)[0] += amount
