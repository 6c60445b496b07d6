"""All the chains of one run, as warm-up and sampling drive them."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gibbous.adapt.chains import DISTURBED
from gibbous.errors import GibbousError
from gibbous.lanes.program import Linked, aligned_zeros
from gibbous.lanes.schema import Field, FieldRole
from gibbous.lanes.team import SERVE, Crew
from gibbous.lower.state import Purpose
from gibbous.lower.work import COUNTED_WORK
from gibbous.results.draws import Draws
from gibbous.results.snapshot import Snapshot
from gibbous.run.engine.chains import Group
from gibbous.run.engine.driver import Driver, Tally, Task
from gibbous.run.engine.kernel import Schedule
from gibbous.run.engine.programs import Programs

_BLOCKS, _TEXTBOOK, _SAMPLING = "blocks", "textbook", "sampling"
WORDS = "words"  # The array of a snapshot that holds the workspaces, by word and chain.


class Ensemble:
    """It runs the plan's sweep, or the textbook's, which is compiled only if it is wanted."""

    def __init__(
        self, groups: Sequence[Group], count: int, programs: Programs, driver: Driver
    ) -> None:
        self.count, self.groups, self.programs, self._driver = count, groups, programs, driver
        self.model, self.plan = programs.model, programs.plan
        self.kernel, self.textbook = programs.kernel, programs.textbook
        self.is_textbook = False
        self.backup_period = 0  # In sampling, the textbook's sweep goes before one in this many.
        self.work = self.kernel.work  # Of the plan's sweep, as it is tuned.
        self.learnt: dict[str, NDArray[Any]] = {}
        self._tuners_fields: dict[Hashable, int] = {}  # Those that no code uses.
        self._swept = dict.fromkeys((_BLOCKS, _TEXTBOOK, _SAMPLING), 0)
        self._links: dict[tuple[str, bool], list[Linked]] = {}
        self._linked("run", False)
        driver.crews = self._crews()
        self.write(DISTURBED, 1.0)

    def _linked(self, function: str, is_textbook: bool) -> list[Linked]:
        if (function, is_textbook) not in self._links:
            compiled = self.textbook if is_textbook else self.kernel
            self._links[function, is_textbook] = [x.link(compiled, function) for x in self.groups]
        return self._links[function, is_textbook]

    def _crews(self) -> list[Crew]:
        size = max(self.kernel.most_parts, self.textbook.most_parts) - 1
        pairs = zip(self._linked(SERVE, False), self.groups, strict=True) if size else ()
        return [Crew(serve, group.workspaces, size) for serve, group in pairs]

    def read(
        self, key: Hashable, elements: NDArray[np.integer] | slice = slice(None)
    ) -> NDArray[np.float64]:
        size, key = self.programs.target.chains, self._key(key)
        return np.hstack([x.workspaces[key][elements, :size] for x in self.groups])[:, : self.count]

    def _key(self, key: Hashable) -> Hashable:
        if not isinstance(key, Field):
            return key
        if key.name not in self.groups[0].workspaces:
            self._tuners_fields[key.name] = key.size
            for group in self.groups:
                group.workspaces[key.name] = aligned_zeros((key.size, len(group.chains)))
        return key.name

    def works(self, key: Hashable) -> list[float]:
        return self.kernel.works[key]

    @property
    def counted_work(self) -> float:
        """The mean work in a sweep that the meter could not foresee, since `forget_work`."""
        work, sweeps = self.read(COUNTED_WORK).mean(axis=1)
        return float(work / max(sweeps, 1))

    def forget_work(self) -> None:
        self.write(COUNTED_WORK, 0.0)

    @property
    def needs_blocks(self) -> bool:
        """Whether the chains have been where single updates stall, or are spoilt by rounding."""
        return not self.is_textbook and any(x.is_needed(self) for x in self.plan.updates)

    def write(self, key: Hashable, values: ArrayLike) -> None:
        values, key = np.atleast_2d(values), self._key(key)
        for group in self.groups:
            group.workspaces[key][:] = values[:, group.chains] if values.shape[1] > 1 else values

    def call(self, function: str, *arguments: int) -> None:
        calls = [partial(linked, *arguments) for linked in self._linked(function, False)]
        statuses = self._driver.together(calls, function)
        for status, group in zip(statuses, self.groups, strict=True):
            self._raise_any(status, group)
        self.write(DISTURBED, 1.0)

    def copy_chains(self, sources: NDArray[np.integer]) -> None:
        """Give each chain the state and the tuning of its source. It keeps its own generators."""
        for key in self.programs.workspaces(("sweep", True) in self._links) | self._tuners_fields:
            if self.groups[0].workspaces[key].dtype == np.float64:
                self.write(key, self.read(key)[:, sources])
        self.write(DISTURBED, 1.0)

    def use(self, is_textbook: bool) -> None:
        has_swept = self._swept[_BLOCKS] or self._swept[_SAMPLING]
        if is_textbook and not self.is_textbook and has_swept:
            self.call("catch_up", Purpose.SWEEP)
        self.is_textbook = is_textbook
        self.write(DISTURBED, 1.0)

    def warm(self, sweeps: int, settling: int = 0, tally: Tally | None = None) -> None:
        kind = _TEXTBOOK if self.is_textbook else _BLOCKS
        links = self._linked("sweep", self.is_textbook)
        schedules = [Schedule(x.handle, self._swept[kind], 1, settling) for x in links]
        self._run(schedules, sweeps, kind, tally)

    def watch(
        self, sweeps: int, watched: Sequence[tuple[Hashable, NDArray[np.integer]]], is_stale: bool
    ) -> NDArray[np.float64]:
        """Warm up, and return some elements of some workspaces, by element, chain and sweep."""
        kind, width = _TEXTBOOK if self.is_textbook else _BLOCKS, self.programs.target.width
        seen = [np.empty((sweeps, len(self.groups), len(own), width)) for _, own in watched]

        def task(k: int, done: int, count: int) -> None:
            group, run = self.groups[k], self._linked("run", False)[k]
            words = np.array(Schedule(sweeps_of[k].handle, self._swept[kind] + done, 1), np.int64)
            address, swept = words.ctypes.data, Schedule._fields.index("swept")
            for sweep in range(done, done + count):
                self._raise_any(run(1, address), group)
                words[swept] += 1
                if catch_ups:
                    self._raise_any(catch_ups[k](Purpose.SWEEP), group)
                    group.workspaces[DISTURBED][:] = 1.0
                for values, (key, own) in zip(seen, watched, strict=True):
                    values[sweep, k] = group.workspaces[key][own]

        sweeps_of = self._linked("sweep", self.is_textbook)
        catch_ups = self._linked("catch_up", False) if is_stale and kind == _BLOCKS else []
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
        recorder, width = self.programs.recorder(tuple(draws.shapes)), self.programs.target.width
        wholly = (x for x in self.plan.lagging if not x.catches_up_in_part)
        redraws = not self.is_textbook and any(x.summed_out & recorder.arrays for x in wholly)
        # These must stay alive while the kernel has their handles.
        records = [group.link(recorder, "record") for group in self.groups]
        for k, record in enumerate(records):
            schedules[k] = schedules[k]._replace(
                recorder=record.handle,
                redraws=redraws and bool(thin or self._swept[_BLOCKS] or self._swept[_SAMPLING]),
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
            self._raise_any(run(count, words.ctypes.data), self.groups[k])

        return task

    def _raise_any(self, status: int, group: Group) -> None:
        if status:
            raise group.failure(self.programs.sites[status - 1])

    def state(self) -> Snapshot:
        has_textbook = ("sweep", True) in self._links
        sizes = self.programs.workspaces(has_textbook) | self._tuners_fields
        width = self.programs.target.chains
        words = np.empty((sum(sizes.values()), len(self.groups) * width), np.uint64)
        for k, group in enumerate(self.groups):
            own = words[:, k * width : (k + 1) * width]
            np.concatenate([group.words(key)[:, :width] for key in sizes], out=own)
        notes = {
            "sizes": list(sizes.values()),
            "tuners_fields": dict(self._tuners_fields),
            "has_textbook": has_textbook,
            "is_textbook": bool(self.is_textbook),
            "backup_period": self.backup_period,
            "work": self.work,
            "sweeps": dict(self._swept),
        }
        learnt = {name: x.copy() for name, x in self.learnt.items()}
        return Snapshot(notes, {**learnt, WORDS: words[:, : self.count]})

    def take(self, state: Snapshot, chains: slice = slice(None)) -> None:
        notes, words = state.notes, state.arrays[WORDS][:, chains]
        sizes = self.programs.workspaces(notes["has_textbook"]) | notes["tuners_fields"]
        for name, size in notes["tuners_fields"].items():
            self._key(Field(name, FieldRole.TUNING, size))
        is_laid_out_alike = notes["sizes"] == list(sizes.values())
        if not is_laid_out_alike or words.shape != (sum(sizes.values()), self.count):
            cause = "the saved state of the chains does not fit this sampler's code"
            raise GibbousError(cause, cure="Resume the fit as it was saved, or sample again.")
        if notes["has_textbook"]:
            self._linked("sweep", True)
        ends = np.cumsum(notes["sizes"])
        for key, own in zip(sizes, np.split(words, ends[:-1]), strict=True):
            for group in self.groups:
                group.words(key)[:] = own[:, group.chains]
        self.is_textbook, self.backup_period = notes["is_textbook"], notes["backup_period"]
        self.work, self._swept = notes["work"], dict(notes["sweeps"])
        self.learnt = {name: x.copy() for name, x in state.arrays.items() if name != WORDS}
