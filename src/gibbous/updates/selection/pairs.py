"""Finding the indicators of variable selection, and the coefficients that each one switches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gibbous.algebra.expressions import Ref
from gibbous.derive.gaussian.switches import Switch, switches
from gibbous.distributions.declaration import Space
from gibbous.model.tables import Integers
from gibbous.updates.unknown import Unknown, element_count
from gibbous.updates.update import Update


class Switched(NamedTuple):
    """One statement of coefficients. The indicator of a row may be given as data."""

    unknown: Unknown
    indicator: Ref
    positions: Integers  # Of each row's indicator.


class Pair(NamedTuple):
    """An array of indicators, each of which switches one coefficient or a group of them."""

    switch: Switch
    indicators: list[Unknown]
    coefficients: list[Switched]

    @property
    def is_grouped(self) -> bool:
        """Say whether some indicator switches several coefficients."""
        used = np.concatenate([x.positions for x in self.coefficients])
        given = self.indicators[0].model.store.values(self.switch.indicator)
        return int(np.isnan(given[used]).sum()) > element_count(self.indicators)

    @property
    def unknowns(self) -> list[Unknown]:
        """The indicators, and then the coefficients."""
        return [*self.indicators, *(x.unknown for x in self.coefficients)]


def pairs_among(unknowns: Sequence[Unknown], singles: Sequence[Update]) -> Iterator[Pair]:
    """Find the indicators that multiply a coefficient, or that choose its prior."""
    model = unknowns[0].model
    # Those that zeros tie to others must go on moving with them.
    unfit = model.stored | {x.name for y in singles if y.unknowns[1:] for x in y.unknowns}
    finite, real = (
        {x.name for x in unknowns} - {x.name for x in unknowns if x.target.space not in spaces}
        for spaces in ((Space.INTEGER, Space.CATEGORY), (Space.REAL,))
    )
    for switch in switches(model, finite - unfit, real - unfit):
        indicators = [x for x in unknowns if x.name == switch.indicator]
        coefficients = [
            Switched(x, ref, x.table.flat_positions(ref).astype(np.int64))
            for x in unknowns
            if x.name == switch.coefficient and (ref := switch.indicator_of(x.target.statement))
        ]
        if not coefficients:
            continue
        used = np.concatenate([x.positions for x in coefficients])
        missing = np.unique(used[np.isnan(model.store.values(switch.indicator)[used])])
        if np.array_equal(missing, np.sort(np.concatenate([x.positions for x in indicators]))):
            yield Pair(switch, indicators, coefficients)
