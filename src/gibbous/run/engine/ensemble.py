"""All the chains of one run, as warm-up and sampling drive them."""

from __future__ import annotations

import functools
from collections.abc import Collection, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.adapt.chains import DISTURBED
from gibbous.lanes.artifact import Linked
from gibbous.lanes.schema import FieldRole
from gibbous.lanes.team import SERVE, Crew
from gibbous.lower.state import Purpose
from gibbous.lower.work import COUNTED_SWEEPS, COUNTED_WORK
from gibbous.results.draws import Draws
from gibbous.results.snapshot import Snapshot
from gibbous.run.engine.chains import WORDS, ChainState
from gibbous.run.engine.driver import Driver, Tally, Task
from gibbous.run.engine.kernel import Schedule
from gibbous.run.engine.programs import Programs

_BLOCKS, _TEXTBOOK, _SAMPLING = "blocks", "textbook", "sampling"


class Ensemble(ChainState):
    """Chains with the code that moves them: the plan's sweep, or the textbook's."""

    def __init__(self, programs: Programs, count: int, seed: int, driver: Driver) -> None:
        super().__init__(count, seed, programs.target)
        self.programs, self._driver, self.names = programs, driver, programs.names
        self.model, self.plan, self.kernel = programs.model, programs.plan, programs.kernel
        self.is_textbook = False
        self.backup_period = 0  # In sampling, the textbook's sweep goes before one in this many.
        self.work = self.kernel.work  # Of the plan's sweep, as it is tuned.
        self.textbook_work = programs.textbook_work
        self.learnt: dict[str, NDArray[Any]] = {}
        self._swept = dict.fromkeys((_BLOCKS, _TEXTBOOK, _SAMPLING), 0)
        self._links: dict[tuple[str, bool], list[Linked]] = {}
        self._linked("run", False)
        driver.crews = self._crews()
        self.write(DISTURBED, 1.0)

    def _linked(self, function: str, is_textbook: bool) -> list[Linked]:
        if (function, is_textbook) not in self._links:
            plan = self.plan.textbook if is_textbook and self.plan.textbook else self.plan
            self._links[function, is_textbook] = self.link(self.programs.sweep(plan), function)
        return self._links[function, is_textbook]

    def _crews(self) -> list[Crew]:
        size = self.programs.max_parts - 1
        pairs = zip(self._linked(SERVE, False), self.groups, strict=True) if size else ()
        return [Crew(serve, group.arrays, size) for serve, group in pairs]

    def works(self, key: Hashable) -> list[float]:
        return self.kernel.works[key]

    @property
    def counted_work(self) -> float:
        """The mean work in a sweep that the meter could not foresee, since `forget_work`."""
        return float(self.read(COUNTED_WORK).mean() / max(self.read(COUNTED_SWEEPS).mean(), 1))

    def forget_work(self) -> None:
        """Start the count of work afresh."""
        self.write(COUNTED_WORK, 0.0)
        self.write(COUNTED_SWEEPS, 0.0)

    @property
    def needs_blocks(self) -> bool:
        """Whether the chains have been where single updates stall, or are spoilt by rounding."""
        return not self.is_textbook and any(x.is_needed(self) for x in self.plan.updates)

    def call(self, function: str, *arguments: int) -> None:
        calls = [partial(linked, *arguments) for linked in self._linked(function, False)]
        statuses = self._driver.together(calls, function)
        for status, group in zip(statuses, self.groups, strict=True):
            group.check(status)
        self.write(DISTURBED, 1.0)

    def _take_from(self, sources: NDArray[np.integer], roles: Collection[FieldRole]) -> None:
        super()._take_from(sources, roles)
        self.write(DISTURBED, 1.0)  # A cache may depend on the tuning too.

    def use(self, is_textbook: bool) -> None:
        has_swept = self._swept[_BLOCKS] or self._swept[_SAMPLING]
        if is_textbook and not self.is_textbook and has_swept:
            self.call("redraw", Purpose.SWEEP)
        self.is_textbook = is_textbook
        self.write(DISTURBED, 1.0)

    def warm(self, sweeps: int, settling: int = 0, tally: Tally | None = None) -> None:
        kind = _TEXTBOOK if self.is_textbook else _BLOCKS
        links = self._linked("sweep", self.is_textbook)
        schedules = [Schedule(x.handle, self._swept[kind], 1, settling) for x in links]
        self._run(schedules, sweeps, kind, tally)

    def watch(
        self, sweeps: int, watched: Sequence[tuple[str, NDArray[np.integer]]], is_stale: bool
    ) -> NDArray[np.float64]:
        """Warm up, and return some elements of some workspaces, by element, chain and sweep."""
        kind, width = _TEXTBOOK if self.is_textbook else _BLOCKS, self.target.width
        seen = [np.empty((sweeps, len(self.groups), len(own), width)) for _, own in watched]

        def task(k: int, done: int, count: int) -> None:
            group, run = self.groups[k], self._linked("run", False)[k]
            words = np.array(Schedule(sweeps_of[k].handle, self._swept[kind] + done, 1), np.int64)
            address, swept = words.ctypes.data, Schedule._fields.index("swept")
            for sweep in range(done, done + count):
                group.check(run(1, address))
                words[swept] += 1
                if redraws:
                    group.check(redraws[k](Purpose.SWEEP))
                    group.arrays[DISTURBED.name][:] = 1.0
                for values, (key, own) in zip(seen, watched, strict=True):
                    values[sweep, k] = group.arrays[key][own]

        sweeps_of = self._linked("sweep", self.is_textbook)
        redraws = self._linked("redraw", False) if is_stale and kind == _BLOCKS else []
        tasks = [functools.partial(task, k) for k in range(len(self.groups))]
        self._driver.run(tasks, sweeps, 1, "warm-up", None)
        self._swept[kind] += sweeps
        joined = np.concatenate(seen, axis=2).transpose(2, 1, 3, 0)
        return joined.reshape(len(joined), -1, sweeps)[:, : self.count]

    def sample(self, draws: Draws | None, count: int, thin: int, tally: Tally | None) -> None:
        period = 0 if self.is_textbook else self.backup_period
        schedules = [
            Schedule(
                sweep.handle,
                self._swept[_SAMPLING],
                backup=period and self._linked("sweep", True)[k].handle,
                period=period,
                thin=thin,
            )
            for k, sweep in enumerate(self._linked("sweep", self.is_textbook))
        ]
        if draws is None:
            return self._run(schedules, count, _SAMPLING, tally)
        recorder, width = self.programs.recorder(tuple(draws.shapes)), self.target.width
        redraws = any(x.is_recorded_whole(recorder.schema) for x in self.plan.collapsed)
        # These must stay alive while the kernel has their handles.
        records = self.link(recorder, "record")
        for k, record in enumerate(records):
            schedules[k] = schedules[k]._replace(
                recorder=record.handle,
                redraws=redraws,
                address=draws.unfilled.ctypes.data + 8 * width * k,
                step=draws.buffer.strides[0],
                stride=len(self.groups),
            )
        return self._run(schedules, count, _SAMPLING, tally)

    def _run(
        self, schedules: Sequence[Schedule], count: int, kind: str, tally: Tally | None
    ) -> None:
        thin = schedules[0].thin

        def counted(done: int) -> None:
            self._swept[kind] += done * thin
            if tally:
                tally(done)

        tasks = [self._task(k, schedule) for k, schedule in enumerate(schedules)]
        label = _SAMPLING if kind == _SAMPLING else "warm-up"
        self._driver.run(tasks, count, max(thin, 1), label, counted if tally else None)
        if not tally:
            counted(count)

    def _task(self, k: int, first: Schedule) -> Task:
        run = self._linked("run", False)[k]

        def task(done: int, count: int) -> None:
            now = first._replace(
                swept=first.swept + done * first.thin, address=first.address + done * first.step
            )
            words = np.array(now, np.int64)
            self.groups[k].check(run(count, words.ctypes.data))

        return task

    def snapshot(self) -> Snapshot:
        """Return the fields of the chains, and which sweep they are running."""
        state = super().snapshot()
        notes = {
            "is_textbook": bool(self.is_textbook),
            "backup_period": self.backup_period,
            "work": self.work,
            "sweeps": dict(self._swept),
        }
        learnt = {name: x.copy() for name, x in self.learnt.items()}
        return Snapshot(state.notes | notes, learnt | state.arrays)

    def restore(self, snapshot: Snapshot, chains: slice = slice(None)) -> None:
        """Go on from a snapshot, or from some of its chains."""
        super().restore(snapshot, chains)
        notes = snapshot.notes
        self.is_textbook, self.backup_period = notes["is_textbook"], notes["backup_period"]
        self.work, self._swept = notes["work"], dict(notes["sweeps"])
        self.learnt = {name: x.copy() for name, x in snapshot.arrays.items() if name != WORDS}
