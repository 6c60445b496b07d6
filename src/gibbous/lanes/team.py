"""Running the parts of a loop on several threads, without returning to Python.

The thread of a group of chains posts a job and then takes its parts one by one. Any other thread
that is running `serve` takes some too. Which thread takes a part has no effect on its result.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

from gibbous.lanes.artifact import Arrays, Linked
from gibbous.lanes.program import Function, Program
from gibbous.lanes.schema import Field, FieldRole
from gibbous.lanes.values import INTEGER, MASK, SHORT, Memory, Operand, Value, Variable

SERVE = "serve"
_BOARD = Field("threads#queue", FieldRole.SCRATCH, 24, is_integer=True)
_LONGEST_WAIT = 2**62
_PATIENCE = 200_000  # Looks at an empty board, after which a thread stops serving.


class _Word(enum.IntEnum):
    """Places on the board. Those that threads contend for have a cache line each."""

    ENTRY = 0  # With the next, the handle of a linked function.
    SLOTS = 1
    ARGUMENT = 2
    STATUS = 3
    IS_OPEN = 4
    WAITING = 8
    FINISHED = 16


def _board(code: Function) -> Memory:
    return Memory(code.field(_BOARD).pointer, INTEGER, False)


def _read(code: Function, word: _Word) -> Value:
    address = (_board(code) + word).pointer.ir
    return Value(code, code.builder.load_atomic(address, "acquire", 8, typ=INTEGER))


def _change(code: Function, word: _Word, operation: str, operand: Operand) -> Value:
    """Returns what was there before."""
    address, value = (_board(code) + word).pointer.ir, code.convert(operand, INTEGER).ir
    return Value(code, code.builder.atomic_rmw(operation, address, value, "acq_rel"))


def _give_way(code: Function) -> None:
    """So that waiting costs little where there are more threads than free cores."""
    name = "SwitchToThread" if "windows" in code.program.target.triple else "sched_yield"
    code.builder.call(code.external(name, SHORT), [])


def _take_one(code: Function) -> Value:
    """Run a part, if one is waiting. Returns whether any was."""
    is_any = _read(code, _Word.WAITING) > 0
    with code.when(is_any), code.when((number := _change(code, _Word.WAITING, "sub", 1)) > 0):
        board = _board(code)
        status = code.status_of_linked(board, board[_Word.ARGUMENT], number - 1)
        with code.when(status > 0, likely=False):
            _change(code, _Word.STATUS, "max", status)
        _change(code, _Word.FINISHED, "add", 1)
    return is_any


def run_parts(code: Function, part: Function, count: int, argument: Operand) -> None:
    """Call `part(argument, k)` for each k below a count, in any order. Stop if any stops."""
    board, parts = _board(code), code.number(count)
    code.meter.add(count * (part.meter.work + 50))
    with code.meter.repeated(0):
        board[_Word.ENTRY], board[_Word.SLOTS] = code.handle_of(part)
        board[_Word.ARGUMENT], board[_Word.STATUS], board[_Word.FINISHED] = argument, 0, 0
        _change(code, _Word.WAITING, "xchg", parts)
        is_running = Variable(code.convert(True, MASK))
        with code.while_any(is_running, _LONGEST_WAIT):
            is_idle = ~_take_one(code)
            is_running.set(_read(code, _Word.FINISHED) < parts)
            with code.when(is_idle & is_running.value):
                _give_way(code)
        code.stop_if(board[_Word.STATUS] > 0, board[_Word.STATUS])
    code.program.max_parts = max(code.program.max_parts, count)


def emit_serve(program: Program) -> None:
    with program.function(SERVE) as code:
        idle, goes_on = Variable(code.integer(0)), Variable(code.convert(True, MASK))
        with code.while_any(goes_on, _LONGEST_WAIT):
            idle.set(_take_one(code).select(code.integer(0), idle.value + 1))
            with code.when(idle.value > 0):
                _give_way(code)
            goes_on.set((_read(code, _Word.IS_OPEN) > 0) & (idle.value < _PATIENCE))


class Crew(NamedTuple):
    """For one group of chains: how other threads help it, and the most that can."""

    serve: Linked
    arrays: Arrays
    size: int

    def set_open(self, is_open: bool) -> None:
        """`serve` returns once this is false."""
        self.arrays[_BOARD.name].reshape(-1)[_Word.IS_OPEN] = is_open
