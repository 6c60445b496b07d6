"""Nodes, laws and values in the words of a message, at one row of a table."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Expr, Ref
from gibbous.algebra.origin import first_index
from gibbous.algebra.printing import text
from gibbous.distributions.law import IN_SUPPORT, Condition
from gibbous.errors import abridged, element, number
from gibbous.model.statements import Defines, Stochastic
from gibbous.model.tables import Table

_VALUES_SHOWN = 8


def describe_shape(shape: Sequence[int]) -> str:
    """Put a shape in words, such as "a vector of 3" or "2 by 5"."""
    if len(shape) < 2:
        return f"a vector of {shape[0]}" if shape else "a single number"
    return " by ".join(map(str, shape))


def describe_element(ref: Ref, row: Table) -> str:
    """Write a reference with its indices filled in from one row."""
    drop = 1 - first_index(ref)
    return element(ref.name, [row.evaluate(index).item() - drop for index in ref.indices])


def describe_pass(row: Table) -> str:
    """Say which pass through the loops a row is, in words such as ` (at i = 3)`."""
    values = [f"{c.name} = {v}" for c, v in row.counters.items() if c.name[0] not in "#κ"]
    return f" (at {', '.join(values)})" if values else ""


def show_value(x: Expr, row: Table) -> str:
    """Write the value of an expression in one row, abridged if it is a long array."""
    values = row.evaluate(x).reshape(-1)
    shown = abridged(map(number, values), _VALUES_SHOWN)
    return shown if len(values) == 1 else f"({shown})"


def describe_node(statement: Defines, row: Table) -> str:
    """Name the node that one row of a statement defines, such as `W[1:2,1:2,3]`."""
    elements = row.under(statement.axes)
    places = [elements.evaluate(index) for index in statement.element.indices]
    return describe_block(statement.element.name, places, first_index(statement.element))


def describe_block(name: str, places: Sequence[NDArray[Any]], first: int) -> str:
    """Name a block of an array, given its subscripts along each axis.

    Where indices count from 0, a range is a slice, and leaves out its end.
    """
    ends = [(x.min(), x.max()) if x.size else () for x in places]
    ranges = (
        ":".join(map(number, (pair[0] + first - 1, *pair[1:] * bool(pair[0] != pair[1]))))
        if pair
        else ""
        for pair in ends
    )
    return name + f"[{','.join(ranges)}]" * bool(ends)


def violation(statement: Stochastic, condition: Condition, row: Table) -> str:
    """Say why one row of a statement fails a condition."""
    law, node = statement.law, describe_node(statement, row)
    if node.startswith("#"):  # A factor of a bare density has no name to show.
        return "this factor makes the density 0"
    if condition.parameter is not None:
        parameter = law.distribution.parameters[condition.parameter]
        value = show_value(law.arguments[condition.parameter], row)
        return (
            f"{node} has {parameter.name} {value}, which must be {parameter.constraint.description}"
        )
    value = show_value(statement.node, row)
    what = node if "NA" in value else f"{node} = {value}"
    asks = _support(statement, row) if condition.asks == IN_SUPPORT else condition.asks
    return f"{what} is impossible under {describe_law(statement, row)}: it must be {asks}"


def _support(statement: Stochastic, row: Table) -> str:
    ends = zip(("at least", "at most"), map(row.evaluate, statement.law.bounds), strict=True)
    known = [f"{words} {number(end.item())}" for words, end in ends if np.isfinite(end)]
    return " and ".join(known) or IN_SUPPORT


def describe_law(statement: Stochastic, row: Table) -> str:
    """Write a distribution with the values of its arguments, or their text if they are unknown."""
    law = statement.law
    shown = [
        text(x) if np.isnan(row.evaluate(x)).any() and x.size < 12 else show_value(x, row)
        for x in (*law.arguments[: len(law.distribution.written_parameters)], law.lower, law.upper)
    ]
    *arguments, lower, upper = (x.replace("NA", "…") for x in shown)
    if not statement.span.first_index:
        named = (
            f"{p.name}={x}" for p, x in zip(law.distribution.parameters, arguments, strict=False)
        )
        return (
            f"{law.distribution.family}({', '.join(named)})"
            + f" from {lower} to {upper}" * law.is_bounded
        )
    bounds = f" {'C' if law.is_censored else 'T'}({lower}, {upper})" * law.is_bounded
    return f"{law.distribution.name}({', '.join(arguments)}){bounds}"
