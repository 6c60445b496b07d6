"""A run: chains that have started, and can be warmed up, extended, snapshotted and restored."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError
from gibbous.results.coordinates import tree_of
from gibbous.results.diagnostics.precision import Trouble
from gibbous.results.draws import Draws
from gibbous.results.origin import Origin
from gibbous.results.snapshot import GROUP, Snapshot
from gibbous.run.engine.driver import Driver, Paused, Tally, uninterrupted
from gibbous.run.pilots import Mode
from gibbous.run.warmup import Stage
from gibbous.version import __version__

if TYPE_CHECKING:
    import xarray as xr

Monitor: TypeAlias = str | Iterable[str] | None


class Run(ABC):
    """Made by `Sampler.start` or `Sampler.restore`. Leaving a `with` block frees its threads.

    How sampling is cut into calls of `skip` and `extend` has no effect on the chains.
    """

    # For a cluster: the parts of `_state` that have an item for each chain, along their last axis,
    # and how many chains cost as little as one.
    by_chain: Sequence[str]
    least_share = 4

    def __init__(self, origin: Origin, chains: int, seed: int, driver: Driver) -> None:
        self.chains, self.seed, self.driver, self._origin = chains, seed, driver, origin
        self.swept = 0  # In each chain, with all of any warm-up that has begun.
        self._ahead = 0  # Those of them that are towards a draw that is not yet made.
        self.is_whole = True  # Not after a failure, or an interruption in mid-sweep.
        self._stage: Stage | None = Stage.first(0)  # Of a warm-up that is not over.
        self._moved = 0  # Chains that a warm-up had left stranded.
        self._seconds = {"warmup_seconds": 0.0, "sampling_seconds": 0.0}
        self._timed: tuple[str, float] | None = None
        self.recording: Draws | None = None  # What the latest sweeps add to.
        driver.serve(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.driver.close()

    def warm_up(self, sweeps: int) -> None:
        """Burn in and tune. A second warm-up tunes afresh, from where the chains are."""
        self.begin_warm_up(sweeps)
        self._finish_warm_up()

    def begin_warm_up(self, sweeps: int) -> None:
        """The same, but put off until the next `skip` or `extend`."""
        self._stage, self.swept = Stage.first(sweeps), self.swept + sweeps

    def skip(self, sweeps: int) -> None:
        """Sweep without tuning or recording."""
        self._expect(sweeps)
        self._finish_warm_up()
        self._sample(None, sweeps, 1)

    @abstractmethod
    def draws(
        self, monitor: Monitor = None, thin: int = 1, log_likelihood: bool | str = False
    ) -> Draws:
        """An empty record of some arrays, for `extend`."""

    def extend(self, draws: Draws, count: int) -> None:
        """Add so many draws. Whatever stops it, `draws.count` says how many there are."""
        draws.reserve(total := draws.count + count)
        self._expect(count * draws.thin)
        self._finish_warm_up()
        while left := total - draws.count:
            with uninterrupted():
                draws.make_room(left)
            if self._ahead or self.driver.is_too_long(draws.thin):
                self._sample(None, max(draws.thin - 1 - self._ahead, 0), 1, is_ahead=True)
                self._sample(draws, 1, 1)
            else:
                self._sample(draws, min(left, len(draws.unfilled)), draws.thin)

    def _expect(self, sweeps: int) -> None:
        self.driver.expect(sweeps + (self._stage.left if self._stage else 0))

    @property
    def settling(self) -> int | None:
        """That of the stage of warm-up, or None once that is over."""
        return self._stage.settling if self._stage else None

    def advance(self, draws: Draws | None, count: int, thin: int, settling: int | None) -> None:
        """Only sweep, as a worker does for a run that makes its decisions elsewhere."""
        self._sweep(draws, count, thin, None)

    def values(self, monitor: Monitor = None) -> dict[str, NDArray[np.float64]]:
        """Some arrays as they are now, by chain and their own axes."""
        draws = self.draws(monitor)
        draws.reserve(1)
        self._sweep(draws, 1, 0, None)
        draws.count = 1
        return {name: values[:, 0] for name, values in draws.arrays().items()}

    @abstractmethod
    def place(self, states: Mapping[str, NDArray[np.float64]]) -> None:
        """Put the chains in possible states, with what they have tuned left as it is.

        Each unknown has an array, by chain and its own axes. Observed elements are ignored.
        """

    def _sample(self, draws: Draws | None, count: int, thin: int, is_ahead: bool = False) -> None:
        def tally(done: int) -> None:
            self.swept += done * thin
            self._ahead = self._ahead + done if is_ahead else 0
            if draws:
                draws.count += done

        self.recording = draws
        with self._moving("sampling_seconds"):
            self._sweep(draws, count, thin, tally)

    def _finish_warm_up(self) -> None:
        while stage := self._stage:
            self.recording = None
            with self._moving("warmup_seconds"):
                self._warm(stage)
                moved = self._rescue(stage.sweeps) if stage.may_repeat else 0
                self._stage, self._moved = stage.repeated() if moved else None, self._moved + moved

    @contextmanager
    def _moving(self, clock: str) -> Iterator[None]:
        self.is_whole, self._timed = False, (clock, time.perf_counter())
        try:
            yield
            self.is_whole = True
        except Paused:
            self.is_whole = True
            raise
        finally:
            self._seconds, self._timed = self._seconds_now(), None

    def _seconds_now(self) -> dict[str, float]:
        seconds = dict(self._seconds)
        if self._timed:
            seconds[self._timed[0]] += time.perf_counter() - self._timed[1]
        return seconds

    def snapshot(self) -> Snapshot:
        """While `is_whole`, or from the driver's `at_rest`."""
        own = self._state()
        notes = {
            "gibbous": __version__,
            "fingerprint": self._origin.fingerprint,
            "digests": self._origin.digests(),
            "chains": self.chains,
            "seed": self.seed,
            "swept": self.swept,
            **({"ahead": self._ahead} if self._ahead else {}),
            "moved": self._moved,
            "stage": self._stage and asdict(self._stage),
            "seconds": self._seconds_now(),
        }
        return Snapshot(own.notes | notes, own.arrays)

    def restore(self, snapshot: Snapshot) -> None:
        notes = snapshot.notes
        if notes["gibbous"] != __version__:
            cause = f"this run was begun by gibbous {notes['gibbous']}, and this is {__version__}"
            raise GibbousError(cause, cure="Resume it with that version, or sample again.")
        saved = notes.get("digests", {})
        is_changed = any(saved.get(k, x) != x for k, x in self._origin.digests().items())
        if is_changed or notes["fingerprint"] != self._origin.fingerprint:
            cause = "this run was begun with another model, other data or another plan"
            cure = "Use gb.Model.from_fit(fit).resume(fit)."
            if "model" not in self._origin.attributes:
                cure = "Make the model exactly as it was, with every value that it reads."
            raise GibbousError(cause, cure=cure)
        self.swept, self._moved, self._seconds = notes["swept"], notes["moved"], notes["seconds"]
        self._ahead = notes.get("ahead", 0)
        self._stage = notes["stage"] and Stage(**notes["stage"])
        self._take(snapshot)

    def fit(self, draws: Draws, snapshot: Snapshot | None = None) -> xr.DataTree:
        """In ArviZ's layout, given the latest draws. With a snapshot, it can be resumed."""
        attributes = {
            **self._origin.attributes,
            "seed": str(self.seed),
            "warmup": self.swept - self._ahead - draws.count * draws.thin,
            "thin": draws.thin,
            "sweep": self.sweep,
            "plan": self.describe_plan(),
            **({"moved_chains": self._moved} if self._moved else {}),
            **self._seconds_now(),
            **(self._findings if draws.count else {}),
        }
        groups = draws.groups(self.sweep != "textbook") | self._origin.groups
        if snapshot:
            groups[GROUP] = snapshot.contents()
        return tree_of(groups, attributes)

    @property
    def sweep(self) -> str:
        """Which one warm-up kept: "blocks" or "textbook"."""
        return "textbook"

    def describe_plan(self) -> str:
        """Return the table of the updates that make the draws, once warm-up has chosen them."""
        return self._origin.plan

    @property
    @abstractmethod
    def sweep_work(self) -> float:
        """In the meter's units, for a vector of chains."""

    def missed_mode(self, thin: int) -> Mode | None:
        """Once the chains agree: a mode that none of them has seen, if a search finds one."""
        return None

    def out_of_range(self, draws: Draws) -> Trouble | None:
        """Report an unknown that reaches beyond a double, to the harm of what `draws` records."""
        return None

    def lost_to_rounding(self) -> Trouble | None:
        """Report a factor whose density is rounding error where some chain now is."""
        return None

    def _rescue(self, sweeps: int) -> int:
        """After a warm-up of so many sweeps: move any stranded chains, and say how many."""
        return 0

    @cached_property
    def _findings(self) -> Mapping[str, Any]:
        """Further attributes of a fit."""
        return {}

    @abstractmethod
    def _warm(self, stage: Stage) -> None:
        """Run what is left of a warm-up, and keep its stage in step."""

    @abstractmethod
    def _sweep(self, draws: Draws | None, count: int, thin: int, tally: Tally | None) -> None:
        """So many times: sweep `thin` times, and record after the draws that there are."""

    @abstractmethod
    def _state(self) -> Snapshot: ...

    @abstractmethod
    def _take(self, state: Snapshot) -> None: ...
