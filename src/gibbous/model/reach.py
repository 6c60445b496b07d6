"""The rows that a change to one node affects, through stored nodes.

Sets of rows are kept as runs, one set for each node. A set may be wider than the truth, which costs
time but never changes a result: that is what keeps a recursion in time from taking quadratic space.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.model.reads import Read
from gibbous.model.schedule import Step
from gibbous.model.tables import runs

_MAX_LISTED = 2_000_000  # Past this, and a few times the relation's own size, a run is its hull.

Integers = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Runs:
    """Node `owners[k]` has the numbers `starts[k]:stops[k]`."""

    owners: Integers
    starts: Integers
    stops: Integers

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def count(self) -> int:
        return int((self.stops - self.starts).sum())

    def image(self, sources: Integers, targets: Integers) -> Runs:
        """The targets of a relation whose sources are in these runs."""
        if not len(self) or not len(sources):
            return NO_RUNS
        order = np.argsort(sources, kind="stable")
        sources, targets = sources[order], targets[order].astype(np.int64)
        first, stop = sources.searchsorted(self.starts), sources.searchsorted(self.stops)
        owners, first, stop = self.owners[first < stop], first[first < stop], stop[first < stop]
        lower = np.minimum.accumulate(targets[::-1])[::-1][first]
        upper = np.maximum.accumulate(targets)[stop - 1]
        is_listed = upper - lower >= stop - first
        if (stop - first)[is_listed].sum() > _MAX_LISTED + 4 * len(targets):
            is_listed &= stop - first <= 4
        counts = (stop - first)[is_listed]
        listed = targets[runs(first[is_listed], counts)]
        hulls = Runs(owners[~is_listed], lower[~is_listed], upper[~is_listed] + 1)
        return union([hulls, Runs(np.repeat(owners[is_listed], counts), listed, listed + 1)])

    def rows_reading(self, read: Read) -> Runs:
        rows = np.arange(len(read.group_of_row))
        groups = self.image(read.positions, read.groups)
        is_one_each = np.array_equal(read.group_of_row, rows)
        return groups if is_one_each else groups.image(read.group_of_row, rows)

    def read_by(self, read: Read) -> Runs:
        rows = np.arange(len(read.group_of_row))
        return self.image(rows, read.group_of_row).image(read.groups, read.positions)


NO_RUNS = Runs(*[np.zeros(0, np.int64)] * 3)


def union(parts: Iterable[Runs]) -> Runs:
    """Sorted by owner and start, with runs that touch joined."""
    parts = [NO_RUNS, *parts]
    shift = np.concatenate([part.owners for part in parts]).astype(np.int64) << 32
    if not len(shift):
        return NO_RUNS
    starts = shift + np.concatenate([part.starts for part in parts])
    order = np.argsort(starts, kind="stable")
    starts = starts[order]
    stops = np.maximum.accumulate((shift + np.concatenate([p.stops for p in parts]))[order])
    opens = np.flatnonzero(np.append(True, starts[1:] > stops[:-1]))
    closes = np.append(opens[1:] - 1, len(stops) - 1)
    return Runs(starts[opens] >> 32, starts[opens] & 0xFFFFFFFF, stops[closes] & 0xFFFFFFFF)


class Reach:
    """From the elements that each row of an update writes, through the steps of stored nodes."""

    def __init__(self, written: Sequence[Read], stored: Sequence[Step]) -> None:
        self._changed: dict[str, Runs] = {}
        for write in written:
            rows = np.arange(len(write.group_of_row))
            self._note(Runs(rows, rows, rows + 1), write)
        # Each step to refresh, with its rows; for an interleaved step, their places in its order.
        self.refreshes: list[tuple[Step, Runs]] = []
        for step in stored:
            if len(places := self._places(step)):
                self.refreshes.append((step, places))
                self._note_writes(step, places)

    def rows(self, reads: Iterable[Read]) -> Runs:
        """The rows of a statement that read something changed."""
        return union(
            self._changed[r.name].rows_reading(r) for r in reads if r.name in self._changed
        )

    def _places(self, step: Step) -> Runs:
        entered = [self.rows(reads) for reads in step.reads]
        if step.order is None or not any(map(len, entered)):
            return entered[0]
        place = np.argsort(step.order)
        found = union(map(_from_rows, entered, step.split(place)))
        last = np.maximum.accumulate(step.spread(place, backwards=True)[step.order])
        return union([Runs(found.owners, found.starts, last[found.stops - 1] + 1)])

    def _note_writes(self, step: Step, places: Runs) -> None:
        by_statement = [None] if step.order is None else step.split(np.argsort(step.order))
        for written, place in zip(step.writes, by_statement, strict=True):
            rows = places if place is None else places.image(place, np.arange(len(place)))
            self._note(rows, written)

    def _note(self, rows: Runs, written: Read) -> None:
        earlier = self._changed.get(written.name, NO_RUNS)
        self._changed[written.name] = union([earlier, rows.read_by(written)])


def _from_rows(rows: Runs, place: Integers) -> Runs:
    return rows.image(np.arange(len(place)), place)
