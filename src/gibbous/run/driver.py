"""Running the groups in short stretches, so that progress shows and Ctrl-C is heard."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from types import TracebackType
from typing import Any

_STRETCH_SECONDS = 0.1
_WORTH_THREADS_SECONDS = 0.001
_QUIET_SECONDS = 0.5  # A run shorter than this shows no bar.

# Runs `count` more units, after `done` of them, in one group.
Task = Callable[[int, int], None]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Driver:
    """The clock decides only where a stretch ends, which has no effect on the draws."""

    def __init__(self, threads: int, total_sweeps: int, progress: bool) -> None:
        self._pool = ThreadPoolExecutor(threads) if threads > 1 else None
        self._total, self._shows_progress = total_sweeps, progress
        self._bar: Any = None
        self._began, self._swept = time.perf_counter(), 0
        self._sweep_seconds = _STRETCH_SECONDS
        self.done = 0  # The units that every group has finished, in the latest `run`.

    def __enter__(self) -> Driver:
        return self

    def __exit__(self, kind: object, error: object, trace: TracebackType | None) -> None:
        if self._pool:
            self._pool.shutdown()
        if self._bar is not None:
            self._bar.close()

    def run(self, tasks: Sequence[Task], units: int, sweeps_each: int, label: str) -> None:
        self.done = 0
        while self.done < units:
            unit_seconds = self._sweep_seconds * sweeps_each
            count = max(1, min(units - self.done, int(_STRETCH_SECONDS / unit_seconds)))
            began = time.perf_counter()
            if self._pool and self._swept and count * unit_seconds > _WORTH_THREADS_SECONDS:
                for future in [self._pool.submit(task, self.done, count) for task in tasks]:
                    future.result()
            else:
                for task in tasks:
                    task(self.done, count)
            self.done += count
            self._swept += count * sweeps_each
            self._sweep_seconds = max(time.perf_counter() - began, 1e-9) / (count * sweeps_each)
            self._show(label)

    def _show(self, label: str) -> None:
        is_due = self._shows_progress and time.perf_counter() - self._began > _QUIET_SECONDS
        if self._bar is None and is_due:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self._total, initial=self._swept, unit=" sweeps", leave=False)
        if self._bar is not None:
            self._bar.set_description(label, refresh=False)
            self._bar.update(self._swept - self._bar.n)
