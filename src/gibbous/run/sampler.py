"""What every sampler offers: start the chains, warm them up, and record their draws."""

from __future__ import annotations

import functools
import inspect
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, TypeVar

from gibbous.arguments import File, check_whole, checked_seed, name_list
from gibbous.errors import GibbousError, needing_memory
from gibbous.model.binding import Values
from gibbous.read.data import read_data
from gibbous.results.diagnostics.convergence import ESS
from gibbous.results.origin import Recipe, log_scale_of
from gibbous.results.snapshot import Snapshot
from gibbous.results.storage.checkpoint import Checkpoint
from gibbous.results.storage.files import Fit, opened
from gibbous.run.cluster.chains import ClusterDriver
from gibbous.run.cluster.datasets import Outcome, sample_each
from gibbous.run.cluster.workers import Workers
from gibbous.run.engine.driver import Driver, usable_cores
from gibbous.run.job import Job, NeedsLogScale
from gibbous.run.outputs import Keeping
from gibbous.run.run import Monitor, Run
from gibbous.run.stopping import WARMUP, Goal, first_goal

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client


T = TypeVar("T")
MOST_CHAINS = 100_000


class Sampler(ABC):
    """A model's sweep, ready to run. `plan` says which update each unknown got, and why."""

    plan: Any
    recipe = Recipe()  # What its fits record of how it was made.
    _job = Job
    # The model that compiles it sets these: to give it other data, to read those as the model
    # does, and to make it again in another process.
    variant: Callable[[object], Sampler]
    read: Callable[[object], object]
    remake: Callable[[], Sampler]
    # Where it can: the same sampler, with some more arrays held as logarithms.
    on_log_scale: Callable[[Sequence[str]], Sampler] | None = None

    def __reduce__(self) -> Any:
        """It is compiled again where it is unpickled, for the CPU there."""
        return operator.call, (self.remake,)

    def with_data(self, data: object) -> Sampler:
        """A sampler with some arrays replaced, whose draws are those of a model made afresh.

        Whatever the new values leave as it was is not compiled again.
        """
        return self.variant(data)

    def apply(self, task: Callable[[Sampler], T]) -> T:
        """Call a function of a sampler, which may be called twice if this is from `with_data`.

        Runs that it starts then get the code that is compiled already, as `sample` does.
        """
        return task(self)

    @abstractmethod
    def assembly(self) -> str:
        """The machine code of the sweep, for the curious."""

    def sample(
        self,
        draws: int | None = None,
        *,
        warmup: int = WARMUP,
        chains: int = 8,
        thin: int = 1,
        seed: int | None = None,
        threads: int | None = None,
        monitor: Monitor = None,
        log_likelihood: bool | str = False,
        inits: object = None,
        progress: bool = True,
        ess: int | None = None,
        effort: float | None = None,
        checkpoint: File | Checkpoint | None = None,
        store: File | None = None,
        moments: Monitor = None,
        executor: Client | None = None,
    ) -> xr.DataTree:
        """Run `warmup` sweeps in each chain, and then keep `draws`, one in every `thin` sweeps.

        Without `draws`, it runs until every monitored scalar has an R-hat under 1.01 and `ess`
        effective draws, 400 by default. It warns if it stops at its cap on work instead, which
        `effort` multiplies.

        `monitor` names the arrays to keep: by default the unknowns, and the computed nodes that
        nothing else uses. `inits` is anything that `read_data` takes, or a list with one for each
        chain, and may be partial. The same seed gives the same draws for any `threads`. Ctrl-C
        returns the draws made so far, and the file `checkpoint` holds them as the run goes on.

        `log_likelihood` records that of each observation, or if "marginal" that of each unit with
        its latent states summed out.

        `store` is a folder to stream the draws to, as Zarr, from which the fit reads them lazily.
        Of the arrays named in `moments`, only each chain's mean and variance are kept. With a Dask
        client as `executor`, its workers sweep the chains, and the draws are the same.
        """
        _check_options(draws, ess, effort, thin, warmup, chains)
        where: dict[str, Any] = {"threads": threads, "progress": progress, "executor": executor}
        monitor, moments = (None if x is None else name_list(x) for x in (monitor, moments or None))
        sampler = self
        while True:
            keeping = Keeping(store, checkpoint)
            run = sampler.start(chains=chains, seed=seed, inits=inits, **where)
            kept = keeping.draws(run, monitor, int(thin), log_likelihood, moments)
            goal = (
                Goal(int(draws)) if draws else first_goal(kept, int(ess or ESS), float(effort or 1))
            )
            run.begin_warm_up(int(warmup))
            with keeping.preparing():
                kept.reserve(goal.draws)
            job = functools.partial(self._job, may_restart=sampler.on_log_scale is not None)
            try:
                return keeping.finished(job, run, kept, goal)
            except NeedsLogScale as needed:
                assert sampler.on_log_scale
                sampler = sampler.on_log_scale(needed.args)

    def sample_many(
        self,
        datasets: Iterable[object],
        draws: int | None = None,
        *,
        executor: Client | None = None,
        seed: int | None = None,
        threads: int | None = None,
        progress: bool = True,
        **options: Any,
    ) -> list[Outcome]:
        """A fit for each data set, from `with_data` and then `sample` with these options.

        They run in `threads` here, or on the workers of a Dask client. Each has a seed of its own,
        which follows from `seed` and its position, so the fits do not depend on where they run.
        A data set that fails has its `GibbousError` in place of a fit, and there is a warning.
        """
        given = inspect.signature(Sampler.sample).bind(self, draws, **options)
        given.apply_defaults()
        _check_options(**given.arguments)
        for name in ("store", "checkpoint"):
            if options.get(name) is not None:
                cure = "Save each fit with gb.save, or call with_data(...).sample(...) for each."
                raise GibbousError(f"many fits cannot share one {name}", cure=cure)
        seed, threads = checked_seed(seed), _threads(threads) or usable_cores()
        options["draws"] = draws
        workers = None if executor is None else Workers(executor, self)
        return sample_each(self, datasets, seed, options, threads, workers, progress)

    def resume(
        self,
        fit: Fit,
        draws: int | None = None,
        *,
        threads: int | None = None,
        progress: bool = True,
        ess: int | None = None,
        effort: float | None = None,
        checkpoint: File | Checkpoint | None = None,
        store: File | None = None,
        executor: Client | None = None,
    ) -> xr.DataTree:
        """A fit with so many `draws` more: exactly those of one longer run.

        Without `draws`, a run that was stopped goes on to its end, and any other until it has
        converged. `fit` may be the path of a saved one, and is left as it is.
        """
        _check_goal(draws, ess, effort)
        keeping, fit = Keeping(store, checkpoint), opened(fit)
        notes = (snapshot := Snapshot.of(fit)).notes
        names = log_scale_of(fit)
        sampler = self.on_log_scale(names) if names and self.on_log_scale else self
        run = sampler.restore(snapshot, threads=threads, progress=progress, executor=executor)
        recorded = (notes[x] for x in ("monitor", "thin", "log_likelihood", "moments"))
        kept, goal = keeping.draws(run, *recorded), Goal(**notes["goal"])
        with keeping.preparing():
            kept.refill(fit, notes["count"], max(notes["count"] + (draws or 0), goal.draws))
        if draws:  # A run that has had a verdict gets a new one.
            goal = replace(goal, draws=kept.count + int(draws), is_fixed=True)
        elif goal.ess:
            goal.is_fixed &= not (ess or effort or kept.count == goal.draws)
            goal.ess, goal.effort = int(ess or goal.ess), float(effort or goal.effort)
        elif ess or effort or kept.count == goal.draws:
            goal = first_goal(kept, int(ess or ESS), float(effort or 1))
        return keeping.finished(self._job, run, kept, goal)

    @needing_memory("these chains", "Run fewer chains.")
    def start(
        self,
        *,
        chains: int = 8,
        seed: int | None = None,
        inits: object = None,
        threads: int | None = None,
        progress: bool = False,
        executor: Client | None = None,
    ) -> Run:
        """Chains at their starts, to be run stage by stage. The options are those of `sample`."""
        check_whole(1, MOST_CHAINS, chains=chains)
        seed, driver = checked_seed(seed), self._driver(threads, progress, executor)
        return self._run(int(chains), seed, driver, self._inits(inits, chains))

    def restore(
        self,
        snapshot: Snapshot,
        *,
        threads: int | None = None,
        progress: bool = False,
        executor: Client | None = None,
    ) -> Run:
        """The run of which this is a snapshot, from any process and any width of vector."""
        notes, driver = snapshot.notes, self._driver(threads, progress, executor)
        run = self._run(notes["chains"], notes["seed"], driver, None)
        run.restore(snapshot)
        return run

    def check(self, inits: object = None) -> None:
        """Raise a `GibbousError` unless chains can start."""
        chains = len(inits) if isinstance(inits, list | tuple) else 1
        check_whole(1, MOST_CHAINS, chains=chains)
        # As some of many, since a run of only a few chains is compiled again for its spare lanes.
        self._run(chains, 0, Driver(None, False), self._inits(inits, chains), among=MOST_CHAINS)

    def _driver(self, threads: int | None, progress: bool, executor: Client | None) -> Driver:
        if executor is None:
            return Driver(_threads(threads), progress)
        return ClusterDriver(_threads(threads), progress, Workers(executor, self))

    @abstractmethod
    def _run(
        self, chains: int, seed: int, driver: Driver, starts: list[Values] | None, among: int = 0
    ) -> Run:
        """Chains that are a share of a run, `among` so many, get the code that the whole has."""

    def _inits(self, inits: object, chains: int) -> list[Values]:
        if not isinstance(inits, list | tuple):
            return [self._checked_inits({} if inits is None else read_data(inits))] * chains
        if len(inits) not in (1, chains):
            cause = f"there are {len(inits)} sets of initial values for {chains} chains"
            raise GibbousError(cause, cure=f"Give one set for all, or ask for {len(inits)} chains.")
        return [self._inits(each, 1)[0] for each in inits] * (chains // len(inits))

    @abstractmethod
    def _checked_inits(self, given: Values) -> Values: ...


def _threads(given: int | None) -> int | None:
    if given is not None:
        check_whole(1, threads=given)
    return given and int(given)


def _check_options(
    draws: int | None,
    ess: int | None,
    effort: float | None,
    thin: int,
    warmup: int,
    chains: int,
    **_: Any,
) -> None:
    _check_goal(draws, ess, effort)
    check_whole(1, MOST_CHAINS, chains=chains)
    check_whole(1, thin=thin)
    check_whole(1, **{"draws * thin": int(draws or 1) * int(thin)})
    check_whole(0, warmup=warmup)


def _check_goal(draws: int | None, ess: int | None, effort: float | None) -> None:
    check_whole(1, **{k: x for k, x in {"draws": draws, "ess": ess}.items() if x is not None})
    if effort is not None and not (isinstance(effort, Real) and 0 < effort < float("inf")):
        raise GibbousError(f"effort is {effort!r}, but must be a positive number")
    if draws and (ess or effort):
        cause = f"both draws and {'ess' if ess else 'effort'} are given"
        raise GibbousError(cause, cure="Leave out draws, to run until the chains have converged.")
