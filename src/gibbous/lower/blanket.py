"""The general path: put a value in the state, refresh what it feeds, and add up log densities."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from gibbous.lanes.program import Function
from gibbous.lanes.schema import Field, FieldRole
from gibbous.lanes.values import Memory, Value, Variable
from gibbous.lower.expressions import root_frame
from gibbous.lower.frame import Frame
from gibbous.lower.rows import Row
from gibbous.lower.state import State
from gibbous.lower.steps import refresher
from gibbous.model.factors import BoundFactors
from gibbous.model.reach import Integers, Reach, Runs
from gibbous.model.reads import Read
from gibbous.model.statements import Stochastic


def totals(code: Function) -> Memory:
    """Return the sum of the finite log densities that `accumulator`s met, and a count of others."""
    return code.field(Field("blanket#totals", FieldRole.SCRATCH, 2))


def accumulator(state: State, factor: Stochastic) -> Function:
    """Return a function of (start, stop) that adds some rows of a factor to the `totals`."""

    def emit(code: Function) -> None:
        log_density = state.model.varying_density(factor)
        sums, (start, stop, *_) = totals(code), code.arguments
        table = state.model.store.table(factor)
        total, faults = Variable(sums[0]), Variable(sums[1])
        for frame in root_frame(state, code).between(table, start, stop, [log_density], ()):
            value = frame.real(log_density).varying()
            total.add(value.is_finite().select(value, 0.0))
            faults.add((~value.is_finite()).to_real())
        sums[0], sums[1] = total.value, faults.value

    return state.shared(factor, emit)


def _call_on_runs(row: Row, function: Function, runs: Runs) -> None:
    """Call a function of (start, stop) on each run that belongs to a row."""
    code, shape = row.code, row.table.shape
    bounds = runs.owners.searchsorted(np.arange(math.prod(shape) + 1))
    code.meter.add(sum(function.row_work) * runs.count / row.table.size)
    if (np.diff(bounds) == 1).all():
        code.call(function, *(row.integer(x.reshape(shape)) for x in (runs.starts, runs.stops)))
        return
    first, stop = (row.integer(x.reshape(shape)) for x in (bounds[:-1], bounds[1:]))
    with code.loop(stop, first) as k:
        code.call(function, code.table(runs.starts)[k], code.table(runs.stops)[k])


def refresh(state: State, row: Row, reach: Reach) -> None:
    """Bring the stored nodes up to date with what a row of an update has written."""
    for step, runs in reach.refreshes:
        _call_on_runs(row, refresher(state, step), runs)


def evaluate(
    state: State, row: Row, rows: Iterable[tuple[Stochastic, Runs]]
) -> tuple[Value, Value]:
    """Return the log density of some rows of some factors, and how many are impossible."""
    sums = totals(row.code)
    sums[0] = sums[1] = 0.0
    for factor, runs in rows:
        if len(runs):
            _call_on_runs(row, accumulator(state, factor), runs)
    return (sums[1] > 0.0).select(-math.inf, sums[0]), sums[1]


class Blanket:
    """The Markov blanket of some writes: the stored nodes to refresh, and the rows to add up.

    `written` says which elements each row of an update's loop writes.
    """

    def __init__(
        self, model: BoundFactors, written: Sequence[Read], without: Collection[Stochastic] = ()
    ) -> None:
        self._reach = Reach(written, model.stored_steps, model.heuristics.max_listed_rows)
        factors = (x for _, x in model.pieces if x not in without)
        self.rows = [(x, self._reach.rows(model.reads(x))) for x in factors]

    @staticmethod
    def of_all(
        model: BoundFactors,
        elements: Iterable[tuple[str, Integers]],
        without: Collection[Stochastic] = (),
    ) -> Blanket:
        """Return the blanket of an update with no loop, which writes some elements at once."""
        written = [Read(name, np.zeros(1, int), 0 * x, x) for name, x in elements]
        return Blanket(model, written, without)

    def refresh(self, frame: Frame) -> None:
        """Bring up to date the stored nodes that depend on the writes."""
        refresh(frame.state, frame.row, self._reach)

    def log_density(self, frame: Frame) -> Value:
        """Return the log density of the rows that depend on the writes."""
        return evaluate(frame.state, frame.row, self.rows)[0]
