"""A plan: the updates of one sweep, and why each was chosen."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from gibbous.derive.subject import Subject
from gibbous.model.statements import Stochastic
from gibbous.updates.update import Update

_WIDEST_LABEL = 32


@dataclass(frozen=True)
class Choice:
    update: Update
    objections: tuple[str, ...] = ()  # To the updates that would have been preferred.


@dataclass(frozen=True)
class Plan:
    """A plan with blocks has a `textbook` plan beside it, which warm-up compares it with."""

    choices: list[Choice]
    predicted: list[Stochastic]  # These are drawn outside the sweep.
    is_random_scan: bool = False
    textbook: Plan | None = None
    interludes: tuple[Update, ...] = ()  # Further moves, which go before only some sweeps.

    @property
    def updates(self) -> list[Update]:
        return [choice.update for choice in self.choices]

    @property
    def lagging(self) -> list[Update]:
        """Those whose summed-out arrays are stale after a sweep. The others catch up at once."""
        is_alone = len(self.choices) == 1
        return [x for x in self.updates if x.summed_out and (is_alone or not x.is_read_by_others)]

    def __str__(self) -> str:
        given = [
            (x.update.label, x.update.method, "; ".join(x.objections) or x.update.reason)
            for x in (*self.choices, *map(Choice, self.interludes))
        ]
        forward = "drawn forward, if monitored", "nothing observed depends on it"
        given += [(Subject.of(statement).label, *forward) for statement in self.predicted]
        return plan_table(given)

    __repr__ = __str__


def plan_table(given: Iterable[Sequence[str]]) -> str:
    """From rows of unknowns, their update, and the reason for it."""
    rows = [("unknown", "update", "why")]
    for label, *rest in given:
        first, *more = textwrap.wrap(label, _WIDEST_LABEL, break_long_words=False)
        rows += [(first, rest[0], rest[1]), *((f"  {line}", "", "") for line in more)]
    widths = [max(len(row[k]) for row in rows) for k in range(2)]
    return "\n".join(f"{a:<{widths[0]}}  {b:<{widths[1]}}  {c}".rstrip() for a, b, c in rows)
