"""Taking a run to its goal: through checkpoints, Ctrl-C and failures, to a fit."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import asdict
from typing import TYPE_CHECKING

from gibbous.errors import GibbousError, warn
from gibbous.results.diagnostics.causes import verdict_despite, verdict_on, verdict_with
from gibbous.results.diagnostics.convergence import assess
from gibbous.results.diagnostics.precision import Trouble
from gibbous.results.diagnostics.verdict import IMPROPER, store_verdict
from gibbous.results.draws import Draws
from gibbous.results.snapshot import GROUP, Snapshot
from gibbous.results.storage.checkpoint import Checkpoint
from gibbous.run.engine.driver import uninterrupted
from gibbous.run.run import Run
from gibbous.run.stopping import Goal, lengthen

if TYPE_CHECKING:
    import xarray as xr

# Whether the caller reads the attributes of a fit, and wants no warning of them.
IS_QUIET = ContextVar("is quiet", default=False)
_FIRST_LOOK = 1000  # Draws, after which a long run asks whether it must begin again.


class SamplingError(GibbousError):
    """A failure in mid-run. `fit` has the draws made before it."""

    fit: xr.DataTree


class NeedsLogScale(Exception):
    """The run must begin again, with the arrays in `args` held as logarithms."""


class Job:
    """One call of `sample` or `resume`. It extends `draws` until the goal is met."""

    def __init__(
        self,
        run: Run,
        draws: Draws,
        goal: Goal,
        checkpoint: Checkpoint | None,
        may_restart: bool = False,
    ) -> None:
        self._run, self._draws, self._goal, self._checkpoint = run, draws, goal, checkpoint
        self._may_restart = may_restart
        if checkpoint:
            run.driver.at_rest = lambda: checkpoint.save_if_due(self._so_far)

    def finish(self) -> xr.DataTree:
        if not (checkpoint := self._checkpoint):
            return self._finish()
        with checkpoint.delaying_termination():
            fit = self._finish()
            if GROUP in fit.children:
                if checkpoint.takes_last:
                    checkpoint.save(fit)
                checkpoint.save_if_ending(lambda: fit)
        return fit

    def _finish(self) -> xr.DataTree:
        with self._run as run:
            try:
                fit = self._reach_goal()
            except GibbousError as error:
                self._out_of_range()  # An overflow may be what stopped it.
                failure = SamplingError(error.cause, error.span, error.cure)
                failure.fit = run.fit(self._draws)
                raise failure from error.__cause__
            except KeyboardInterrupt:
                fit = self._so_far() if run.is_whole else run.fit(self._draws)
                fit.attrs["interrupted"] = 1
                is_known = self._goal.is_fixed or not self._goal.ess
                wanted = f" of {self._goal.draws:,}" * is_known
                _warn(f"interrupted after {self._draws.count:,}{wanted} draws")
            finally:
                run.driver.at_rest = lambda: None  # A cycle would keep the chains in memory.
        if fit.attrs.get("converged") == 0:
            _warn(fit.attrs["verdict"])
        return fit

    def _reach_goal(self) -> xr.DataTree:
        run, draws, goal = self._run, self._draws, self._goal
        if self._may_restart and draws.count < _FIRST_LOOK < goal.draws:
            run.extend(draws, _FIRST_LOOK - draws.count)
            self._out_of_range()
        while True:
            run.extend(draws, goal.draws - draws.count)
            trouble = self._out_of_range()
            if goal.ess is None:
                fit = run.fit(draws, self._snapshot())
                if trouble := trouble or run.lost_to_rounding():
                    fit.attrs |= verdict_despite(trouble).attributes()
                return fit
            found = assess(run.fit(draws), goal.ess, is_thorough=False)
            mode = run.missed_mode(draws.thin) if found.has_converged else None
            goal.missed_mode = mode
            # A longer run may get across to a missed mode.
            wants_more = not goal.is_fixed and (bool(mode) or not found.is_final)
            with uninterrupted():
                run.is_whole = False  # Until the goal, the draws and the run agree again.
                is_longer = wants_more and lengthen(goal, run, draws, found)
                run.is_whole = True
            if not is_longer:
                fit = run.fit(draws, self._snapshot())
                verdict = (
                    verdict_with(*mode) if mode else verdict_on(fit, goal.ess, found, wants_more)
                )
                if verdict.cause != IMPROPER and (trouble := trouble or run.lost_to_rounding()):
                    verdict = verdict_despite(trouble)
                store_verdict(fit, verdict, goal.ess)
                return fit
            del found  # It holds on to the old draws.

    def _out_of_range(self) -> Trouble | None:
        trouble = self._run.out_of_range(self._draws)
        if trouble and trouble.log_scale and self._may_restart:
            raise NeedsLogScale(*trouble.log_scale)
        return trouble

    def _snapshot(self) -> Snapshot:
        draws, state = self._draws, self._run.snapshot()
        notes = {
            "monitor": list(draws.monitored),
            "log_likelihood": draws.log_likelihood,
            "moments": list(draws.stream.reduced if draws.stream else ()),
            "thin": draws.thin,
            "count": draws.count,
        }
        return Snapshot(state.notes | notes | {"goal": asdict(self._goal)}, state.arrays)

    def _so_far(self) -> xr.DataTree:
        fit = self._run.fit(self._draws, self._snapshot())
        fit.attrs["interrupted"] = 1
        if (mode := self._goal.missed_mode) and self._goal.ess:  # The draws do not show it.
            store_verdict(fit, verdict_with(*mode), self._goal.ess)
        return fit


def _warn(text: str) -> None:
    if not IS_QUIET.get():
        warn(text)
