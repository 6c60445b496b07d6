"""A compiled sampler: start the chains, warm them up, and record their draws."""

from __future__ import annotations

import functools
import secrets
import time
import warnings
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import TYPE_CHECKING, Any

from gibbous.errors import GibbousError, GibbousWarning
from gibbous.lanes.program import Program
from gibbous.lanes.targets import Target, host
from gibbous.lower.state import Site, State
from gibbous.model.axes import inherited_labels
from gibbous.model.binding import Values
from gibbous.model.factors import BoundFactors
from gibbous.read.data import read_data
from gibbous.run.chains import Compiled, Group, groups_of
from gibbous.run.driver import Driver, Task, usable_cores
from gibbous.run.ensemble import Ensemble
from gibbous.run.inits import checked_inits
from gibbous.run.kernel import emit_loop, emit_sweep
from gibbous.run.recorder import checked_monitor, emit_recorder
from gibbous.run.repair import emit_repair
from gibbous.run.results import Draws
from gibbous.run.starter import Starter
from gibbous.run.starts import emit_starts
from gibbous.run.switching import exchangeability
from gibbous.run.warmup import WarmUp
from gibbous.updates.plan import Plan
from gibbous.version import __version__

if TYPE_CHECKING:
    import xarray as xr

MOST_CHAINS = 100_000
# Runs warm-up. Returns the tasks of sampling, and which sweep they run.
WarmsUp = Callable[[Driver], tuple[list[Task], str]]


class SamplingError(GibbousError):
    """A failure in mid-run. `fit` has the draws made before it."""

    fit: xr.DataTree


