"""Counts in generated code: keeping them as labels move, and their part of the marginal density."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np

from gibbous.derive.collapsed.counts import Counts
from gibbous.lanes.program import Function
from gibbous.lanes.special import log_rising
from gibbous.lanes.values import Memory, Value, Variable
from gibbous.lower.frame import Frame
from gibbous.lower.limits import nearness_to_overflow
from gibbous.model.duplicates import unique_rows
from gibbous.model.tables import Integers


class Tally:
    """Counts are kept apart from concentrations, so that no rounding builds up in them.

    Those whose concentration is the same expression are of one *kind*.
    """

    def __init__(self, counts: Counts, nodes: Integers, choices: int) -> None:
        """`nodes` has the label of each event, and a label has `choices` values."""
        self._counts, self._nodes, self._choices = counts, nodes, choices
        firsts, kinds = unique_rows([counts.concentration], counts.table)
        self._firsts = counts.table.take(firsts)
        self._kinds = kinds[counts.rows]
        self.size, self.moves = len(self._kinds), counts.step != 0

    def memory(self, code: Function) -> Memory:
        return code.workspace(self.size, (self, "counts"))

    def _concentrations(self, code: Function) -> Memory:
        return code.workspace(self._firsts.size, (self, "concentrations"))

    def compute_concentrations(self, root: Frame) -> None:
        code, x, table = root.code, self._counts.concentration, self._firsts
        for frame in root.inner().over(table, [x]):
            self._concentrations(code)[frame.row.number] = frame.real(x)
        code.is_hot = False

    def posterior(self, code: Function, index: Value) -> Value:
        """The concentration plus the count."""
        return self._concentrations(code)[code.table(self._kinds)[index]] + self.memory(code)[index]

    def recount(self, code: Function, choice_of: Callable[[Value], Value]) -> None:
        with code.loop(code.number(self.size)) as k:
            self.memory(code)[k] = code.table(self._counts.fixed)[k]
        if self.moves:
            with code.loop(code.number(len(self._nodes))) as event:
                self.add(code, event, choice_of(code.table(self._nodes)[event]), 1.0)

    def add(self, code: Function, event: Value, choice: Value, amount: float) -> None:
        if self.moves:
            own = self.memory(code) + code.table(self._counts.starts)[event]
            own[self._offset(code, choice)] += amount * self.amount(code, event)

    def amount(self, code: Function, event: Value) -> Value | float:
        return 1.0 if self._counts.amounts is None else code.table(self._counts.amounts)[event]

    def _offset(self, code: Function, choice: Value) -> Value:
        return choice if self._counts.step == 1 else choice * code.number(self._counts.step)

    def predictive(self, code: Function, event: Value) -> Callable[[Value], Value]:
        """For each choice, the posterior concentration that an event meets.

        The label's own earlier events in the same place are in it, though they are not counted.
        """
        start = code.table(self._counts.starts)[event]
        own, kinds = self.memory(code) + start, code.table(self._kinds) + start
        concentrations = self._concentrations(code)
        earlier = code.table(self._earlier)[event] if self._earlier.any() else None
        level = concentrations[kinds[0]] if self._is_level else None

        def at(choice: Value) -> Value:
            k = self._offset(code, choice)
            found = own[k] + (concentrations[kinds[k]] if level is None else level)
            return found if earlier is None else found + earlier

        return at

    @cached_property
    def _earlier(self) -> np.typing.NDArray[np.float64]:
        keys = self._nodes * self.size + self._counts.starts
        order = np.argsort(keys, kind="stable")
        earlier = np.empty(len(keys))
        earlier[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
        return earlier

    @cached_property
    def _reachable(self) -> tuple[Integers, Integers]:
        """For each distinct start, its place under each choice, and how many events have it."""
        starts, events = np.unique(self._counts.starts, return_counts=True)
        return starts[:, None] + self._counts.step * np.arange(self._choices), events

    @cached_property
    def _is_level(self) -> bool:
        """Whether the choice has no bearing on the concentration."""
        kinds = self._kinds[self._reachable[0]]
        return bool((kinds == kinds[:, :1]).all())

    @cached_property
    def _ends(self) -> Integers:
        """Each kind has a run of bins, one for each count that it can have."""
        places, events = self._reachable
        most = self._counts.fixed.astype(int)
        if self.moves:
            np.add.at(most, places, events[:, None])
        lengths = np.zeros(self._firsts.size, int)
        np.maximum.at(lengths, self._kinds, most + 1)
        return np.append(0, np.cumsum(lengths))

    def _bins(self, code: Function) -> Memory:
        return code.workspace(int(self._ends[-1]), (self, "bins"))

    def sort_into_bins(self, code: Function) -> None:
        """After this, the cost of `log_rising` goes by the number of distinct counts."""
        bins = self._bins(code)
        code.clear(bins, code.number(int(self._ends[-1])))
        with code.loop(code.number(self.size)) as k:
            own = bins + code.table(self._ends[self._kinds])[k]
            own[self.memory(code)[k].to_integer()] += 1.0

    def log_rising(self, code: Function) -> tuple[Value, Value]:
        """Σ log Γ(a + n) / Γ(a) over the counts n, and its rounding."""
        total, size = Variable(code.real(0)), Variable(code.real(0))
        with code.loop(code.number(self._firsts.size)) as kind:
            a, first = self._concentrations(code)[kind], code.table(self._ends)[kind]
            size.add(nearness_to_overflow(a))
            with code.loop_over_run(self._ends, kind, skip=1) as k:
                number = self._bins(code)[k]
                share = min(self.size / self._ends[-1], 1) / 2  # Roughly, of the bins in use.
                with code.when((number > 0.0).any()), code.meter.repeated(share):
                    height = log_rising(a, (k - first).to_real())
                    total.add((number > 0.0).select(number * height, 0.0))
                    size.add((number > 0.0).select(number * abs(height), 0.0))
        return total.value, size.value
