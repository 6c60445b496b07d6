"""Comparisons, logic and choices."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gibbous.lanes.values import REAL, Value, floor
from gibbous.primitives.record import Primitive, piecewise_constant

MIN_LOG_MASS = -1e12  # Where rounding moves a log density by 0.0001.


def truth(value: Value) -> Value:
    """Return the mask of the lanes in which a number is not 0. A mask stays as it is."""
    return ~value.equals(0.0) if value.kind == REAL else value


def _test(
    name: str, arguments: str, numpy: Callable[..., Any], lanes: Callable[..., Value], **fields: Any
) -> Primitive:
    def as_numbers(*given: Any) -> Any:
        return np.asarray(numpy(*given), dtype=float)

    fields |= {"lower": 0, "upper": 1, "is_integer": True, "is_test": True, "is_cheap": True}
    return Primitive(name, arguments, as_numbers, lanes, piecewise_constant, **fields)


def _connective(name: str, ufunc: np.ufunc, on_masks: Callable[..., Value]) -> Primitive:
    """Declare `and` or `or`, which take two arguments or more."""
    return _test(
        name,
        "a, b",
        lambda *x: functools.reduce(ufunc, x),
        lambda *x: functools.reduce(on_masks, map(truth, x)),
        python=(f"logical_{name}", f"bitwise_{name}"),
    )


_EQUALS = "1 if they are exactly equal, and otherwise 0"

RECORDS = (
    _test("less", "a, b", np.less, operator.lt, python=("less",)),
    _test("at_most", "a, b", np.less_equal, operator.le, python=("less_equal",)),
    _test(
        "equal",
        "a, b",
        np.equal,
        Value.equals,
        python=("equal",),
        bugs=("equals",),
        meaning=_EQUALS,
    ),
    _test("is_integer", "x", lambda x: np.floor(x) == x, lambda x: floor(x).equals(x)),
    _test("not", "x", np.logical_not, lambda x: ~truth(x), python=("logical_not",)),
    _connective("and", np.logical_and, operator.and_),
    _connective("or", np.logical_or, operator.or_),
    Primitive(
        "ifelse",
        "test, yes, no",
        lambda test, yes, no: np.where(test != 0, yes, no),
        lambda test, yes, no: truth(test).select(yes, no),
        lambda f, y, test, yes, no: (0, f.ifelse(test, 1, 0), f.ifelse(test, 0, 1)),
        bugs=("ifelse",),
        meaning="yes where the test is not 0, and otherwise no",
        is_cheap=True,
    ),
    # A log mass to divide by, or infinity if it is too small for that. It is never printed.
    Primitive(
        "resolved",
        "x",
        lambda x: np.where(x < MIN_LOG_MASS, math.inf, x),
        lambda x: (x < MIN_LOG_MASS).select(math.inf, x),
        lambda f, y, x: (1,),
    ),
)
