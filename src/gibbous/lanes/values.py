"""Values, variables, memory and control flow of generated code. Using them emits instructions.

A value is a real (a double), an integer (64 bits) or a mask (true or false). It is either
*uniform*, one number for all chains, or *varying*, a vector with a lane for each chain. An
operation on both kinds broadcasts the uniform side. Python numbers take the kind of their partner.
"""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from llvmlite import ir

from gibbous.lanes.meter import DOUBTFUL_PASS, PASS, Meter

REAL, INTEGER, MASK, POINTER = ir.DoubleType(), ir.IntType(64), ir.IntType(1), ir.PointerType()
SHORT = ir.IntType(32)

Operand: TypeAlias = "Value | float"


# llvmlite spells out each type and constant once for each object, so they are shared.
vector_of = functools.cache(ir.VectorType)


@functools.cache
def _zeros(kind: Any, width: int) -> Any:
    return vector_of(kind, width)([0] * width)


class Value:
    """The result of an instruction, or a constant.

    An integer may have a `typical` value, for counting the work of the loops that it limits.
    """

    __slots__ = ("code", "ir", "typical")

    def __init__(self, code: Code, value: Any, typical: float | None = None) -> None:
        self.code, self.ir, self.typical = code, value, typical
        code.meter.count(value)

    def typically(self, typical: float) -> Value:
        """Note the value that this integer usually has, and return it."""
        self.typical = typical
        return self

    @property
    def is_varying(self) -> bool:
        """Say whether it has a lane for each chain."""
        return isinstance(self.ir.type, ir.VectorType)

    @property
    def kind(self) -> Any:
        """The type of one lane: `REAL`, `INTEGER` or `MASK`."""
        return self.ir.type.element if self.is_varying else self.ir.type

    def _arithmetic(self, integer: str, real: str, a: Operand, b: Operand) -> Value:
        x, y = self.code.promoted(a, b)
        builder = self.code.builder
        if x.kind == REAL:  # Fusing a multiply with an add is the only liberty that LLVM gets.
            return Value(self.code, getattr(builder, real)(x.ir, y.ir, flags=["contract"]))
        is_known = x.typical is not None and y.typical is not None
        typical = getattr(operator, integer)(x.typical, y.typical) if is_known else None
        return Value(self.code, getattr(builder, integer)(x.ir, y.ir), typical)

    def _bitwise(self, operation: str, other: Operand) -> Value:
        x, y = self.code.promoted(self, other)
        return Value(self.code, getattr(self.code.builder, operation)(x.ir, y.ir))

    def _compare(self, relation: str, other: Operand) -> Value:
        """Emit a comparison, which is false wherever either side is NaN."""
        x, y = self.code.promoted(self, other)
        builder = self.code.builder
        compare = builder.fcmp_ordered if x.kind == REAL else builder.icmp_signed
        return Value(self.code, compare(relation, x.ir, y.ir))

    def __add__(self, other: Operand) -> Value:
        return self._arithmetic("add", "fadd", self, other)

    def __sub__(self, other: Operand) -> Value:
        return self._arithmetic("sub", "fsub", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return self._arithmetic("sub", "fsub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return self._arithmetic("mul", "fmul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Operand) -> Value:
        return self._arithmetic("", "fdiv", self.to_real(), other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self._arithmetic("", "fdiv", other, self.to_real())

    def __floordiv__(self, other: Operand) -> Value:
        """Divide integers that are not negative."""
        return self._bitwise("udiv", other)

    def __mod__(self, other: Operand) -> Value:
        return self._bitwise("urem", other)

    def __neg__(self) -> Value:
        return Value(self.code, self.code.builder.fneg(self.ir)) if self.kind == REAL else 0 - self

    def __abs__(self) -> Value:
        return self.code.intrinsic("fabs", self)

    def __and__(self, other: Operand) -> Value:
        return self._bitwise("and_", other)

    def __or__(self, other: Operand) -> Value:
        return self._bitwise("or_", other)

    def __xor__(self, other: Operand) -> Value:
        return self._bitwise("xor", other)

    def __lshift__(self, other: Operand) -> Value:
        return self._bitwise("shl", other)

    def __rshift__(self, other: Operand) -> Value:
        """Shift right, filling with zeros."""
        return self._bitwise("lshr", other)

    def __invert__(self) -> Value:
        return self ^ (True if self.kind == MASK else -1)

    def __lt__(self, other: Operand) -> Value:
        return self._compare("<", other)

    def __le__(self, other: Operand) -> Value:
        return self._compare("<=", other)

    def __gt__(self, other: Operand) -> Value:
        return self._compare(">", other)

    def __ge__(self, other: Operand) -> Value:
        return self._compare(">=", other)

    def equals(self, other: Operand) -> Value:
        """Return a mask of where the two are equal. `==` keeps Python's own meaning."""
        return self._compare("==", other)

    def __bool__(self) -> bool:
        raise TypeError("the truth of a lane value is known only when the code runs")

    def is_nan(self) -> Value:
        """Return a mask of where it is NaN."""
        return ~self.equals(self)

    def is_finite(self) -> Value:
        """Return a mask of where it is neither infinite nor NaN."""
        return abs(self) < float("inf")

    def select(self, yes: Operand, no: Operand) -> Value:
        """Return `yes` where this mask is true and `no` elsewhere. Python numbers give reals."""
        x, y = self.code.promoted(yes, no)
        if self.is_varying:
            x, y = x.varying(), y.varying()
        return Value(self.code, self.code.builder.select(self.ir, x.ir, y.ir))

    def lane_bits(self) -> Value:
        """Return a uniform integer with bit k set if this mask is true in lane k."""
        builder, bits = self.code.builder, ir.IntType(self.code.width)
        return Value(self.code, builder.zext(builder.bitcast(self.varying().ir, bits), INTEGER))

    def any(self) -> Value:
        """Return a uniform mask of whether this one is true in some lane."""
        return self.lane_bits() > 0 if self.is_varying else self

    def all(self) -> Value:
        """Return a uniform mask of whether this one is true in every lane."""
        return ~(~self).any()

    def varying(self) -> Value:
        """Broadcast it to every lane, unless it is varying already."""
        if self.is_varying:
            return self
        builder, width = self.code.builder, self.code.width
        first = builder.insert_element(vector_of(self.kind, width)(None), self.ir, SHORT(0))
        return Value(self.code, builder.shuffle_vector(first, first, _zeros(SHORT, width)))

    def _cast(self, instruction: str, kind: Any) -> Value:
        cast = getattr(self.code.builder, instruction)
        return Value(self.code, cast(self.ir, self.code.type_of(kind, self.is_varying)))

    def to_real(self) -> Value:
        """Convert it to a real. A mask gives 0 or 1."""
        if self.kind == MASK:
            return self.select(1.0, 0.0)
        return self if self.kind == REAL else self._cast("sitofp", REAL)

    def to_integer(self) -> Value:
        """Round it towards zero. A real must be known to fit, so clamp it first."""
        if self.kind == INTEGER:
            return self
        return self._cast("fptosi" if self.kind == REAL else "zext", INTEGER)

    def bits(self) -> Value:
        """Return the integer with the same 64 bits as this real."""
        return self._cast("bitcast", INTEGER)

    def from_bits(self) -> Value:
        """Return the real with the same 64 bits as this integer."""
        return self._cast("bitcast", REAL)


def sqrt(x: Value) -> Value:
    """Return the square root."""
    return x.code.intrinsic("sqrt", x)


def floor(x: Value) -> Value:
    """Round a real down."""
    return x.code.intrinsic("floor", x)


def multiply_add(x: Value, factor: Operand, term: Operand) -> Value:
    """Return x * factor + term for a real `x`, in one instruction if the processor can."""
    others = (x.code.convert(y, x.ir.type) for y in (factor, term))
    return x.code.intrinsic("fmuladd", x, *others)


def minimum(x: Value, bound: Operand) -> Value:
    """Return the smaller of the two, or NaN if `x` is NaN."""
    return (x > bound).select(bound, x)


def maximum(x: Value, bound: Operand) -> Value:
    """Return the larger of the two, or NaN if `x` is NaN."""
    return (x < bound).select(bound, x)


def clamp(x: Value, lower: Operand, upper: Operand) -> Value:
    """Return the nearest value within the bounds. NaN gives `lower`, so it is a safe index."""
    return minimum((x > lower).select(x, lower), upper)


class Variable:
    """A local that can change. It keeps the kind and the variability of its first value."""

    def __init__(self, initial: Value) -> None:
        self._code, self._type = initial.code, initial.ir.type
        self._slot = initial.code.entry.alloca(self._type)
        self.set(initial)

    @property
    def value(self) -> Value:
        """Return what it holds at this point of the code."""
        with self._code.meter.repeated(0):  # It will be in a register.
            return Value(self._code, self._code.builder.load(self._slot, typ=self._type))

    def set(self, value: Operand, where: Value | None = None) -> None:
        """Store a value, in all the lanes or only `where` a mask is true."""
        if where is not None:
            value = where.select(value, self.value)
        self._code.builder.store(self._code.convert(value, self._type).ir, self._slot)

    def add(self, amount: Operand) -> None:
        """Add an amount to it."""
        self.set(self.value + amount)


@dataclass(frozen=True)
class Memory:
    """An array: of one number for each element, or of a vector laid out `[element][lane]`.

    Nothing here checks an index. With a varying index each lane reaches its own element.
    """

    pointer: Value
    kind: Any
    is_varying: bool
    is_constant: bool = False

    def __add__(self, offset: Operand) -> Memory:
        """Return the same array from a uniform offset on."""
        if not isinstance(offset, Value) and offset == 0:
            return self
        code = self.pointer.code
        address = code.builder.gep(
            self.pointer.ir, [code.convert(offset, INTEGER).ir], source_etype=self._element
        )
        return Memory(Value(code, address), self.kind, self.is_varying, self.is_constant)

    @property
    def _element(self) -> Any:
        return self.pointer.code.type_of(self.kind, self.is_varying)

    def __getitem__(self, index: Operand) -> Value:
        code = self.pointer.code
        if isinstance(index, Value) and index.is_varying:
            return self._gather(index)
        alignment = 4 if self.kind == SHORT else 8
        loaded = code.builder.load((self + index).pointer.ir, typ=self._element, align=alignment)
        if self.is_constant:
            loaded.set_metadata("invariant.load", code.builder.module.add_metadata([]))
        return Value(code, code.builder.sext(loaded, INTEGER) if self.kind == SHORT else loaded)

    def __setitem__(self, index: Operand, value: Operand) -> None:
        code = self.pointer.code
        stored = code.convert(value, self._element).ir
        code.meter.add(2)
        if isinstance(index, Value) and index.is_varying:
            for lane, address in enumerate(self._lane_addresses(index)):
                code.builder.store(code.builder.extract_element(stored, SHORT(lane)), address)
        else:
            code.builder.store(stored, (self + index).pointer.ir, align=8)

    def first_lane(self) -> Value:
        """Load the first element as a uniform value, if it is the same in every lane."""
        return replace(self, is_varying=False)[0]

    def _gather(self, index: Value) -> Value:
        # Plain loads, because gather instructions are missing or slower on many processors.
        code = self.pointer.code
        result = code.type_of(self.kind, True)(None)
        for lane, address in enumerate(self._lane_addresses(index)):
            loaded = code.builder.load(address, typ=self.kind)
            result = code.builder.insert_element(result, loaded, SHORT(lane))
        return Value(code, result)

    def _lane_addresses(self, index: Value) -> list[Any]:
        code = self.pointer.code
        numbers = replace(self, is_varying=False)
        addresses = []
        code.meter.add(12)  # The same at every width, so that a count decides the same on any.
        with code.meter.repeated(0):
            for lane in range(code.width):
                position = Value(code, code.builder.extract_element(index.ir, SHORT(lane)))
                offset = position * code.width + lane if self.is_varying else position
                addresses.append((numbers + offset).pointer.ir)
        return addresses


class _Literal(ir.Value):  # type: ignore[misc]
    """A constant in LLVM's own spelling. llvmlite would write a vector out lane by lane."""

    def __init__(self, type_: Any, text: str) -> None:
        self.type, self._text = type_, text

    def get_reference(self) -> str:
        return self._text


class Code:
    """The builder of one function's body: its constants, branches and loops."""

    def __init__(self, function: Any, width: int) -> None:
        self.width, self.meter = width, Meter()
        # Where this is set, short routines are written out in place: faster, but more to compile.
        self.is_hot = False
        first, start = function.append_basic_block(), function.append_basic_block()
        self.entry = ir.IRBuilder(first)
        self.entry.position_before(self.entry.branch(start))
        self.builder = ir.IRBuilder(start)

    def type_of(self, kind: Any, varying: bool) -> Any:
        """Return LLVM's type for a uniform or a varying value of some kind."""
        return vector_of(kind, self.width) if varying else kind

    def real(self, x: float) -> Value:
        """Return a varying real constant."""
        return self.convert(x, self.type_of(REAL, True))

    def mask(self, truth: bool) -> Value:
        """Return a varying mask that is the same in every lane."""
        return self.convert(truth, self.type_of(MASK, True))

    def integer(self, n: int) -> Value:
        """Return a uniform integer constant."""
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

    def promoted(self, a: Operand, b: Operand) -> tuple[Value, Value]:
        """Convert two operands to one type."""
        values = [x for x in (a, b) if isinstance(x, Value)]
        real = isinstance(a, float) or isinstance(b, float) or any(x.kind == REAL for x in values)
        kind = REAL if real or not values else values[0].kind
        type_ = self.type_of(kind, any(x.is_varying for x in values))
        return self.convert(a, type_), self.convert(b, type_)

    def external(self, name: str, result: Any, *parameters: Any) -> Any:
        """Declare a function that LLVM or this process supplies."""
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
        """Set the first elements of an array to 0."""
        with self.loop(count) as k:
            memory[k] = 0.0

    def copy(self, source: Memory, target: Memory, count: Operand) -> None:
        """Copy the first elements of one array to another."""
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
