"""Values, variables and memory of generated code. Operating on them emits instructions.

A value is a real (a double), an integer (64 bits) or a mask (true or false). It is either
*uniform*, one number for all chains, or *varying*, a vector with a lane for each chain. An
operation on both kinds broadcasts the uniform side. Python numbers take the kind of their partner.
"""

from __future__ import annotations

import functools
import operator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from llvmlite import ir

if TYPE_CHECKING:
    from gibbous.lanes.code import Code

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
        self.typical = typical
        return self

    @property
    def is_varying(self) -> bool:
        return isinstance(self.ir.type, ir.VectorType)

    @property
    def kind(self) -> Any:
        return self.ir.type.element if self.is_varying else self.ir.type

    def _arithmetic(self, integer: str, real: str, a: Operand, b: Operand) -> Value:
        x, y = self.code.alike(a, b)
        builder = self.code.builder
        if x.kind == REAL:  # Fusing a multiply with an add is the only liberty that LLVM gets.
            return Value(self.code, getattr(builder, real)(x.ir, y.ir, flags=["contract"]))
        is_known = x.typical is not None and y.typical is not None
        typical = getattr(operator, integer)(x.typical, y.typical) if is_known else None
        return Value(self.code, getattr(builder, integer)(x.ir, y.ir), typical)

    def _bitwise(self, operation: str, other: Operand) -> Value:
        x, y = self.code.alike(self, other)
        return Value(self.code, getattr(self.code.builder, operation)(x.ir, y.ir))

    def _compare(self, relation: str, other: Operand) -> Value:
        """Any comparison with NaN is false."""
        x, y = self.code.alike(self, other)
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
        """For integers that are not negative."""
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
        """Shifts in zeros."""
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
        return self._compare("==", other)

    def __bool__(self) -> bool:
        raise TypeError("the truth of a lane value is known only when the code runs")

    def is_nan(self) -> Value:
        return ~self.equals(self)

    def is_finite(self) -> Value:
        return abs(self) < float("inf")

    def select(self, yes: Operand, no: Operand) -> Value:
        """`yes` where this mask is true and `no` elsewhere. Two Python numbers give reals."""
        x, y = self.code.alike(yes, no)
        if self.is_varying:
            x, y = x.varying(), y.varying()
        return Value(self.code, self.code.builder.select(self.ir, x.ir, y.ir))

    def lane_bits(self) -> Value:
        """A uniform integer with bit k set if this mask is true in lane k."""
        builder, bits = self.code.builder, ir.IntType(self.code.width)
        return Value(self.code, builder.zext(builder.bitcast(self.varying().ir, bits), INTEGER))

    def any(self) -> Value:
        return self.lane_bits() > 0 if self.is_varying else self

    def all(self) -> Value:
        return ~(~self).any()

    def varying(self) -> Value:
        if self.is_varying:
            return self
        builder, width = self.code.builder, self.code.width
        first = builder.insert_element(vector_of(self.kind, width)(None), self.ir, SHORT(0))
        return Value(self.code, builder.shuffle_vector(first, first, _zeros(SHORT, width)))

    def _cast(self, instruction: str, kind: Any) -> Value:
        cast = getattr(self.code.builder, instruction)
        return Value(self.code, cast(self.ir, self.code.type_of(kind, self.is_varying)))

    def to_real(self) -> Value:
        if self.kind == MASK:
            return self.select(1.0, 0.0)
        return self if self.kind == REAL else self._cast("sitofp", REAL)

    def to_integer(self) -> Value:
        """Rounds towards zero. A real must be known to fit: clamp it first."""
        if self.kind == INTEGER:
            return self
        return self._cast("fptosi" if self.kind == REAL else "zext", INTEGER)

    def bits(self) -> Value:
        """The integer with the same 64 bits as this real."""
        return self._cast("bitcast", INTEGER)

    def from_bits(self) -> Value:
        return self._cast("bitcast", REAL)


def sqrt(x: Value) -> Value:
    return x.code.intrinsic("sqrt", x)


def floor(x: Value) -> Value:
    return x.code.intrinsic("floor", x)


def multiply_add(x: Value, factor: Operand, term: Operand) -> Value:
    """x * factor + term for a real `x`, in one instruction where the processor has it."""
    others = (x.code.convert(y, x.ir.type) for y in (factor, term))
    return x.code.intrinsic("fmuladd", x, *others)


def minimum(x: Value, bound: Operand) -> Value:
    """The smaller of the two; NaN if `x` is NaN."""
    return (x > bound).select(bound, x)


def maximum(x: Value, bound: Operand) -> Value:
    """The larger of the two; NaN if `x` is NaN."""
    return (x < bound).select(bound, x)


def clamp(x: Value, lower: Operand, upper: Operand) -> Value:
    """The nearest value within the bounds, and `lower` for NaN, so it is safe as an index."""
    return minimum((x > lower).select(x, lower), upper)


class Variable:
    """A local that can change. It keeps the kind and the variability of its first value."""

    def __init__(self, initial: Value) -> None:
        self._code, self._type = initial.code, initial.ir.type
        self._slot = initial.code.entry.alloca(self._type)
        self.set(initial)

    @property
    def value(self) -> Value:
        with self._code.meter.repeated(0):  # It will be in a register.
            return Value(self._code, self._code.builder.load(self._slot, typ=self._type))

    def set(self, value: Operand, where: Value | None = None) -> None:
        if where is not None:
            value = where.select(value, self.value)
        self._code.builder.store(self._code.convert(value, self._type).ir, self._slot)

    def add(self, amount: Operand) -> None:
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
        """The same array from a uniform offset on."""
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
        """Of the first element: a uniform value, for one that is the same in every lane."""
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
