"""A run of machine code."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous import memory
from gibbous.lower.limits import SWEEPS_NEAR_LIMIT
from gibbous.lower.state import state_key
from gibbous.model.binding import Role, Values
from gibbous.results.diagnostics.convergence import about_unknowns
from gibbous.results.diagnostics.precision import Trouble, lost_to_rounding, out_of_range
from gibbous.results.diagnostics.switching import ATTRIBUTE, exchangeability
from gibbous.results.draws import Draws
from gibbous.results.origin import Origin
from gibbous.results.snapshot import Snapshot
from gibbous.run.engine.driver import Driver, Tally
from gibbous.run.engine.ensemble import WORDS, Ensemble
from gibbous.run.engine.programs import Programs
from gibbous.run.pilots import Mode, missed_mode
from gibbous.run.recording.recorder import labels_of, shapes_of
from gibbous.run.run import Monitor, Run
from gibbous.run.starting.starter import Starter
from gibbous.run.starting.stranded import rescue
from gibbous.run.warmup import Stage, WarmUp
from gibbous.updates.exact import ExactDraw
from gibbous.updates.slices.number import Slice

_NEGLIGIBLE_SHARE = 1e-5  # Of the sweeps. So few near a block's limit show little mass beyond it.


class CompiledRun(Run):
    """`starts` has initial values for each chain. Without them, it must be restored."""

    by_chain = (WORDS,)

    def __init__(
        self,
        programs: Programs,
        origin: Origin,
        monitored: Callable[[Monitor], tuple[str, ...]],
        chains: int,
        seed: int,
        driver: Driver,
        starts: Sequence[Values] | None,
    ) -> None:
        super().__init__(origin, chains, seed, driver)
        self._programs, self._monitored = programs, monitored
        model, width = programs.model, programs.target.width
        self._lanes = math.ceil(chains / width) * width
        needed = 8 * self._lanes * sum(programs.workspaces(with_textbook=True).values())
        memory.require(f"the state of {chains:,} chains", needed, "Run fewer chains.")
        groups = programs.groups(chains, seed)
        if starts:
            for group in groups:
                Starter(group, starts, model, programs.kernel).start(programs.repairs)
        self._ensemble = Ensemble(groups, chains, programs, driver)

    def draws(
        self, monitor: Monitor = None, thin: int = 1, log_likelihood: bool | str = False
    ) -> Draws:
        programs = self._programs
        names = self._monitored(monitor) + programs.likelihood.names(log_likelihood)
        programs.recorder(names)  # What cannot be recorded is refused now, and not after warm-up.
        outputs = programs.likelihood.outputs(names)
        shapes, labels = shapes_of(names, programs.model, outputs), labels_of(outputs)
        draws = Draws(
            shapes,
            self.chains,
            self._lanes,
            thin,
            list(programs.statistics),
            programs.labels | labels,
        )
        draws.log_likelihood = log_likelihood
        return draws

    def place(self, states: Mapping[str, NDArray[np.float64]]) -> None:
        for name in states.keys() & self._programs.kernel.arrays:
            known = self._programs.model.store.values(name)
            merged = np.where(np.isnan(known), states[name].reshape(self.chains, -1), known)
            self._ensemble.write(state_key(name), merged.T)
        self._ensemble.call("fill")  # It computes the stored nodes.

    @property
    def sweep(self) -> str:
        has_blocks = self._programs.plan.textbook and not self._ensemble.is_textbook
        return "blocks" if has_blocks else "textbook"

    def describe_plan(self) -> str:
        ensemble, singles = self._ensemble, self._programs.plan.textbook
        if singles and ensemble.is_textbook:
            return str(singles)
        if singles and ensemble.backup_period:
            before = f"These updates go before one sweep in {ensemble.backup_period:,}:"
            return f"{self._origin.plan}\n\n{before}\n\n{replace(singles, predicted=[])}"
        return self._origin.plan

    @property
    def sweep_work(self) -> float:
        ensemble = self._ensemble
        if self.sweep == "textbook":
            return ensemble.textbook.work + ensemble.counted_work
        backup = ensemble.textbook.work / (ensemble.backup_period or math.inf)
        return ensemble.work + backup + ensemble.counted_work

    def missed_mode(self, thin: int) -> Mode | None:
        if ATTRIBUTE in self._findings:  # Scouts would find the other numberings.
            return None
        if self._ensemble.needs_blocks:  # Scouts would have only single updates.
            return None
        work = self.swept * self.sweep_work
        return missed_mode(self._ensemble, self._programs, self.seed, thin, work)

    def out_of_range(self, draws: Draws) -> Trouble | None:
        return out_of_range(self._programs.model, self._states(), draws.arrays())

    def lost_to_rounding(self) -> Trouble | None:
        plan = self._programs.plan
        running = plan.textbook if plan.textbook and self._ensemble.is_textbook else plan
        for update in running.updates:
            counts = self._ensemble.read((update, SWEEPS_NEAR_LIMIT)) if update.limit else 0
            if np.mean(counts) > _NEGLIGIBLE_SHARE * self.swept:
                return Trouble(update.name, f"chains have come near a region where {update.limit}")
        summed_out = {name for update in running.updates for name in update.summed_out}
        singles = {x.name for x in running.updates if isinstance(x, ExactDraw | Slice)}
        return lost_to_rounding(self._programs.model, self._states(), summed_out, singles)

    def _states(self) -> Mapping[str, NDArray[np.float64]]:
        """Read each array that the chains hold, by chain and element."""
        model, held = self._programs.model, self._ensemble.groups[0].workspaces
        store, moved = (
            model.store,
            {x.name for update in self._programs.plan.updates for x in update.unknowns},
        )
        # Hand-written conditionals have stand-ins that no update moves.
        idle = {x.name for role, x in model.pieces if role is Role.UNKNOWN} - moved
        return {
            name: self._ensemble.read(state_key(name), slice(len(store.values(name)))).T
            for name in store.definitions
            if state_key(name) in held and name not in idle and np.isnan(store.values(name)).any()
        }

    @cached_property
    def _findings(self) -> Mapping[str, Any]:
        model, first = self._programs.model, self._ensemble.groups[0]
        return about_unknowns(model) | exchangeability(model, lambda x: first.array(x)[:, 0])

    def advance(self, draws: Draws | None, count: int, thin: int, settling: int | None) -> None:
        if settling is None:
            super().advance(draws, count, thin, settling)
        else:
            self._ensemble.warm(count, settling)

    def _warm(self, stage: Stage) -> None:
        WarmUp(self._ensemble, self._programs.plan, stage).run()

    def _rescue(self, sweeps: int) -> int:
        return 0 if self._ensemble.needs_blocks else rescue(self._ensemble, sweeps)

    def _sweep(self, draws: Draws | None, count: int, thin: int, tally: Tally | None) -> None:
        self._ensemble.sample(draws, count, thin, tally)

    def _state(self) -> Snapshot:
        return self._ensemble.state()

    def _take(self, state: Snapshot) -> None:
        self._ensemble.take(state)
