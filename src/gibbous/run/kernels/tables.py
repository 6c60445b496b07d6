"""The chains of a Bayes net: their starts, and driving the kernel."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gibbous.arguments import name_list
from gibbous.errors import GibbousError, some_of
from gibbous.lanes.program import Executable, aligned_zeros
from gibbous.lower.state import STREAMS, Purpose
from gibbous.model.nets.evidence import conflict
from gibbous.model.nets.net import Assignment
from gibbous.model.nets.zeros import Impossible, NotFound
from gibbous.model.store import Store
from gibbous.results.coordinates import variable_name
from gibbous.results.diagnostics.verdict import ZEROS, Verdict
from gibbous.results.draws import Draws
from gibbous.results.origin import Origin
from gibbous.results.snapshot import Snapshot
from gibbous.run.engine.chains import groups_of
from gibbous.run.engine.driver import Driver, Tally
from gibbous.run.nets.draws import NetDraws
from gibbous.run.run import Monitor, Run
from gibbous.run.warmup import Stage
from gibbous.updates.nets.kernel import POSITIONS, SUMS
from gibbous.updates.nets.planner import NetPlan

_MOST_SEARCHES = 32  # Further chains share these starts, and part in warm-up.
_CHUNK = 1 << 14  # Vectors that the kernel records at a time, which stay in the cache.


class NetRun(Run):
    by_chain = (POSITIONS, STREAMS)

    def __init__(
        self,
        plan: NetPlan,
        kernel: Executable,
        work: float,
        origin: Origin,
        chains: int,
        seed: int,
        driver: Driver,
    ) -> None:
        super().__init__(origin, chains, seed, driver)
        self.plan, self._work, self._width = plan, work, kernel.width
        self._groups = groups_of(chains, kernel.width, seed, Store([], {}, {}))
        self._kernels = [kernel.link("run", group.workspaces) for group in self._groups]
        if plan.doubt:
            text = f"Not known to have converged: {plan.doubt}."
            self._findings = Verdict(False, text, ZEROS).attributes()

    def start(self, inits: Sequence[Assignment]) -> None:
        @functools.cache
        def found(search: int, given: tuple[tuple[int, int], ...]) -> NDArray[np.int64]:
            seeds = np.random.SeedSequence(self.seed, spawn_key=(search, Purpose.START))
            return _start(self.plan, np.random.default_rng(seeds), dict(given))

        for group in () if self.plan.is_independent else self._groups:
            starts = [found(c % _MOST_SEARCHES, tuple(inits[c].items())) for c in group.chains]
            group.workspaces[POSITIONS][:] = np.transpose(starts)

    def place(self, states: Mapping[str, NDArray[np.float64]]) -> None:
        own = self.plan.posterior
        for name, values in states.items():
            v = own.net.number(name)
            positions = np.searchsorted(own.values[v], values).clip(max=own.counts[v] - 1)
            for group in self._groups:
                group.workspaces[POSITIONS][v] = positions[group.chains]

    @property
    def sweep(self) -> str:
        return "blocks" if self.plan.summed or self.plan.overlapping else "textbook"

    @property
    def sweep_work(self) -> float:
        return self._work

    def draws(
        self, monitor: Monitor = None, thin: int = 1, log_likelihood: bool | str = False
    ) -> NetDraws:
        own = self.plan.posterior
        if log_likelihood:
            cure = "model.log_density gives the probability of any one state."
            raise GibbousError("a Bayes net has no parameters, so no log likelihood", cure=cure)
        if monitor is None:
            numbers = [v for v in range(len(own.net.nodes)) if v not in own.evidence]
        else:
            numbers = [*dict.fromkeys(map(own.net.number, name_list(monitor)))]
        if not numbers:
            cure = "Leave some node out of the evidence, or name what to monitor."
            raise GibbousError("there is nothing to monitor", cure=cure)
        stored: dict[str, str] = {}
        for name in (own.net.names[v] for v in numbers):
            if (other := stored.setdefault(variable_name(name), name)) != name:
                cause = f"a fit would store {other} and {name} under one name"
                raise GibbousError(cause, cure="Rename one, or monitor only one.")
        return NetDraws(own, numbers, self.chains, len(self._groups) * self._width, thin)

    def _warm(self, stage: Stage) -> None:
        def tally(done: int) -> None:
            stage.left -= done

        tasks = [functools.partial(self._task, k, None, 1) for k in range(len(self._groups))]
        self.driver.run(tasks, stage.left, 1, "warm-up", tally)

    def _sweep(self, draws: Draws | None, count: int, thin: int, tally: Tally | None) -> None:
        assert draws is None or isinstance(draws, NetDraws)
        first, groups = draws.count if draws else 0, range(len(self._groups))
        tasks = [functools.partial(self._task, k, draws, thin, first=first) for k in groups]
        self.driver.run(tasks, count, max(thin, 1), "sampling", tally)

    def _task(
        self, k: int, draws: NetDraws | None, thin: int, done: int, count: int, first: int = 0
    ) -> None:
        if draws is None:
            self._kernels[k](count, thin, 0)
            return
        nodes = len(self.plan.posterior.counts)
        lanes = slice(k * self._width, (k + 1) * self._width)
        chunk = aligned_zeros((min(_CHUNK // nodes + 1, count), nodes, self._width))
        sums, start, end = self._groups[k].workspaces[SUMS], first + done, first + done + count
        while start < end:
            batch = start // draws.batch_length
            stop = min(end, (batch + 1) * draws.batch_length)
            sums[draws.values] = draws.sums[batch, draws.rows, lanes]
            for place in range(start - draws.first, stop - draws.first, len(chunk)):
                own = chunk[: stop - draws.first - place]
                self._kernels[k](len(own), thin, own.ctypes.data)
                monitored = own.astype(draws.dtype)[:, draws.numbers]
                draws.buffer[place : place + len(own), :, lanes] = monitored
            draws.sums[batch, draws.rows, lanes], start = sums[draws.values], stop

    def _state(self) -> Snapshot:
        def pooled(key: str) -> NDArray[np.uint64]:
            return np.concatenate([x.words(key) for x in self._groups], -1)[..., : self.chains]

        return Snapshot({}, {key: pooled(key) for key in (POSITIONS, STREAMS)})

    def _take(self, state: Snapshot) -> None:
        positions = state.arrays[POSITIONS].view(np.float64)
        counts = np.array(self.plan.posterior.counts)[:, None]
        if not ((positions >= 0) & (positions < counts)).all():  # The kernel trusts them.
            raise GibbousError("the state that this fit holds is damaged", cure="Sample again.")
        for group in self._groups:
            for key in POSITIONS, STREAMS:
                group.words(key)[:] = state.arrays[key][..., group.chains]


def _start(plan: NetPlan, generator: np.random.Generator, inits: Assignment) -> NDArray[np.int64]:
    """Initial values count only for the nodes that the chain runs on."""
    own, moved = plan.posterior, {draw.variable for draw in plan.singles}
    given = {v: k for v, k in inits.items() if v in moved}
    # A state that propagation has removed gets a place past the end, which is impossible.
    places = [(v, [*own.values[v], k].index(k)) for v, k in given.items()]
    try:
        return plan.zeros.possible_state(generator, places)
    except Impossible:
        if not given:
            raise conflict(own.net, own.evidence) from None
        cause = f"no possible state has the initial values {some_of(own.net.described(given))}"
        raise GibbousError(cause, cure="Leave them out, and a start will be found.") from None
    except NotFound:
        cause = "a long search found no state that the evidence and the zeros allow"
        cure = "The evidence may have probability zero. If you know of a state, give it as inits."
        raise GibbousError(cause, cure=cure) from None
