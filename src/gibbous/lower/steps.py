"""Running statements in the order of a schedule, and computing deterministic nodes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator

import numpy as np

from gibbous.lanes.program import Function
from gibbous.lanes.values import Value
from gibbous.lower.expressions import root_frame
from gibbous.lower.frame import Frame
from gibbous.lower.rows import Row
from gibbous.lower.state import State
from gibbous.model.schedule import Step
from gibbous.model.statements import Statement

Action = Callable[[Frame, Statement], None]  # Emits the work for one row of a statement.


def compute(frame: Frame, statement: Statement) -> None:
    """Store the value of a deterministic node."""
    value = frame.state.model.computed(statement)
    for inner in frame.each(statement.axes, [value]):
        inner.write(statement.element, inner.real(value))


def run_step(
    frame: Frame, step: Step, wanted: Collection[Statement], action: Action, backwards: bool = False
) -> None:
    """Do an action in each row of the wanted statements of a step, in order."""
    expand = frame.state.model.expand
    if step.order is None and (statement := step.statements[0]) in wanted:
        for inner in frame.inner().each(
            statement.domain, expand(statement).inputs, [statement.name]
        ):
            action(inner, statement)
    elif step.order is not None and any(statement in wanted for statement in step.statements):
        with frame.code.loop(count := frame.code.number(len(step.order))) as done:
            place = count - 1 - done if backwards else done
            for inner, statement in _interleaved(frame, step, place, wanted):
                action(inner, statement)


def _interleaved(
    frame: Frame, step: Step, place: Value, wanted: Collection[Statement]
) -> Iterator[tuple[Frame, Statement]]:
    assert step.order is not None
    code, starts = frame.code, step.starts
    owners = np.searchsorted(starts, step.order, "right") - 1
    owner, number = code.table(owners)[place], code.table(step.order - starts[owners])[place]
    for k, statement in enumerate(step.statements):
        if statement in wanted:
            table = frame.state.model.store.table(statement).flattened
            with code.when(owner.equals(k)), code.meter.repeated(table.size / starts[-1]):
                yield (
                    frame.at(frame.state, Row(code, table, (number,)), frame.forms.copy()),
                    statement,
                )


def refresher(state: State, step: Step) -> Function:
    """Return a function of (start, stop) that computes some rows of a step of stored nodes."""

    def emit(code: Function) -> None:
        root, (start, stop, *_) = root_frame(state, code), code.arguments
        if step.order is None:
            (statement,) = step.statements
            table = state.model.store.table(statement)
            for frame in root.between(table, start, stop, statement.inputs, [statement.name]):
                compute(frame, statement)
        else:
            with code.meter.apart(code.row_work), code.loop(stop, start) as place:
                for frame, statement in _interleaved(root, step, place, step.statements):
                    compute(frame, statement)

    return state.shared(step.statements, emit)
