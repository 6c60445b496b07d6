"""`Term`: what a user computes with. It behaves as a NumPy array whose values come later."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from gibbous.algebra.expressions import Array
from gibbous.algebra.printing import text
from gibbous.errors import did_you_mean
from gibbous.read.python import operations
from gibbous.read.python.axes import described
from gibbous.read.python.indexing import indexed
from gibbous.read.python.operations import ARRAY_FUNCTIONS, UFUNCS, AxisChoice
from gibbous.read.python.places import fault
from gibbous.read.python.tensors import Symbolic, Tensor, elementwise

Operand: TypeAlias = "Term | ArrayLike | Sequence[Operand]"


def _operator(name: str, is_reflected: bool = False) -> Callable[[Term, Operand], Term]:
    def method(self: Term, other: Operand) -> Term:
        return Term(elementwise(UFUNCS[name], *(self, other)[:: -1 if is_reflected else 1]))

    return method


class Term(Symbolic):
    """A variable, some data, or a function of those. Operators and indexing work as in NumPy."""

    # So that pandas and xarray leave `other * term` to it.
    __pandas_priority__ = 10_000
    dtype = np.dtype(float)

    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __floordiv__, __rfloordiv__ = _operator("floor_divide"), _operator("floor_divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__, __rand__ = _operator("logical_and"), _operator("logical_and", True)
    __or__, __ror__ = _operator("logical_or"), _operator("logical_or", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Term:
        return Term(elementwise(UFUNCS["negative"], self))

    def __pos__(self) -> Term:
        return self

    def __abs__(self) -> Term:
        return Term(elementwise(UFUNCS["absolute"], self))

    def __invert__(self) -> Term:
        return Term(elementwise(UFUNCS["logical_not"], self))

    def __matmul__(self, other: Operand) -> Term:
        return Term(operations.matmul(self, other))

    def __rmatmul__(self, other: Operand) -> Term:
        return Term(operations.matmul(other, self))

    def __getitem__(self, key: Any) -> Term:
        return Term(indexed(self._tensor, key))

    def __setitem__(self, key: Any, value: Any) -> None:
        cure = 'To define an array in parts, make it with array("x", dims=...).'
        raise fault("the elements of this term are defined already", cure)

    @property
    def shape(self) -> tuple[int, ...]:
        """Return the length of each axis, with the present data."""
        return tuple(axis.size for axis in self._tensor.axes)

    @property
    def ndim(self) -> int:
        """Return the number of axes."""
        return len(self.shape)

    @property
    def dims(self) -> tuple[str | None, ...]:
        """Return the plate of each axis, or None for one that has none."""
        return tuple(axis.plate for axis in self._tensor.axes)

    @property
    def T(self) -> Term:
        """Return the term with its axes reversed."""
        return Term(operations.transpose(self))

    def sum(self, axis: AxisChoice = None, *, keepdims: bool = False) -> Term:
        """Return the sum along some axes, or over all the elements."""
        return Term(operations.reduction("add", self, axis, keepdims))

    def prod(self, axis: AxisChoice = None, *, keepdims: bool = False) -> Term:
        """Return the product along some axes, or of all the elements."""
        return Term(operations.reduction("multiply", self, axis, keepdims))

    def min(self, axis: AxisChoice = None, *, keepdims: bool = False) -> Term:
        """Return the least value along some axes, or of all the elements."""
        return Term(operations.reduction("min", self, axis, keepdims))

    def max(self, axis: AxisChoice = None, *, keepdims: bool = False) -> Term:
        """Return the greatest value along some axes, or of all the elements."""
        return Term(operations.reduction("max", self, axis, keepdims))

    def mean(self, axis: AxisChoice = None, *, keepdims: bool = False) -> Term:
        """Return the mean along some axes, or of all the elements."""
        return Term(operations.mean(self, axis, keepdims))

    def std(self, axis: AxisChoice = None, *, ddof: int = 0, keepdims: bool = False) -> Term:
        """Return the standard deviation along some axes, dividing by the count less `ddof`."""
        return Term(operations.deviation(self, axis, ddof, keepdims))

    def __len__(self) -> int:
        if not self.shape:
            raise fault("a single number has no length", "Give the variable dims= or shape=.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Term]:
        return (self[k] for k in range(len(self)))

    def __repr__(self) -> str:
        x, axes = self._tensor.expression, self._tensor.axes
        name = getattr(x.body, "name", "") if isinstance(x, Array) else text(x)
        return f"<Term {'' if '#' in name else name} {described(axes)}>".replace("  ", " ")

    def __bool__(self) -> NoReturn:
        raise fault(
            "a term has no value yet, so Python cannot branch on it",
            "For if, write math.where(test, a, b); for and, or and not, write &, | and ~; "
            "for min and max, math.minimum and math.maximum.",
        )

    def __float__(self) -> NoReturn:
        cure = "Use the functions of gibbous.math or NumPy, not those of Python's math."
        raise fault("a term has no value yet, so it cannot become a number", cure)

    def __index__(self) -> NoReturn:
        cure = "To index an array by it, make that a term too: math.constant(array)[index]."
        raise fault("a term has no value yet, so it cannot become an integer", cure)

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise fault(
            "a term has no value yet, so it cannot become a NumPy array",
            "Make the other operand a term too, as in math.constant(array)[index] or "
            "math.constant(frame) @ beta. To join terms, use math.stack.",
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Term:
        name = ufunc.__name__ + f".{method}" * (method != "__call__")
        if "out" in options:
            raise fault("a NumPy array cannot hold a term", "Write x = x + term, not x += term.")
        if name == "matmul":
            return Term(operations.matmul(*inputs))
        if name not in UFUNCS or options:
            raise _unsupported(name, UFUNCS)
        return Term(elementwise(UFUNCS[name], *inputs))

    def __array_function__(
        self, function: Any, types: Any, arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> Term:
        name = function.__name__
        try:
            inspect.signature(ARRAY_FUNCTIONS[name]).bind(*arguments, **options)
        except (KeyError, TypeError):
            raise _unsupported(name, ARRAY_FUNCTIONS) from None
        return Term(ARRAY_FUNCTIONS[name](*arguments, **options))


def _unsupported(name: str, known: Mapping[str, Any]) -> Exception:
    cure = did_you_mean(name, known) + "The manual's page on Python lists those that do."
    return fault(f"{name} does not work on terms{' with these options' * (name in known)}", cure)
