"""Counting work whose amount is known only when the code runs, such as the length of a series.

Each chain counts its own, so the total depends on neither a clock nor the width of a vector.
"""

from __future__ import annotations

from gibbous.lanes.program import Function
from gibbous.lanes.values import Operand

# A workspace: the work, in the units of `lanes.meter`, and the sweeps in which it was done.
COUNTED_WORK = "counted work"


def count_work(code: Function, amount: Operand) -> None:
    code.workspace(2, COUNTED_WORK)[0] += amount


def count_sweep(code: Function) -> None:
    code.workspace(2, COUNTED_WORK)[1] += 1.0
