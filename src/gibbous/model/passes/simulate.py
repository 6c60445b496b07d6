"""Drawing the random statements of a data block, forward and from a seed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from gibbous.algebra.expressions import Counter, Expr, log
from gibbous.algebra.rewrite import shape_of
from gibbous.distributions.continuous import UNIFORM
from gibbous.distributions.drawing import draw_rows
from gibbous.distributions.law import Law
from gibbous.errors import GibbousError
from gibbous.model.passes.checks import check_holds
from gibbous.model.statements import Stochastic
from gibbous.model.tables import Arrays, Column, Table

_TRIAL, _SHARE = Counter("#trial"), Counter("#share")


def simulate(
    statement: Stochastic, table: Table, store: Arrays, seed: np.random.SeedSequence
) -> None:
    """Draw values for some rows of a statement, whose parents have theirs."""
    law, table = statement.law, table.flattened
    if law.distribution.draw is None or law.is_censored:
        cure = "Choose a proper distribution, with T(, ) for any bounds."
        raise GibbousError("a data block cannot draw from this", statement.span, cure)
    check_holds(statement, law.parameter_conditions(), table)
    lengths = [n for x in (statement.node, *law.arguments) for n in shape_of(x)]
    sizes = np.column_stack(
        [np.zeros(table.size), *(table.flat(table.evaluate(n)) for n in lengths)]
    )
    for size in np.unique(sizes, axis=0):
        rows = table.take(np.flatnonzero((sizes == size).all(axis=1)))
        if law.is_bounded:
            values = _by_inversion(law, rows, seed.spawn(1)[0])
        else:
            node, *arguments = (_by_row(x, rows) for x in (statement.node, *law.arguments))
            values = draw_rows(law.distribution, arguments, node.shape, seed.spawn(1)[0])
        elements = rows.under(statement.axes)
        positions = elements.flat_positions(statement.element)
        store.values(statement.name)[positions] = values.reshape(-1)
    check_holds(statement, law.conditions(statement.node), table)


def _by_row(x: Expr, rows: Table) -> Column:
    values = rows.evaluate(x)
    return np.broadcast_to(values, (rows.size, *values.shape[values.ndim - len(shape_of(x)) :]))


def _flipped(bits: Column) -> Column:
    """Convert between a double's bits and integers that are in the same order as the doubles."""
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)


def _by_inversion(law: Law, rows: Table, seed: np.random.SeedSequence) -> Column:
    """Draw from a truncated law by inverting its CDF.

    It bisects on the 64 bits of the value, with logarithms, so that a far tail is no harder.
    """
    shares = draw_rows(UNIFORM, [np.zeros(rows.size), np.ones(rows.size)], rows.shape, seed)
    reaches = replace(law, upper=_TRIAL).log_mass() >= log(_SHARE) + law.log_mass()
    short, enough = (
        _flipped(np.clip(rows.flat(rows.evaluate(end)), -1e150, 1e150).view(np.int64))
        for end in law.bounds
    )
    short = short - 1
    for _ in range(64):
        middle = (short >> 1) + (enough >> 1) + ((short | enough) & 1)
        counters = {_TRIAL: _flipped(middle).view(np.float64), _SHARE: shares}
        holds = Table(rows.arrays, rows.shape, rows.counters | counters).evaluate(reaches) != 0
        short, enough = np.where(holds, short, middle), np.where(holds, middle, enough)
    values: Column = _flipped(enough).view(np.float64)
    return np.round(values) + 0.0 if law.distribution.space.is_discrete else values
