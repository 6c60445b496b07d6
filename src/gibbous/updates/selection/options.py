"""The spike-and-slab priors of the coefficients, as a table for the Gibbs sampler of `scan`.

Each value k of the indicator γ of a coefficient β is an `Option`, under which

    β ~ N(mean, 1 / precision),  the effect on the data is scale × β,  and
    log_weight = log P(γ = k) + log(precision) / 2.

A spike at 0 has a scale of 0. In each sweep this module fills that table, copies γ and β from the
model's arrays into the scan's working memory, and copies them back. It keeps no state.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from gibbous.algebra.expressions import INFINITY, Expr, Number, all_of, ifelse, log
from gibbous.algebra.rewrite import substitute
from gibbous.lanes.program import Function
from gibbous.lanes.values import Memory, Value
from gibbous.lower.frame import Frame
from gibbous.model.tables import Integers
from gibbous.updates.selection.gram import Gram
from gibbous.updates.selection.pairs import Pair, Switched
from gibbous.updates.selection.scan import Members

# The log weight, mean, precision and scale of an option that is never drawn, and of a flat prior.
_IMPOSSIBLE, _FLAT = (-math.inf, 0.0, 1.0, 0.0), (0.0, 0.0, 0.0, 1.0)


class Options:
    """The values of each member's indicator, and the prior of its coefficient under each.

    A member with no indicator has one option, which is flat: its prior is in the Gram matrix.
    """

    def __init__(
        self, pairs: Sequence[Pair], scales: Mapping[str, Sequence[float]], gram: Gram
    ) -> None:
        self._pairs, self._gram = pairs, gram
        self.count = max(len(x.switch.values) for x in pairs)
        # What the data fix of each `Option`, by member and option. `emit_priors` adds the rest.
        self._fixed = np.tile(_IMPOSSIBLE, (gram.count, self.count, 1))
        self._fixed[:, 0] = _FLAT
        self._owners: dict[str, Integers] = {}  # The member that each indicator switches.
        for switch, indicators, coefficients in pairs:
            given = indicators[0].model.store.values(switch.indicator)
            self._owners[switch.indicator] = np.zeros(len(given), np.int64)
            for x in coefficients:
                numbers, known = self._members(x), given[x.positions, None]
                self._owners[switch.indicator][x.positions] = numbers
                fixed = self._fixed[:, : len(switch.values)]
                is_possible = np.isnan(known) | (known == switch.values)
                fixed[numbers, :, 0] = np.where(is_possible, 0, -math.inf)
                fixed[numbers, :, 3] = scales[switch.coefficient]

    def _members(self, x: Switched) -> Integers:
        return self._gram.numbers[x.unknown.name][x.unknown.positions]

    def emit_priors(self, root: Frame, members: Members) -> None:
        """Evaluate every option of every member at the state."""
        code = root.code
        with code.loop(code.number(self._fixed.size)) as k:
            members.table[k] = code.table(self._fixed)[k]
        for switch, indicators, coefficients in self._pairs:
            for x in coefficients:
                mean, precision = x.unknown.target.law.arguments
                is_valid = all_of([precision > 0, precision < INFINITY, mean * mean < INFINITY])
                fields = {
                    "log_weight": ifelse(is_valid, 0.5 * log(precision), -INFINITY),
                    "mean": ifelse(is_valid, mean, 0),
                    "precision": ifelse(is_valid, precision, 1),
                }
                cases = _cases(fields, x.indicator, switch.values)
                for frame in root.each(x.unknown.target.domain, cases.values()):
                    _put(frame, members, self._members(x), cases)
            for y in indicators:
                density, conditions = y.model.density(y.target.statement)
                lower, upper = y.target.law.bounds
                is_inside = lower <= y.target.element, y.target.element <= upper
                fields = {
                    "log_weight": ifelse(all_of([*conditions, *is_inside]), density, -INFINITY)
                }
                cases = _cases(fields, y.target.element, switch.values)
                for frame in root.each(y.target.domain, cases.values()):
                    _put(frame, members, self._owners[y.name][y.positions], cases)

    def emit_load(self, root: Frame, members: Members) -> None:
        """Copy the state to the members, whose priors must be ready."""
        for cell, member, first in self._indicator_cells(root):
            members.choices[member] = cell[0] - first
        for cell, member in self._coefficient_cells(root):
            members.coefficients[member] = cell[0]
        self._shear(root.code, members, is_inverse=True)
        self._shift(root.code, members, -1.0)

    def emit_store(self, root: Frame, members: Members, lanes: Value) -> None:
        """Copy the members back to the state, in some lanes."""
        self._shift(root.code, members, 1.0)
        self._shear(root.code, members, is_inverse=False)
        for cell, member in self._coefficient_cells(root):
            cell[0] = lanes.select(members.coefficients[member], cell[0])
        for cell, member, first in self._indicator_cells(root):
            cell[0] = lanes.select(members.choices[member] + first, cell[0])

    def _shear(self, code: Function, members: Members, is_inverse: bool) -> None:
        if shear := self._gram.shear:
            shear.emit(code, members.coefficients, is_inverse, lambda k: members.chosen(k).scale)

    def _shift(self, code: Function, members: Members, sign: float) -> None:
        with code.loop(code.number(self._gram.count)) as k:
            members.coefficients[k] += sign * code.table(self._gram.centre)[k]

    def _coefficient_cells(self, root: Frame) -> Iterator[tuple[Memory, Value]]:
        """Loop over the members: each one's place in the state, and its number."""
        code, gram = root.code, self._gram
        for name, positions in gram.positions.items():
            with code.loop(code.number(len(positions))) as k:
                member = code.table(gram.numbers[name][positions])[k]
                yield root.state.array(code, name) + code.table(positions)[k], member

    def _indicator_cells(self, root: Frame) -> Iterator[tuple[Memory, Value, float]]:
        """Loop over the indicators likewise, with the value of the first option."""
        code = root.code
        for switch, _, coefficients in self._pairs:
            for x in coefficients:
                with code.loop(code.number(len(x.positions))) as k:
                    cell = root.state.array(code, switch.indicator) + code.table(x.positions)[k]
                    yield cell, code.table(self._members(x))[k], switch.values[0]


def _cases(
    fields: Mapping[str, Expr], indicator: Expr, values: Sequence[float]
) -> dict[tuple[int, str], Expr]:
    return {
        (k, name): substitute(x, {indicator: Number(value)})
        for k, value in enumerate(values)
        for name, x in fields.items()
    }


def _put(
    frame: Frame, members: Members, numbers: Integers, cases: Mapping[tuple[int, str], Expr]
) -> None:
    """Add to the log weights of a row's options, and set their other parts."""
    member = frame.row.integer(numbers.reshape(frame.row.table.shape))
    for (option, name), value in zip(cases, frame.reals(*cases.values()), strict=True):
        cell = members.field(member, option, name)
        cell[0] = cell[0] + value if name == "log_weight" else value