class Sampler:
    """A model's sweep in machine code. `plan` says which update each unknown got, and why."""

    def __init__(self, model: BoundFactors, plan: Plan, target: Target | None = None) -> None:
        self.plan, self._model, self._target = plan, model, target or host()
        self._sites: list[Site] = []
        self._statistics = [name for update in plan.updates for name in update.statistics]
        self._kernel = self._textbook = self._compiled(self._emit_kernel)
        self._kernel.executable()
        if (textbook := plan.textbook) is not None:
            self._textbook = self._compiled(lambda state: emit_sweep(state, textbook))
        if any(update.needs_warmup for update in plan.updates):
            self._textbook.executable()
        self._repairs = functools.cache(lambda: self._compiled(emit_repair))
        self._recorder = functools.cache(
            lambda names: self._compiled(
                lambda state: emit_recorder(state, names, self._statistics, plan.updates)
            )
        )

    def _emit_kernel(self, state: State) -> float:
        emit_loop(state, self.plan)
        emit_starts(state)
        return emit_sweep(state, self.plan)

    def _compiled(self, emit: Callable[[State], float | None]) -> Compiled:
        return Compiled(State(self._model, Program(self._target), self._sites), emit)

    def assembly(self) -> str:
        """The machine code of the sweep, for the curious."""
        state = State(self._model, Program(self._target), [])
        emit_sweep(state, self.plan)
        return state.program.assembly()

    def sample(
        self,
        draws: int = 1000,
        *,
        warmup: int = 1000,
        chains: int = 8,
        thin: int = 1,
        seed: int | None = None,
        threads: int | None = None,
        monitor: str | Iterable[str] | None = None,
        inits: object = None,
        progress: bool = True,
    ) -> xr.DataTree:
        """Run `warmup` sweeps in each chain, and then keep `draws`, one in every `thin` sweeps.

        `monitor` names the arrays to keep: by default the unknowns, and the computed nodes that
        nothing else uses. `inits` is anything that `read_data` takes, or a list with one for each
        chain, and may be partial. The same seed gives the same draws for any `threads`. Ctrl-C
        returns the draws made so far.
        """
        seed = secrets.randbits(63) if seed is None else seed
        threads = usable_cores() if threads is None else threads
        _check_whole(1, draws=draws, chains=chains, thin=thin, threads=threads)
        _check_whole(0, warmup=warmup, seed=seed)
        if chains > MOST_CHAINS:
            raise GibbousError(f"chains is {chains:,}, and the limit is {MOST_CHAINS:,}")
        counts = {"draws": draws, "warmup": warmup, "chains": chains, "thin": thin, "seed": seed}
        output, groups, warm_up = self._tasks(monitor, inits, **counts)
        attributes: dict[str, Any] = {
            "seed": str(seed),
            "warmup": warmup,
            "thin": thin,
            "gibbous": __version__,
        }
        attributes["sweep"] = "textbook"
        stop: BaseException | None = None
        times = [time.perf_counter()]
        with Driver(min(threads, groups), warmup + draws * thin, progress) as driver:
            try:
                sampling, attributes["sweep"] = warm_up(driver)
                times.append(time.perf_counter())
                driver.run(sampling, int(draws), int(thin), "sampling")
            except (KeyboardInterrupt, GibbousError) as error:
                stop = error
        kept = driver.done if len(times) > 1 else 0
        times += [time.perf_counter()] * 2
        attributes |= {
            "warmup_seconds": times[1] - times[0],
            "sampling_seconds": times[2] - times[1],
        }
        fit = output.tree(chains, kept, attributes)
        if isinstance(stop, GibbousError):
            failure = SamplingError(stop.cause, stop.span, stop.cure)
            failure.fit = fit
            raise failure from stop.__cause__
        if stop:
            fit.attrs["interrupted"] = 1
            warnings.warn(f"interrupted after {kept:,} of {draws:,} draws", GibbousWarning, 2)
        return fit

    def _tasks(
        self,
        monitor: str | Iterable[str] | None,
        inits: object,
        *,
        draws: int,
        warmup: int,
        chains: int,
        thin: int,
        seed: int,
    ) -> tuple[Draws, int, WarmsUp]:
        """Start the chains. Returns where the draws go, how many tasks there are, and warm-up."""
        names = checked_monitor(monitor, self._model)
        recorder = self._recorder(names)
        width, store = self._target.width, self._model.store
        labels = inherited_labels(self._model.statements, store, self._model.binding.labels)
        output = Draws(names, store, draws, -(-chains // width) * width, self._statistics, labels)
        groups = self._started(chains, int(seed), inits)
        output.findings = lambda: exchangeability(self._model, lambda x: groups[0].array(x)[:, 0])
        wholly = (update for update in self.plan.updates if not update.catches_up_in_part)
        redraws = any(update.summed_out & recorder.arrays for update in wholly)

        def warm_up(driver: Driver) -> tuple[list[Task], str]:
            ensemble = Ensemble(groups, chains, self._kernel, self._textbook, self._sites)
            WarmUp(ensemble, self.plan, driver).run(int(warmup))
            sweep = "textbook" if ensemble.is_textbook or not self.plan.textbook else "blocks"
            return ensemble.sampling(output, int(thin), recorder, redraws), sweep

        return output, len(groups), warm_up

    def check(self, inits: object = None) -> None:
        """Raise a `GibbousError` unless chains can start."""
        self._started(len(inits) if isinstance(inits, list | tuple) else 1, 0, inits)

    def _started(self, chains: int, seed: int, inits: object) -> list[Group]:
        starts = self._inits(inits, chains)
        groups = groups_of(chains, self._target.width, seed, self._model.store)
        for group in groups:
            Starter(group, starts, self._model, self._kernel).start(self._repairs)
        return groups

    def _inits(self, inits: object, chains: int) -> list[Values]:
        if not isinstance(inits, list | tuple):
            return [self._checked_inits({} if inits is None else read_data(inits))] * chains
        if len(inits) not in (1, chains):
            cause = f"there are {len(inits)} sets of initial values for {chains} chains"
            raise GibbousError(cause, cure=f"Give one set for all, or ask for {len(inits)} chains.")
        return [self._inits(each, 1)[0] for each in inits] * (chains // len(inits))

    def _checked_inits(self, given: Values) -> Values:
        return checked_inits(given, self._model)


def _check_whole(least: int, **given: Any) -> None:
    for name, value in given.items():
        if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
            raise GibbousError(f"{name} is {value!r}, but must be a whole number, {least} or more")
