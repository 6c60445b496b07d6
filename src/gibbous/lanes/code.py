"""The builder of one function: constants, branches, loops and calls of shared routines."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ParamSpec, TypeVar, cast

from llvmlite import ir

from gibbous.lanes.meter import DOUBTFUL_PASS, PASS, Meter
from gibbous.lanes.values import (
    INTEGER,
    MASK,
    REAL,
    SHORT,
    Memory,
    Operand,
    Value,
    Variable,
    vector_of,
)

P = ParamSpec("P")
R = TypeVar("R", Value, None)


class _Literal(ir.Value):  # type: ignore[misc]
    """A constant in LLVM's own spelling. llvmlite would write a vector out lane by lane."""

    def __init__(self, type_: Any, text: str) -> None:
        self.type, self._text = type_, text

    def get_reference(self) -> str:
        return self._text


class Code:
    """Emits the body of one function."""

    def __init__(self, function: Any, width: int) -> None:
        self.width, self.meter = width, Meter()
        # Where this is set, short routines are written out in place: faster, but more to compile.
        self.is_hot = False
        first, start = function.append_basic_block(), function.append_basic_block()
        self.entry = ir.IRBuilder(first)
        self.entry.position_before(self.entry.branch(start))
        self.builder = ir.IRBuilder(start)

    def type_of(self, kind: Any, varying: bool) -> Any:
        return vector_of(kind, self.width) if varying else kind

    def real(self, x: float) -> Value:
        """A varying constant."""
        return self.convert(x, self.type_of(REAL, True))

    def mask(self, truth: bool) -> Value:
        """A varying constant."""
        return self.convert(truth, self.type_of(MASK, True))

    def integer(self, n: int) -> Value:
        """A uniform constant."""
        return self.convert(n, INTEGER)

    def convert(self, x: Operand, type_: Any) -> Value:
        """Widen an operand to a type: from mask or integer to real, from uniform to varying."""
        varying = isinstance(type_, ir.VectorType)
        kind = type_.element if varying else type_
        if isinstance(x, Value):
            x = x.to_real() if kind == REAL else x
            return x.varying() if varying else x
        if kind == REAL:
            text = f"0x{struct.pack('>d', x).hex()}"
        else:
            text = str(bool(x)).lower() if kind == MASK else str(int(x))
        return Value(self, _Literal(type_, f"splat ({kind} {text})" if varying else text), x)

    def alike(self, a: Operand, b: Operand) -> tuple[Value, Value]:
        """Two operands, converted to one type."""
        values = [x for x in (a, b) if isinstance(x, Value)]
        real = isinstance(a, float) or isinstance(b, float) or any(x.kind == REAL for x in values)
        kind = REAL if real or not values else values[0].kind
        type_ = self.type_of(kind, any(x.is_varying for x in values))
        return self.convert(a, type_), self.convert(b, type_)

    def external(self, name: str, result: Any, *parameters: Any) -> Any:
        """The declaration of a function that LLVM or this process supplies."""
        module, signature = self.builder.module, ir.FunctionType(result, parameters)
        return module.globals.get(name) or ir.Function(module, signature, name)

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        """Call one of LLVM's functions from reals to a real, all of one type."""
        type_ = arguments[0].ir.type
        name = f"llvm.{name}.{f'v{self.width}' if arguments[0].is_varying else ''}f64"
        function = self.external(name, type_, *[type_] * len(arguments))
        self.meter.add(12 * name.startswith("llvm.sqrt"))
        return Value(self, self.builder.call(function, [x.ir for x in arguments]))

    def call_by_lane(self, symbol: str, *arguments: Value) -> Value:
        """Call a Cython function of doubles, which takes a trailing `int`, once for each lane."""
        builder = self.builder
        function = self.external(symbol, REAL, *[REAL] * len(arguments), SHORT)
        vectors = [x.to_real().varying().ir for x in arguments]
        result = Variable(self.real(0))
        self.meter.add(5000)
        with self.meter.repeated(0), self.loop(self.width) as lane:
            numbers = [builder.extract_element(vector, lane.ir) for vector in vectors]
            called = builder.call(function, [*numbers, SHORT(0)])
            result.set(Value(self, builder.insert_element(result.value.ir, called, lane.ir)))
        return result.value

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        """Run the block if a uniform condition holds."""
        with (
            self.builder.if_then(condition.ir, likely),
            self.meter.repeated(0.02 if likely is False else 1),
        ):
            yield

    @contextmanager
    def loop(self, stop: Operand, start: Operand = 0) -> Iterator[Value]:
        """Run the block for each uniform integer from `start` up to, but not including, `stop`."""
        builder = self.builder
        counter = Variable(self.convert(start, INTEGER))
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch((counter.value < stop).ir, body, after)
        builder.position_at_end(body)
        first, last = (self.convert(x, INTEGER).typical for x in (start, stop))
        first, last = (0, 1) if first is None or last is None else (first, last)
        with self.meter.repeated(max(last - first, 0)):
            self.meter.add(PASS)
            yield counter.value.typically((first + last - 1) / 2)
        counter.add(1)
        builder.cbranch((counter.value < stop).ir, body, after)
        builder.position_at_end(after)

    def clear(self, memory: Memory, count: Operand) -> None:
        with self.loop(count) as k:
            memory[k] = 0.0

    def copy(self, source: Memory, target: Memory, count: Operand) -> None:
        with self.loop(count) as k:
            target[k] = source[k]

    @contextmanager
    def while_any(self, waiting: Variable, cap: int, typical: float = 1.5) -> Iterator[Value]:
        """Run the block once, then while any lane of a mask is set, at most `cap` times in all.

        The block gets the number of its pass, from 0. It must leave finished lanes as they are,
        so that no chain's result depends on its neighbours.
        """
        builder = self.builder
        passes = Variable(self.integer(0))
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        with self.meter.repeated(typical):
            self.meter.add(DOUBTFUL_PASS)
            yield passes.value
        passes.add(1)
        builder.cbranch((waiting.value.any() & (passes.value < cap)).ir, body, after)
        builder.position_at_end(after)


