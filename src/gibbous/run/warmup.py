"""Warm-up: burn in, tune the blocks window by window, and try them against the textbook sweep.

Structure alone cannot tell whether a block will pay, so the two sweeps are compared by how far they
move the slowest unknown for the work that they are counted to take. No clock is read.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gibbous.adapt.chains import Window
from gibbous.adapt.trials import efficiencies
from gibbous.plan.plan import Plan
from gibbous.run.engine.ensemble import Ensemble
from gibbous.updates.unknown import positions_by_array

_MAX_SETTLING, _MAX_BURN_IN, _LONGEST_TRIAL = 25, 50, 40  # Sweeps.
_SHORTEST_TUNING, _SHORTEST_TRIAL = 96, 6
_MAX_REPEATS = 2
_MIN_TRIED = 48  # Sweeps in all the chains together. Fewer would say nothing.
_WATCHED = 40  # Elements of each array, in a trial.
_MIN_BACKUP = 0.03  # The textbook sweep's share of the work.
_GIVING_UP = {2: 8.0, 4: 2.5}  # After these windows, blocks that are so much worse are given up.
_OUT_OF_REACH = 3.0  # Times the most that single updates could do.
_HANDICAP = 1.2  # A trial is too short to see slow drifts, which single updates suffer more from.
# Given labels, a draw jumps about a point that itself drifts slowly, so its jumps overstate how
# well it mixes: up to twofold in mixtures and hidden Markov models.
_JITTER_ON_LABELS = 1.5


@dataclass
class Stage:
    """How far a warm-up has come: all that it needs to go on, in another process too."""

    sweeps: int
    left: int
    due: int | None = None  # The sweeps before the next decision. None until it has begun.
    settling: int = 0
    window: int | None = None  # The one that the next decision ends, unless tuning is over.
    max_work: float = math.inf
    repeats: int = 0  # The warm-ups before it that left chains stranded.

    @staticmethod
    def first(sweeps: int) -> Stage:
        return Stage(sweeps, left=sweeps)

    @property
    def may_repeat(self) -> bool:
        """After a short one, a chain that seems stranded may only be late."""
        return self.sweeps >= _SHORTEST_TUNING and self.repeats < _MAX_REPEATS

    def repeated(self) -> Stage:
        return Stage(self.sweeps, left=self.sweeps, repeats=self.repeats + 1)


class WarmUp:
    def __init__(self, ensemble: Ensemble, plan: Plan, stage: Stage) -> None:
        self._ensemble, self._plan, self._stage = ensemble, plan, stage
        self._needs_warmup = any(update.needs_warmup for update in plan.updates)
        self._may_give_up = not any(update.follows_a_ridge for update in plan.updates)
        self._burn_in = min(stage.sweeps // 5, _MAX_BURN_IN)

    def run(self) -> None:
        stage = self._stage
        if stage.due is None:
            self._begin()
        while True:
            self._ensemble.warm(stage.due or 0, stage.settling, self._tally)
            if (number := stage.window) is None:
                break
            stage.settling, stage.window = 0, None
            length = self._tune(number) if number or self._keeps_blocks() else None
            stage.window, stage.due = (None, stage.left) if length is None else (number + 1, length)
        self._keeps_blocks()
        self._ensemble.forget_work()

    def _begin(self) -> None:
        stage = self._stage
        self._ensemble.use(self._needs_warmup and not self._ensemble.needs_blocks)
        stage.due, stage.settling = stage.sweeps, min(stage.sweeps // 10, _MAX_SETTLING)
        if self._plan.textbook is not None and stage.sweeps >= _SHORTEST_TUNING:
            stage.due, stage.window = self._burn_in, 0

    def _tally(self, sweeps: int) -> None:
        self._stage.left -= sweeps
        self._stage.due = (self._stage.due or 0) - sweeps

    def _keeps_blocks(self) -> bool:
        """Not if rounding would leave one stuck, or cut off a part of the posterior unseen."""
        ensemble = self._ensemble
        if ensemble.needs_blocks or all(x.is_reliable(ensemble) for x in self._plan.updates):
            return True
        ensemble.use(is_textbook=True)
        return False

    def _tune(self, number: int) -> int | None:
        """End a window. Returns the length of the next, if there is to be one."""
        ensemble, stage, needs_warmup = self._ensemble, self._stage, self._needs_warmup
        trial = min(stage.sweeps // 16, max(_LONGEST_TRIAL, 4 * _MIN_TRIED // ensemble.count))
        lengths = _windows(stage.sweeps - self._burn_in - (4 if needs_warmup else 2) * trial)
        window = Window(number, len(lengths) - number, stage.max_work)
        counted = ensemble.counted_work
        ensemble.work = ensemble.kernel.work + sum(
            x.tune(ensemble, window) for x in self._plan.updates
        )
        work = ensemble.work + counted
        ensemble.forget_work()
        ensemble.use(is_textbook=False)
        if not window.left:
            self._choose(trial, work)
            return None
        if needs_warmup and number in _GIVING_UP and self._may_give_up:
            blocks, singles = self._rates(trial // 2, work)
            if singles > min(_GIVING_UP[number] * blocks, 1.5 / work):
                ensemble.use(is_textbook=True)
                return None
            stage.max_work = 1 / max(singles, 1e-300)
        return lengths[number]

    def _choose(self, trial: int, work: float) -> None:
        ensemble = self._ensemble
        blocks, singles = self._rates(trial, work)
        ensemble.use(is_textbook=self._may_give_up and singles > _HANDICAP * blocks)
        ensemble.backup_period = 0
        # Single updates free a chain from a corner where a step fails.
        is_incomplete = any(update.needs_single_updates for update in self._plan.updates)
        if self._needs_warmup and (is_incomplete or not ensemble.needs_blocks):
            # What is summed out is redrawn before each such sweep, and summed again after it.
            cost = ensemble.textbook_work + 2 * work * bool(self._plan.stale_arrays)
            singles *= ensemble.textbook_work / cost
            share = min(max(singles / (singles + blocks + 1e-300), _MIN_BACKUP), 0.5)
            ensemble.backup_period = math.ceil(cost / work * (1 - share) / share)

    def _rates(self, sweeps: int, work: float) -> tuple[float, float]:
        """Effective draws for a unit of work: of the blocks, and of single updates."""
        ensemble, watched = self._ensemble, self._watched()
        if sweeps < _SHORTEST_TRIAL or sweeps * ensemble.count < _MIN_TRIED or not watched:
            return 1.0, 0.0
        if ensemble.needs_blocks:  # A trial of single updates could ruin the state of a chain.
            return 1.0, 0.0
        first = self._trial(sweeps, watched)
        if (rate := efficiencies(first)[0] / work) > _OUT_OF_REACH / ensemble.textbook_work:
            return rate, 0.0  # Not even independent draws would come near it.
        ensemble.use(is_textbook=True)
        blocks, singles = efficiencies(first, self._trial(sweeps, watched))
        ensemble.use(is_textbook=False)
        if self._needs_warmup and self._plan.stale_arrays:
            singles /= _JITTER_ON_LABELS
        return blocks / work, singles / ensemble.textbook_work

    def _watched(self) -> list[tuple[str, NDArray[np.int64]]]:
        unknowns = (x for update in self._plan.updates for x in update.unknowns)
        own = positions_by_array([x for x in unknowns if not x.target.space.is_discrete])
        distinct = {name: np.unique(x) for name, x in own.items() if len(x)}
        return [(name, x[:: -(-len(x) // _WATCHED)]) for name, x in distinct.items()]

    def _trial(
        self, sweeps: int, watched: list[tuple[str, NDArray[np.int64]]]
    ) -> NDArray[np.float64]:
        """Values by element, chain and sweep."""
        names = {name for name, _ in watched}
        is_stale = bool(self._plan.stale_arrays & names)
        self._stage.left -= sweeps
        return self._ensemble.watch(sweeps, [(x, own) for x, own in watched], is_stale)


@functools.cache
def _windows(sweeps: int) -> tuple[int, ...]:
    """Lengths that double at first. In the last one, only step sizes change."""
    count = min(max(int(math.log2(sweeps / 4)), 3), 8)
    shares = np.minimum(2.0 ** np.arange(count), 2.0 ** (count - 3))
    return tuple(map(int, np.diff(np.round(sweeps * np.cumsum([0, *shares]) / shares.sum()))))
