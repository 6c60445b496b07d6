"""The compiled sweep, and the loops that repeat it."""

from __future__ import annotations

from collections.abc import Sequence

from gibbous.lanes import random
from gibbous.lanes.program import Function
from gibbous.lanes.values import floor
from gibbous.lower.frame import Frame
from gibbous.lower.state import State
from gibbous.lower.subscripts import check_subscripts
from gibbous.updates.planner import Plan
from gibbous.updates.update import Sweep, Update

SWEEP_STREAM, SCAN_STREAM = "sweep stream", "scan stream"


def emit_kernel(state: State, plan: Plan) -> None:
    """Define `warm(sweeps, done, settling)` and `advance(draws, thin, recorder, address, ...)`.

    For the first `settling` sweeps, hyperparameters wait for the unknowns below them to meet the
    data. Otherwise they would follow the arbitrary starts of those, perhaps into a minor mode.
    """
    updates = [_function(state, choice.update) for choice in plan.choices]
    with state.program.function() as sweep:
        if plan.is_random_scan:
            _emit_random_scan(state, sweep, updates)
        else:
            number, is_settling = sweep.arguments[:2]
            for choice, update in zip(plan.choices, updates, strict=True):
                with sweep.when(is_settling.equals(0) | choice.update.meets_data):
                    sweep.call(update, number)
        model = state.model
        stored = (statement for step in model.stored_steps for statement in step.statements)
        for statement in (*(piece for _, piece in model.pieces), *stored):
            check_subscripts(Frame.root(state, sweep), statement)
    with state.program.function("warm") as code:
        sweeps, done, settling = code.arguments[:3]
        with code.loop(sweeps) as k:
            code.call(sweep, done + k + 1, (done + k < settling).to_integer())
    with state.program.function("advance") as code:
        draws, thin, recorder, address, step, stride = code.arguments
        with code.loop(draws) as k:
            with code.loop(thin):
                code.call(sweep)
            code.call_linked(recorder, address + k * step, stride)


def _function(state: State, update: Update) -> Function:
    """Its argument counts the sweeps of warm-up from 1, and is 0 afterwards."""
    with state.program.function() as code:
        # A weight of 4 / (t + 7) forgets the first sweeps quickly, and ends near an average.
        number = code.arguments[0].to_real()
        weight = (number > 0.0).select(4 / (number + 7), 0.0)
        update.emit(Sweep(Frame.root(state, code), state.stream(code, SWEEP_STREAM), weight))
    return code


def _emit_random_scan(state: State, sweep: Function, updates: Sequence[Function]) -> None:
    """As many steps as there are updates. All chains take the same ones, to stay in step."""
    with sweep.loop(len(updates)):
        pick = floor(random.uniform(state.stream(sweep, SCAN_STREAM)) * len(updates))
        for k, update in enumerate(updates):
            with sweep.when(pick.equals(k).any()):
                sweep.call(update, sweep.arguments[0])
