"""The kernel of a Bayes net: one small piece of machine code, which follows a list of tables.

The state of a chain is the position of each node among its possible values, and its generators.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.arguments import name_list
from gibbous.errors import GibbousError, some_of
from gibbous.lanes.artifact import Linked, aligned_zeros
from gibbous.lanes.program import Program
from gibbous.lanes.targets import Target, host
from gibbous.lower.state import Purpose
from gibbous.model.nets.evidence import conflict
from gibbous.model.nets.net import Assignment
from gibbous.model.nets.zeros import Impossible, NotFound
from gibbous.model.store import Store
from gibbous.read.data import read_data
from gibbous.results.coordinates import variable_name
from gibbous.results.diagnostics.verdict import ZEROS, Verdict
from gibbous.results.draws import Draws
from gibbous.results.snapshot import Snapshot
from gibbous.run.engine.chains import WORDS, ChainState, Group
from gibbous.run.engine.driver import Driver
from gibbous.run.kernels.kernel import GroupedChains, Monitor, UntunedKernel
from gibbous.run.nets.draws import NetDraws
from gibbous.updates.nets.kernel import POSITIONS, SUMS, emit_kernel
from gibbous.updates.nets.layout import Layout
from gibbous.updates.nets.planner import NetPlan

_MAX_SEARCHES = 32  # Further chains share these starts, and part in warm-up.
_CHUNK = 1 << 14  # Vectors that the kernel records at a time, which stay in the cache.


class _LinkedGroup(NamedTuple):
    """A vector of chains, the kernel linked to their state, and their lanes in a draw."""

    group: Group
    run: Linked
    lanes: slice


@dataclass(frozen=True)
class _Chains(GroupedChains[_LinkedGroup]):
    state: ChainState


class TableKernel(UntunedKernel[_LinkedGroup]):
    """The sweep of a network's plan. Its draws also add up the marginal tables."""

    plan: NetPlan
    by_chain = (WORDS,)

    def __init__(self, plan: NetPlan, target: Target | None = None) -> None:
        self.plan, self._posterior, self.store = plan, plan.posterior, Store([], {}, {})
        self._program, layout = Program(target or host()), Layout(plan)
        emit_kernel(self._program, layout)
        self._code, self._work = self._program.compile(), layout.sweep_work

    @property
    def stochastic_names(self) -> Collection[str]:
        return self._posterior.net.names

    def assembly(self) -> str:
        return self._program.assembly()

    def read_inits(self, given: object) -> Assignment:
        """Read states by position. A mapping may name them, which `read_data` would refuse."""
        net, evidence = self._posterior.net, self._posterior.evidence
        state = net.state(given if isinstance(given, Mapping) else read_data(given), evidence)
        return {v: k for v, k in state.items() if v not in evidence}

    def start(
        self, count: int, seed: int, driver: Driver, inits: Sequence[Assignment] | None, among: int
    ) -> _Chains:
        @functools.cache
        def searched(search: int, given: tuple[tuple[int, int], ...]) -> NDArray[np.int64]:
            seeds = np.random.SeedSequence(seed, spawn_key=(search, Purpose.START))
            return _possible_state(self.plan, np.random.default_rng(seeds), dict(given))

        state, groups = ChainState(count, seed, self._code.target), []
        width, runs = state.target.width, state.link(self._code, "run")
        for k, (group, run) in enumerate(zip(state.groups, runs, strict=True)):
            groups.append(_LinkedGroup(group, run, slice(k * width, (k + 1) * width)))
            if inits and not self.plan.is_independent:
                starts = [searched(c % _MAX_SEARCHES, (*inits[c].items(),)) for c in group.chains]
                group.arrays[POSITIONS][:] = np.transpose(starts)
        return _Chains(count, groups, driver, state)

    def draws(
        self, chains: _Chains, monitor: Monitor, thin: int, log_likelihood: bool | str
    ) -> NetDraws:
        posterior, net = self._posterior, self._posterior.net
        if monitor is None:
            numbers = [v for v in range(len(net.nodes)) if v not in posterior.evidence]
        else:
            numbers = [*dict.fromkeys(map(net.number, name_list(monitor)))]
        if not numbers:
            cure = "Leave some node out of the evidence, or name what to monitor."
            raise GibbousError("there is nothing to monitor", cure=cure)
        stored: dict[str, str] = {}
        for name in (net.names[v] for v in numbers):
            if (other := stored.setdefault(variable_name(name), name)) != name:
                cause = f"a fit would store {other} and {name} under one name"
                raise GibbousError(cause, cure="Rename one, or monitor only one.")
        return NetDraws(posterior, numbers, chains.count, chains.groups[-1].lanes.stop, thin)

    def advance(
        self, group: _LinkedGroup, draws: Draws | None, first: int, count: int, thin: int
    ) -> None:
        if draws is None:
            group.run(count, thin, 0)
            return
        assert isinstance(draws, NetDraws)
        nodes, lanes = len(self._posterior.counts), group.lanes
        chunk = aligned_zeros((min(_CHUNK // nodes + 1, count), nodes, self._code.target.width))
        sums, start, end = group.group.arrays[SUMS], first, first + count
        while start < end:  # One batch of the marginal tables' sums at a time.
            batch = start // draws.batch_length
            stop = min(end, (batch + 1) * draws.batch_length)
            sums[draws.values] = draws.sums[batch, draws.rows, lanes]
            for row in range(start - draws.first, stop - draws.first, len(chunk)):
                states = chunk[: stop - draws.first - row]
                group.run(len(states), thin, states.ctypes.data)
                monitored = states.astype(draws.dtype)[:, draws.numbers]
                draws.buffer[row : row + len(states), :, lanes] = monitored
            draws.sums[batch, draws.rows, lanes], start = sums[draws.values], stop

    def place(self, chains: _Chains, states: Mapping[str, NDArray[np.float64]]) -> None:
        for name, values in states.items():
            possible = self._posterior.values[v := self._posterior.net.number(name)]
            positions = np.searchsorted(possible, values).clip(max=len(possible) - 1)
            for group, *_ in chains.groups:
                group.arrays[POSITIONS][v] = positions[group.chains]

    def snapshot(self, chains: _Chains) -> Snapshot:
        return chains.state.snapshot()

    def restore(self, chains: _Chains, snapshot: Snapshot) -> None:
        chains.state.restore(snapshot)
        positions = chains.state.read(POSITIONS)
        counts = np.array(self._posterior.counts)[:, None]
        if not ((positions >= 0) & (positions < counts)).all():  # The machine code trusts them.
            raise GibbousError("the state that this fit holds is damaged", cure="Sample again.")

    def work(self, chains: _Chains) -> float:
        return self._work

    def has_blocks(self, chains: _Chains) -> bool:
        return bool(self.plan.summed or self.plan.overlapping)

    def attributes(self, chains: _Chains) -> Mapping[str, Any]:
        text = f"Not known to have converged: {self.plan.doubt}."
        return Verdict(False, text, ZEROS).attributes() if self.plan.doubt else {}


def _possible_state(
    plan: NetPlan, generator: np.random.Generator, inits: Assignment
) -> NDArray[np.int64]:
    """Search for a start. Initial values count only for the nodes that the chain runs on."""
    posterior, moved = plan.posterior, {draw.variable for draw in plan.singles}
    given = {v: k for v, k in inits.items() if v in moved}
    # A state that propagation has removed gets a place past the end, which is impossible.
    places = [(v, [*posterior.values[v], k].index(k)) for v, k in given.items()]
    try:
        return plan.zeros.possible_state(generator, places)
    except Impossible:
        if not given:
            raise conflict(posterior.net, posterior.evidence) from None
        described = some_of(posterior.net.described(given))
        cause = f"no possible state has the initial values {described}"
        raise GibbousError(cause, cure="Leave them out, and a start will be found.") from None
    except NotFound:
        cause = "a long search found no state that the evidence and the zeros allow"
        cure = "The evidence may have probability zero. If you know of a state, give it as inits."
        raise GibbousError(cause, cure=cure) from None