def routine(emit: Callable[P, R]) -> Callable[P, R]:
    """Make an emitter's code a function of its own, compiled once and called wherever it is used.

    Its arguments are positional: values, memories, or named tuples of those.
    """

    @functools.wraps(emit)
    def call(*arguments: Any) -> Any:
        leaves = list(_leaves(arguments))
        code, module = leaves[0].code, leaves[0].code.builder.module
        passed = [_as_argument(leaf) for leaf in leaves]
        types = [x.ir.type for x in passed]
        name = f"{emit.__module__}.{emit.__name__}({','.join(str(x.ir.type) for x in leaves)})"
        if name not in module.globals:
            returns = emit.__annotations__["return"] != "None"
            result_type = code.type_of(REAL, True) if returns else ir.VoidType()
            function = ir.Function(module, ir.FunctionType(result_type, types), name)
            function.linkage = "internal"
            function.attributes.add("noinline")
            inner = Code(function, code.width)
            inner.is_hot = True
            parameters = (
                Value(inner, x, leaf.typical) if x.type == leaf.ir.type else Value(inner, x) > 0
                for x, leaf in zip(function.args, leaves, strict=True)
            )
            result = cast(Any, emit)(*(_rebuilt(x, parameters) for x in arguments))
            inner.builder.ret(result.varying().ir) if returns else inner.builder.ret_void()
            function.work = inner.meter.work + 10
        function = module.globals[name]
        code.meter.add(function.work)
        called = code.builder.call(function, [x.ir for x in passed])
        return None if function.ftype.return_type == ir.VoidType() else Value(code, called)

    return cast("Callable[P, R]", call)


def on_reals(emit: Callable[P, Value]) -> Callable[P, Value]:
    """Widen an emitter's values and numbers to varying reals, so one routine serves every use."""

    @functools.wraps(emit)
    def call(*arguments: Any) -> Value:
        code = next(x for x in _leaves(arguments) if isinstance(x, Value)).code
        reals = code.type_of(REAL, True)
        widened = (x if isinstance(x, tuple) else code.convert(x, reals) for x in arguments)
        return cast("Callable[..., Value]", emit)(*widened)

    return cast("Callable[P, Value]", call)


def short_routine(emit: Callable[P, Value]) -> Callable[P, Value]:
    """A `routine` that is written out in place where the code is hot."""
    called = routine(emit)

    @functools.wraps(emit)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Value:
        return (emit if next(_leaves(arguments)).code.is_hot else called)(*arguments, **keywords)

    return call


def _as_argument(x: Value) -> Value:
    """On AVX-512, LLVM aborts when a mask of one lane is passed to a function."""
    return x.to_integer() if x.kind == MASK and x.code.width == 1 else x


def _leaves(argument: Any) -> Iterator[Value]:
    if isinstance(argument, tuple):
        for part in argument:
            yield from _leaves(part)
    else:
        yield argument.pointer if isinstance(argument, Memory) else argument


def _rebuilt(argument: Any, parameters: Iterator[Value]) -> Any:
    if isinstance(argument, tuple):
        return type(argument)(*(_rebuilt(part, parameters) for part in argument))
    if isinstance(argument, Memory):
        return replace(argument, pointer=next(parameters))
    return next(parameters)
