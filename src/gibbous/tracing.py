"""Recording all that NumPy code makes of some arrays, to do it again for other values.

A `Traced` value stands in for an array, and gives nothing away unnoticed. Whatever NumPy computes
from it is traced in turn, and whatever Python learns of it, such as a shape or the truth of a test,
becomes a *guard*. If other arrays pass every guard, then the code would have taken the same path
with them, and built the same objects but for the traced values in them.
"""

from __future__ import annotations

import copy
import operator
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_MAX_BYTES = 1 << 27  # Of the arrays that one trace keeps.
_METHODS = {"all", "any", "max", "mean", "min", "sum"}
_METHODS |= {"argsort", "astype", "copy", "ravel", "reshape", "searchsorted", "take", "transpose"}


class Untraceable(Exception):
    """The code did what a trace cannot record, or other values have failed a guard."""


class _Step(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    options: dict[str, Any]


class Trace:
    """The steps that NumPy takes from some arrays, with their values. Equal ones are taken once."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.steps: list[_Step | str] = list(arrays)  # A name stands for one of the arrays.
        self.values: list[Any] = [_frozen(x) for x in arrays.values()]
        self.guards: list[int] = []  # The steps whose values Python has seen.
        self.arrays: dict[str, Any] = {name: Traced(self, k) for k, name in enumerate(arrays)}
        self.is_general = True
        self._numbers: dict[Hashable, int] = {}
        self._bytes, self._lock = 0, threading.Lock()

    def apply(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Record a call of a pure function, and return its traced result."""
        key = function, _key(arguments), _key(tuple(options.items()))
        with self._lock:
            if key not in self._numbers:
                step = _Step(function, _mapped(_frozen, arguments), _mapped(_frozen, options))
                self.is_general, was = False, self.is_general  # An exception would tell much.
                value, self.is_general = _taken(step, self.values), was
                self._bytes += sum(x.nbytes for x in (value, *arguments) if type(x) is np.ndarray)
                if self._bytes > _MAX_BYTES:
                    raise Untraceable
                self._numbers[key] = len(self.steps)
                self.values.append(_mapped(_frozen, value))
                self.steps.append(step)
        traced = Traced(self, self._numbers[key])
        value = self.values[traced.number]
        if isinstance(value, tuple | list):
            return tuple(self.apply(operator.getitem, traced, k) for k in range(len(value)))
        # Which cells are missing decides so much that there is no use in tracing it further.
        is_array = isinstance(value, np.ndarray | np.number) and function is not np.isnan
        return traced if is_array else traced.seen()


class Traced(NDArrayOperatorsMixin):
    """Stands in for the value of a step. It cannot be changed in place."""

    def __init__(self, trace: Trace, number: int) -> None:
        self.trace, self.number, value = trace, number, trace.values[number]
        if isinstance(value, np.ndarray | np.generic):
            self.shape, self.ndim, self.size = value.shape, value.ndim, value.size
            self.dtype = value.dtype

    def seen(self) -> Any:
        """Return the value itself, which makes it a guard."""
        if self.number not in self.trace.guards:
            self.trace.guards.append(self.number)
        value = self.trace.values[self.number]
        return value.copy() if getattr(value, "dtype", None) == np.bool_ else value

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if method != "at" and "out" not in options:
            return self.trace.apply(function, *inputs, **options)
        if any(isinstance(x, Traced) for x in options.get("out", inputs[:1])):
            raise Untraceable
        return function(*(x.seen() if isinstance(x, Traced) else x for x in inputs), **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return self.trace.apply(function, *arguments, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in _METHODS:
            return lambda *given, **options: self.trace.apply(_call, self, name, *given, **options)
        return getattr(self.seen(), name)

    def __getitem__(self, index: Any) -> Any:
        return self.trace.apply(operator.getitem, self, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        raise Untraceable

    def __len__(self) -> int:
        return len(self.trace.values[self.number])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.seen(), dtype, copy=copy)

    def __iter__(self) -> Iterator[Any]:
        yield from self.seen()

    def __bool__(self) -> bool:
        return bool(self.trace.apply(bool, self))

    def __float__(self) -> float:
        return float(self.seen())

    def __int__(self) -> int:
        return int(self.seen())

    def __index__(self) -> int:
        return operator.index(self.seen())

    def __format__(self, form: str) -> str:
        return format(self.seen(), form)


def traceably(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a pure function as one step. One such as `np.asarray` would make a guard of it all."""
    for x in arguments:
        if type(x) is Traced:
            return x.trace.apply(function, *arguments)
    return function(*arguments)


class Replay:
    """A trace's steps, taken with other arrays. It raises `Untraceable` if a guard fails."""

    def __init__(self, trace: Trace, arrays: Mapping[str, np.ndarray]) -> None:
        self._trace, self._arrays = trace, arrays
        self._values: list[Any] = []
        self._checked = 0
        self.check()

    def check(self) -> None:
        """Take the steps and check the guards that the trace has gained since the last call."""
        if not (trace := self._trace).is_general:
            raise Untraceable
        with np.errstate(all="ignore"):
            for number in trace.guards[self._checked :]:  # In order, as each may protect the next.
                self._advance(number + 1)
                if _key(self._values[number]) != _key(trace.values[number]):
                    raise Untraceable
                self._checked += 1
            self._advance(len(trace.steps))

    def _advance(self, count: int) -> None:
        for number in range(len(self._values), count):
            step, old = self._trace.steps[number], self._trace.values[number]
            value = self._arrays[step] if isinstance(step, str) else _taken(step, self._values)
            if getattr(value, "shape", None) != getattr(old, "shape", None):
                raise Untraceable
            self._values.append(value)

    def __getitem__(self, x: Any) -> Any:
        """Return what replaces a traced value. Anything else stays as it is."""
        return self._values[x.number] if isinstance(x, Traced) else x

    def each(self, arrays: Any) -> Any:
        """Return a copy of a mapping, of the same type, with its traced values replaced."""
        replaced = copy.copy(arrays)
        for name, values in (arrays or {}).items():
            replaced[name] = self[values]
        return replaced


def _call(array: Any, method: str, /, *arguments: Any, **options: Any) -> Any:
    return getattr(array, method)(*arguments, **options)


def _taken(step: _Step, values: list[Any]) -> Any:
    def filled(x: Any) -> Any:
        if type(x) is Traced:
            return values[x.number]
        return _mapped(filled, x) if type(x) in (tuple, list) else x

    options = step.options and _mapped(filled, step.options)
    return step.function(*map(filled, step.arguments), **options)


def _mapped(change: Callable[[Any], Any], x: Any) -> Any:
    if type(x) is dict:
        return {name: _mapped(change, each) for name, each in x.items()}
    return type(x)([_mapped(change, each) for each in x]) if type(x) in (tuple, list) else change(x)


def _frozen(x: Any) -> Any:
    """Return a read-only copy of an array, so that a step means the same whenever it is taken."""
    if isinstance(x, np.ndarray):
        x = x.copy(order="K")
        x.flags.writeable = False
    return x


def _key(x: Any) -> Any:
    if isinstance(x, Traced):
        return Traced, x.number
    if isinstance(x, np.ndarray | np.generic):
        return x.dtype, x.shape, x.tobytes()
    if isinstance(x, slice):
        return slice, _key((x.start, x.stop, x.step))
    if isinstance(x, tuple | list):
        return type(x), *map(_key, x)
    return type(x), repr(x) if isinstance(x, float) else x
