"""Values that the data rule out for labels, whatever the other unknowns are.

An animal that is seen was alive, and so it was in each year before. Such labels need no summing
out, and they cut a chain into short pieces, of which many are duplicates. The values are found by
propagating arc consistency: Mackworth, "Consistency in networks of relations" (1977).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce as fold
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import (
    INFINITY,
    ZERO,
    Call,
    Expr,
    Reduce,
    Ref,
    all_of,
    call,
    equal,
    ifelse,
    multiply,
    reduce,
)
from gibbous.model.tables import Integers

Truths = NDArray[np.bool_]

_MAX_ROUNDS = 200  # Stopping early only leaves some values in that could have been ruled out.


class AllowedValues(NamedTuple):
    """The combinations of values that each row of one factor leaves possible."""

    possible: Truths  # A stack of tables.
    kinds: Integers  # The table of each row.
    scopes: Integers  # By axis and row, the element that the axis is over.


def _any_of(tests: Iterable[Expr]) -> Expr:
    return fold(lambda a, b: call("or", a, b), tests)


def _is_zero(x: Expr) -> Expr:
    match x:
        case _ if not x.unknowns:
            return equal(x, 0)
        case Ref(_, indices) if not any(index.unknowns for index in indices):
            return equal(replace(x, is_known=True), 0)  # An unknown element has the value NaN.
        case Call("multiply", factors):
            return _any_of(map(_is_zero, factors))
        case Call("add", terms):
            return all_of(map(_is_zero, terms))
        case Call("ifelse", (test, yes, no)) if not test.unknowns:
            return ifelse(test, _is_zero(yes), _is_zero(no))
    return ZERO


def is_impossible(x: Expr) -> Expr:
    """Return a test of the data that holds only where a log density is -inf in every state."""
    match x:
        case _ if not x.unknowns:
            return equal(x, -INFINITY)
        case Call("log", (inner,)):
            return _is_zero(inner)
        case Call("add", terms):
            return _any_of(map(is_impossible, terms))
        case Call("multiply", factors) if len(varying := [y for y in factors if y.unknowns]) == 1:
            weight = multiply(*(y for y in factors if not y.unknowns))
            return all_of([weight > 0, is_impossible(varying[0])])
        case Call("ifelse", (test, yes, no)):
            sides = is_impossible(yes), is_impossible(no)
            return all_of(sides) if test.unknowns else ifelse(test, *sides)
        case Reduce(domain, body, "add") if not any(y.unknowns for y in domain.parts):
            return reduce("add", domain, is_impossible(body)) > 0
    return ZERO


def rule_out(values: Truths, constraints: Sequence[AllowedValues]) -> None:
    """Strike out each value of an element that no possible entry of some table supports."""
    is_new = np.ones(len(values), bool)
    for _ in range(_MAX_ROUNDS):
        before = values.sum(axis=1)
        for stack, kinds, scopes in constraints:
            rows = np.flatnonzero(is_new[scopes].any(axis=0))
            left, axes = stack[kinds[rows]], range(1, stack.ndim)
            others = [tuple(k for k in axes if k != axis) for axis in axes]
            for axis, elements in enumerate(scopes[:, rows]):
                left &= np.expand_dims(values[elements, : stack.shape[axis + 1]], others[axis])
            for axis, elements in enumerate(scopes[:, rows]):
                row, value = np.nonzero(~left.any(axis=others[axis]))
                values[elements[row], value] = False
        if not (is_new := values.sum(axis=1) < before).any():
            return
