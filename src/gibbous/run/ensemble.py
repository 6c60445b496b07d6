"""All the chains of one run, as warm-up and sampling drive them."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gibbous.lanes.program import Linked
from gibbous.lower.state import Purpose, Site
from gibbous.run.chains import Compiled, Group
from gibbous.run.driver import Task
from gibbous.run.kernel import Schedule
from gibbous.run.results import Draws
from gibbous.updates.tuning import DISTURBED


class Ensemble:
    """It runs the plan's sweep, or the textbook's, which is compiled only if it is wanted."""

    def __init__(
        self,
        groups: Sequence[Group],
        count: int,
        kernel: Compiled,
        textbook: Compiled,
        sites: Sequence[Site],
    ) -> None:
        self.count, self._groups, self._sites = count, groups, sites
        self.kernel, self.textbook = kernel, textbook
        self._linked = functools.cache(self._link)
        self._swept = {False: 0, True: 0}
        self.is_textbook = False
        self.backup_period = 0  # In sampling, the textbook's sweep goes before one in this many.
        self._linked("run", False)
        self._records: list[Linked] = []  # Kept alive while the kernel has their handles.
        self.write(DISTURBED, 1.0)

    def _link(self, function: str, is_textbook: bool) -> list[Linked]:
        compiled = self.textbook if is_textbook else self.kernel
        return [group.link(compiled, function) for group in self._groups]

    def read(
        self, key: Hashable, elements: NDArray[np.integer] | slice = slice(None)
    ) -> NDArray[np.float64]:
        return np.hstack([group.workspaces[key][elements] for group in self._groups])[
            :, : self.count
        ]

    def write(self, key: Hashable, values: ArrayLike) -> None:
        values = np.atleast_2d(values)
        for group in self._groups:
            group.workspaces[key][:] = values[:, group.chains] if values.shape[1] > 1 else values

    def call(self, function: str, *arguments: int) -> None:
        for group, linked in zip(self._groups, self._linked(function, False), strict=True):
            self._raise_any(linked(*arguments), group)
        self.write(DISTURBED, 1.0)

    def use(self, is_textbook: bool) -> None:
        if is_textbook and not self.is_textbook and self._swept[False]:
            self.call("catch_up", Purpose.SWEEP)
        self.is_textbook = is_textbook
        self.write(DISTURBED, 1.0)

    def warming(self, sweeps: int, settling: int = 0) -> list[Task]:
        """The tasks of the next stretch of warm-up."""
        swept = self._swept[self.is_textbook]
        self._swept[self.is_textbook] += sweeps
        sweeps_of = self._linked("sweep", self.is_textbook)
        return [
            self._task(k, Schedule(x.handle, swept, 1, settling)) for k, x in enumerate(sweeps_of)
        ]

    def sampling(self, output: Draws, thin: int, recorder: Compiled, redraws: bool) -> list[Task]:
        tasks, period = [], 0 if self.is_textbook else self.backup_period
        self._records = [group.link(recorder, "record") for group in self._groups]
        for k, record in enumerate(self._records):
            width = len(self._groups[k].chains)
            schedule = Schedule(
                self._linked("sweep", self.is_textbook)[k].handle,
                swept=0,
                backup=period and self._linked("sweep", True)[k].handle,
                period=period,
                thin=thin,
                recorder=record.handle,
                redraws=redraws and not self.is_textbook,
                address=output.buffer.ctypes.data + 8 * width * k,
                step=output.buffer.strides[0],
                stride=output.buffer.shape[2] // width,
            )
            tasks.append(self._task(k, schedule))
        return tasks

    def _task(self, k: int, first: Schedule) -> Task:
        run = self._linked("run", False)[k]

        def task(done: int, count: int) -> None:
            now = first._replace(
                swept=first.swept + done * first.thin, address=first.address + done * first.step
            )
            words = np.array(now, np.int64)
            self._raise_any(run(count, words.ctypes.data), self._groups[k])

        return task

    def _raise_any(self, status: int, group: Group) -> None:
        if status:
            raise group.failure(self._sites[status - 1])
