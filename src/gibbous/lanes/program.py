"""A set of functions compiled together, and the arrays and numbers that they are run with.

No data is written into the code. Each function gets a pointer to a list of slots, which hold the
addresses of tables and workspaces and the values of sizes, so a model with new data of the same
structure has the same code, and is not compiled again.
"""

from __future__ import annotations

import ctypes
import hashlib
import math
from collections.abc import Hashable, Iterator, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from gibbous.lanes import jit
from gibbous.lanes.code import Code
from gibbous.lanes.schema import Field, FieldRole
from gibbous.lanes.targets import Target
from gibbous.lanes.values import INTEGER, POINTER, REAL, SHORT, Memory, Operand, Value
from gibbous.tracing import traceably

_ARGUMENTS = 4
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, *[ctypes.c_int64] * _ARGUMENTS)
_CACHE_LINE = 64
_WORTH_SHARING = 100_000  # Elements.

Workspaces = MutableMapping[Hashable, NDArray[Any]]


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float64) -> NDArray[Any]:
    """An array of 8-byte numbers in which no vector straddles two cache lines."""
    size = math.prod(shape)
    padded: NDArray[Any] = np.zeros(size + _CACHE_LINE // 8, dtype)
    skipped = -padded.ctypes.data % _CACHE_LINE // 8
    return padded[skipped : skipped + size].reshape(shape)


@dataclass(frozen=True)
class _Workspace:
    key: Hashable
    size: int
    dtype: type


class Part(NamedTuple):
    """One of the parts of a loop, which may run at the same time as the others."""

    number: Value
    among: int
    loop: Hashable


class Passing(NamedTuple):
    """The key of a workspace that holds nothing from one sweep to the next."""

    key: Hashable
    owner: Hashable = None


class Function(Code):
    """A function that Python, or another such function, calls with up to four integers.

    It returns 0, or the status that it stopped with.
    """

    def __init__(self, program: Program, name: str) -> None:
        signature = ir.FunctionType(INTEGER, [POINTER] + [INTEGER] * _ARGUMENTS)
        self._function = ir.Function(program.module, signature, name)
        self._function.attributes.add("noinline")
        # Otherwise a loop's speed depends on whether its spilled vectors straddle cache lines.
        self._function.attributes.alignstack = max(8 * program.target.width, 16)
        super().__init__(self._function, program.target.width)
        self.program = program
        self._workspaces: dict[Hashable, Value] = {}
        self.row_work: list[float] = []  # If it takes a run of rows: for one, metered apart.
        self.part: Part | None = None
        self._slots, *self.arguments = (Value(self, x) for x in self._function.args)

    def _slot(self, content: Any, kind: Any) -> Value:
        """Loaded on entry, so that no loop loads it again."""
        self.program.slots.append(content)
        slots = Memory(self._slots, kind, False, is_constant=True)
        self.builder, body = self.entry, self.builder
        with self.meter.repeated(0):
            value = slots[len(self.program.slots) - 1]
        self.builder = body
        return value

    def number(self, value: float) -> Value:
        """A uniform integer or real that may differ between data sets."""
        if isinstance(value, int):
            return self._slot(value, INTEGER).typically(value)
        return self._slot(traceably(np.float64, value), REAL)

    def table(self, array: NDArray[Any]) -> Memory:
        """A read-only array, flattened, that all chains share. Integers must fit in 32 bits."""
        dtype, kind = (np.float64, REAL) if array.dtype.kind == "f" else (np.int32, SHORT)
        pointer = self._slot(traceably(np.ascontiguousarray, array, dtype), POINTER)
        return Memory(pointer, kind, False, is_constant=True)

    def column(self, array: NDArray[Any]) -> Memory:
        """A `table` that nothing will change. Large ones that are equal share their memory."""
        if array.size >= _WORTH_SHARING and isinstance(array, np.ndarray):
            array = np.ascontiguousarray(array)
            key = array.dtype, hashlib.sha256(array.data).digest()
            array = self.program.columns.setdefault(key, array)
        return self.table(array)

    @contextmanager
    def loop_over_run(self, ends: NDArray[Any], k: Value, skip: int = 0) -> Iterator[Value]:
        """Loop from `ends[k] + skip` up to `ends[k + 1]`."""
        table, length = self.table(ends), (ends[-1] - ends[0]) / max(len(ends) - 1, 1)
        with self.loop(table[k + 1].typically(length), table[k].typically(0) + skip) as index:
            yield index

    def field(self, field: Field) -> Memory:
        """Return the memory of a declared field, which all functions and Python share."""
        if self.program.fields.setdefault(field.name, field) != field:
            raise ValueError(f"{field} is also declared as {self.program.fields[field.name]}")
        return self.workspace(field.size, field.name, field.is_integer)

    def field_of_part(self, field: Field) -> Memory:
        """Return a field, or within a part of a parallel loop a scratch copy for that part."""
        if self.part is None:
            return self.field(field)
        return self.own_workspace(field.size, field.name, field.is_integer)

    def scratch(self, size: int) -> Memory:
        """Return unnamed working memory, which holds nothing from one sweep to the next."""
        return self.own_workspace(size, Passing(object()))

    def workspace(self, size: int, key: Hashable = None, integers: bool = False) -> Memory:
        """A varying array. Functions share it, and Python can reach it, through its key."""
        if key is None:
            return self.own_workspace(size, object(), integers)
        wanted = _Workspace(key, size, np.uint64 if integers else np.float64)
        if wanted.key not in self._workspaces:
            self._workspaces[wanted.key] = self._slot(wanted, POINTER)
        return Memory(self._workspaces[wanted.key], INTEGER if integers else REAL, True)

    def own_workspace(self, size: int, key: Hashable, integers: bool = False) -> Memory:
        """Each part of a loop has its own. They lie end to end, in one passing workspace."""
        if self.part is None:
            return self.workspace(size, key, integers)
        number, count, loop = self.part
        return self.workspace(size * count, Passing(key, loop), integers) + number * self.number(
            size
        )

    def memory_at(self, address: Value) -> Memory:
        """The varying reals at an address that was passed as an argument."""
        return Memory(Value(self, self.builder.inttoptr(address.ir, POINTER)), REAL, True)

    def integers_at(self, address: Value) -> Memory:
        """The same for uniform integers."""
        return replace(self.memory_at(address), kind=INTEGER, is_varying=False)

    def stop_if(self, condition: Value, status: Operand) -> None:
        with self.when(condition, likely=False):
            self.builder.ret(self.convert(status, INTEGER).ir)

    def call(self, other: Function, *arguments: Operand) -> None:
        """Run another function, and stop if it stops."""
        self.meter.add(other.meter.work + 10)
        self._stop_with(self._call(other._function, self._slots.ir, arguments))

    def call_linked(self, handle: Value, *arguments: Operand) -> None:
        """Run a function of another program, given the `handle` that it has when linked."""
        self._stop_with(self.status_of_linked(self.integers_at(handle), *arguments))

    def handle_of(self, other: Function) -> list[Value]:
        """The two words that a handle points at."""
        pointers = other._function, self._slots.ir
        return [Value(self, self.builder.ptrtoint(x, INTEGER)) for x in pointers]

    def status_of_linked(self, words: Memory, *arguments: Operand) -> Value:
        entry = self.builder.inttoptr(words[0].ir, self._function.type)
        return self._call(entry, self.builder.inttoptr(words[1].ir, POINTER), arguments)

    def _call(self, function: Any, slots: Any, arguments: Sequence[Operand]) -> Value:
        padded = [self.convert(x, INTEGER).ir for x in (*arguments, *[0] * _ARGUMENTS)]
        return Value(self, self.builder.call(function, [slots, *padded[:_ARGUMENTS]]))

    def _stop_with(self, status: Value) -> None:
        self.stop_if(status > 0, status)


class Program:
    """Functions for one target. Define them, `compile`, then `link` for each group of chains."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.module = ir.Module()
        self.slots: list[Any] = []
        self.fields: dict[str, Field] = {}
        self.works: dict[Hashable, list[float]] = {}  # Of blocks that were metered apart.
        self.columns: dict[Hashable, NDArray[Any]] = {}
        self.most_parts = 1  # Of a loop: the threads that one group of chains can keep busy.

    @contextmanager
    def function(self, name: str | None = None) -> Iterator[Function]:
        """Define a function. Only one that Python will call needs a name."""
        function = Function(self, name or self.module.get_unique_name("part"))
        yield function
        function.builder.ret(INTEGER(0))

    def workspaces(self) -> dict[Hashable, int]:
        """The size of each that is not passing, in the order in which they were first asked for."""
        sizes: dict[Hashable, int] = {}
        for wanted in (x for x in self.slots if isinstance(x, _Workspace)):
            field = self.fields.get(wanted.key)  # type: ignore[call-overload]
            if not isinstance(wanted.key, Passing) and not (
                field and field.role is FieldRole.SCRATCH
            ):
                sizes.setdefault(wanted.key, wanted.size)
        return sizes

    def assembly(self) -> str:
        return jit.assembly(str(self.module), self.target)

    def compile(self) -> Executable:
        return Executable(jit.load(str(self.module), self.target), self.slots, self.target.width)


@dataclass(frozen=True)
class Executable:
    """A compiled program with its tables."""

    machine_code: jit.MachineCode
    slots: list[Any]
    width: int

    def link(self, name: str, workspaces: Workspaces) -> Linked:
        """Tie a function to one group's workspaces, of shape (size, width), adding any missing."""
        words, wanted = self._words
        words, arrays = words.copy(), []
        for workspace, positions in wanted.items():
            if workspace.key not in workspaces:
                shape = (workspace.size, self.width)
                workspaces[workspace.key] = aligned_zeros(shape, workspace.dtype)
            arrays.append(workspaces[workspace.key])
            words[positions] = arrays[-1].ctypes.data
        return Linked(self.machine_code, name, words, (self, arrays))

    @cached_property
    def _words(self) -> tuple[NDArray[np.int64], dict[_Workspace, list[int]]]:
        """The slots that all groups share, and the positions of the others."""
        words, wanted = np.zeros(len(self.slots), np.int64), dict[_Workspace, list[int]]()
        for position, content in enumerate(self.slots):
            if isinstance(content, _Workspace):
                wanted.setdefault(content, []).append(position)
            elif isinstance(content, np.ndarray):
                words[position] = content.ctypes.data
            else:
                (words if isinstance(content, int) else words.view(np.float64))[position] = content
        return words, wanted


class Linked:
    """A compiled function with its slots filled in. Calling it releases the GIL."""

    def __init__(
        self, code: jit.MachineCode, name: str, slots: NDArray[np.int64], keeps_alive: object
    ) -> None:
        entry = code.address(name)
        self._run, self._slots = _SIGNATURE(entry), slots.ctypes.data
        words = np.array([entry, self._slots], np.int64)
        self.handle: int = words.ctypes.data
        self._code, self._table, self._keeps_alive = code, slots, (words, keeps_alive)

    def sibling(self, name: str) -> Linked:
        """Another function of the same program, with the same slots."""
        return Linked(self._code, name, self._table, self._keeps_alive)

    def __call__(self, *arguments: int) -> int:
        return int(self._run(self._slots, *arguments, *[0] * (_ARGUMENTS - len(arguments))))
