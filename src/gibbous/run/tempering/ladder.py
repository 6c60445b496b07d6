"""The ladders of some chains: their rungs, and the even-odd scans that join them to the chains.

A ladder has up to two *legs*, which meet at the chain. One leads to a reference that is fitted to
the known modes, and the other to a wide one, from which any mode can still be found. Exchanges
alternate between the even and the odd gaps, so that a state keeps its direction until it is
rejected. Each rung keeps its temperature and its tuning, and states move between them, which is the
same Markov chain as moving the temperatures and copies less.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gibbous.lanes.artifact import MAX_ARGUMENTS
from gibbous.lanes.schema import FieldRole
from gibbous.lower.state import Purpose
from gibbous.model.tables import Floats
from gibbous.model.tempered import PENALTY
from gibbous.results.snapshot import Snapshot
from gibbous.run.engine.chains import WORDS, ChainState, Elements
from gibbous.run.tempering.code import (
    ADAPTED,
    ARRIVALS,
    BETA,
    DENSITIES,
    EXCHANGES,
    HARD,
    HELD,
    LOG_WEIGHTS,
    MADE,
    MAX_COMPONENTS,
    REFERENCES,
    SOFT,
    LadderCode,
)

RUNGS = "rungs"  # The array of a snapshot that holds the words of all the rungs, by chain.
_FUNCTIONS = "weigh", "step", "draw", "exchange", "scan"


class Rung(ChainState):
    """One rung of each ladder. If it stands for some `cold` chains, it shares their arrays."""

    def __init__(
        self, code: LadderCode, count: int, seed: int, cold: ChainState | None = None
    ) -> None:
        super().__init__(count, seed, code.artifact.target)
        self._code = code
        for own, other in zip(self.groups, cold.groups, strict=True) if cold else ():
            own.arrays |= {x.name: other.arrays[x.name] for x in code.arrays}
        self.functions = {name: self.link(code.artifact, name) for name in _FUNCTIONS}
        self._addresses = np.array(
            [[group.arrays[x.name].ctypes.data for x in code.shared] for group in self.groups]
        )
        for declared in (code.model.powers, PENALTY, BETA):
            self.write(declared, 1.0)

    def address(self, group: int) -> int:
        """Return where the code of another rung finds the fields of this one."""
        return int(self._addresses[group].ctypes.data)

    def call(self, function: str, *arguments: int) -> None:
        """Run a function on all the lanes."""
        for linked in self.functions[function]:
            linked(*arguments)

    @property
    def states(self) -> Floats:
        """The tempered arrays, end to end, by element and lane."""
        return np.vstack([self.read(x) for x in self._code.arrays])

    @states.setter
    def states(self, values: Floats) -> None:
        ends = np.cumsum([x.size for x in self._code.arrays])
        for declared, part in zip(self._code.arrays, np.split(values, ends[:-1]), strict=True):
            self.write(declared, part)

    def take_from(self, other: Rung) -> None:
        """Take the position and the tuning of another rung."""
        for declared in other.schema.values():
            if declared.role in (FieldRole.POSITION, FieldRole.CACHE, FieldRole.TUNING):
                self.write(declared, other.read(declared))


@dataclass
class Leg:
    """A path to the reference that has some rows of the table. Its rungs go from cold to hot."""

    components: range
    rungs: list[Rung] = field(default_factory=list)

    @property
    def betas(self) -> Floats:
        """The inverse temperatures of its rungs, of which the last is 0."""
        return np.array([x.read(BETA)[0, 0] for x in self.rungs])

    @property
    def exchanges(self) -> Floats:
        """The `EXCHANGES` of each rung, summed over the ladders."""
        return np.array([x.read(EXCHANGES).sum(axis=1) for x in self.rungs])

    @property
    def arrivals(self) -> Floats:
        """The fresh states from each component that have reached any chain."""
        return np.asarray(self.rungs[0].read(ARRIVALS).sum(axis=1)[self.components])

    def forget(self) -> None:
        """Start its counts afresh, and let its tuning move quickly again."""
        for rung in self.rungs:
            for declared in (EXCHANGES, ARRIVALS, ADAPTED):
                rung.write(declared, 0.0)


class LadderTrace(NamedTuple):
    """Some scans of one ladder, with its rungs in a row from the fitted reference on."""

    betas: Floats
    values: Floats  # Of one element, by scan and rung, from before the first scan on.
    are_swapped: NDArray[np.bool_]  # By scan and gap.


class Ladder:
    """The rungs behind some chains.

    `table` has the components of the references, and `examples` a state in each mode that is known,
    by element and mode. `findings` are what tuning has learnt, in a form that JSON can hold.
    """

    def __init__(self, code: LadderCode, chains: ChainState) -> None:
        self.code, self._count, self._seed, self._rungs_made = code, chains.count, chains.seed, 0
        self.cold = self.new_rung(chains.count, chains)
        self.table: Floats = np.zeros((1, code.row_size))
        self.legs: list[Leg] = []
        self.examples = np.empty((sum(x.size for x in code.arrays), 0))
        self.findings: dict[str, Any] = {}
        self.awaits_tuning = False  # Whether that is all that is left of a warm-up.
        self._calls: list[list[NDArray[np.int64]]] = []

    def new_rung(self, count: int, cold: ChainState | None = None) -> Rung:
        """Return a rung with random numbers of its own."""
        # The run's chains have keys of two numbers, so no key here is theirs.
        seeds = np.random.SeedSequence(self._seed, spawn_key=(0, len(Purpose), self._rungs_made))
        self._rungs_made += 1
        return Rung(self.code, count, int(seeds.generate_state(1, np.uint64)[0]), cold)

    def arguments(self, leg: Leg) -> tuple[int, int, int]:
        """Return the first arguments of the functions that a leg's rungs run."""
        return self.table.ctypes.data, leg.components.start, leg.components.stop

    def set_temperature(self, rung: Rung, leg: Leg, beta: float, log_weights: Floats) -> None:
        """Set a rung's β, and the weights of the leg's components, by component and lane."""
        code, weights = self.code, np.full((MAX_COMPONENTS, rung.count), -np.inf)
        is_whole = self.table[leg.components.start, 1 : 1 + len(code.numbers)] > 0
        is_whole[[code.numbers[x] for x in code.held]] = True
        weights[leg.components] = log_weights
        rung.write(code.model.powers, np.where(is_whole, 1.0, beta)[:, None])
        rung.write(BETA, beta)
        rung.write(LOG_WEIGHTS, weights)
        rung.write(PENALTY, self.cold.read(PENALTY)[0, 0])
        rung.call("weigh", *self.arguments(leg))

    def set_schedule(self, leg: Leg, betas: Floats, log_weights: Sequence[Floats]) -> None:
        """Give a leg a rung at each β. Each starts as the nearest of those that it had."""
        old, levels = [self.cold, *leg.rungs[:-1]], special.logit([1 - 1e-12, *leg.betas[:-1]])
        leg.rungs = [self.new_rung(self._count) for _ in betas]
        for rung, beta, weights in zip(leg.rungs, betas, log_weights, strict=True):
            rung.take_from(old[int(abs(levels - special.logit(max(beta, 1e-300))).argmin())])
            self.set_temperature(rung, leg, beta, weights)
        leg.forget()

    def use(self, legs: Sequence[Leg], adapts: bool = False) -> None:
        """Have these legs scanned before each sweep of the chains, as they now are."""
        self.legs, self._calls = list(legs), []
        for group in range(len(self.cold.groups)):
            lists = [self._scan(group, parity, adapts) for parity in range(2)]
            self._calls.append([np.array([x.ctypes.data for x in lists]), *lists])

    def _scan(self, group: int, parity: int, adapts: bool) -> NDArray[np.int64]:
        calls = []

        def add(rung: Rung, function: str, *arguments: int) -> None:
            padding = [0] * (MAX_ARGUMENTS - len(arguments))
            calls.append([rung.functions[function][group].handle, *arguments, *padding])

        for number, leg in enumerate(self.legs):
            table, *components = self.arguments(leg)
            for rung in leg.rungs[:-1]:
                add(rung, "step", table, *components, adapts)
            pairs = list(zip([self.cold, *leg.rungs], leg.rungs, strict=False))
            for colder, rung in pairs[(parity + number) % 2 :: 2]:
                if colder is self.cold:
                    add(colder, "weigh", table, *components)
                if rung is leg.rungs[-1]:
                    add(rung, "draw", table, *components, colder.address(group))
                add(rung, "exchange", colder.address(group), *components)
        return np.array([len(calls), *np.ravel(calls)], np.int64)

    def scan(self, group: int) -> tuple[int, int]:
        """Return the handle of the function that scans a group's ladders, and its argument."""
        if not self.legs:
            return 0, 0
        return self.cold.functions["scan"][group].handle, self._calls[group][0].ctypes.data

    def forget(self) -> None:
        """Start the counts of every leg afresh."""
        for leg in self.legs:
            leg.forget()

    @property
    def reaches_every_chain(self) -> bool:
        """Say whether each has had a fresh state from the fitted reference, since `forget`."""
        return bool(self.legs) and bool(self.legs[0].rungs[0].read(ARRIVALS).any(axis=0).all())

    def work(self, legs: Sequence[Leg]) -> float:
        """Return the work of a scan of some legs, in the meter's units."""
        rung, component = self.code.rung_work, self.code.component_work
        return sum(len(x.rungs) * (rung + (len(x.components) - 1) * component) for x in legs)

    @np.errstate(invalid="ignore")
    def log_ratios(self, leg: Leg) -> tuple[Floats, Floats]:
        """Return the stepping stones of a leg, by gap from the cold end and by ladder.

        They are log γ(x) under the colder rung less that under the hotter: first at the hotter
        rung's state, and then at the colder's. The chains must have been weighed for this leg.
        """
        rungs, rows = [self.cold, *leg.rungs], REFERENCES + np.array(leg.components)
        densities = np.array([x.read(DENSITIES) for x in rungs])
        weights = np.array([x.read(LOG_WEIGHTS)[leg.components] for x in leg.rungs])
        betas = leg.betas[:, None]

        def hot(states: Floats, these: slice) -> Floats:
            terms = weights[these] + (1 - betas[these, None]) * states[:, rows]
            tempered = np.where(betas[these] > 0, betas[these] * states[:, SOFT], 0)
            return np.asarray(states[:, HELD] + tempered + np.logaddexp.reduce(terms, axis=1))

        def ratio(states: Floats) -> Floats:
            colder = np.vstack([states[0, HELD] + states[0, HARD], hot(states[1:], slice(-1))])
            return np.asarray(np.nan_to_num(colder - hot(states, slice(None)), nan=-np.inf))

        return ratio(densities[1:]), ratio(densities[:-1])

    def trace(self, name: str, position: int, scans: int, sweep: Callable[[], None]) -> LadderTrace:
        """Watch an element in the first chain's ladder, while `sweep` makes one scan at a time."""
        fitted, *wide = (x.rungs for x in self.legs)
        row = [*fitted[::-1], self.cold, *(wide[0] if wide else ())]
        values, made = [], []
        for scan in range(scans + 1):
            if scan:
                sweep()
            values.append([x.read(name)[position, 0] for x in row])
            made.append([x.read(EXCHANGES)[MADE, 0] for x in row if x is not self.cold])
        betas = np.array([x.read(BETA)[0, 0] for x in row])
        return LadderTrace(betas, np.array(values), np.diff(made, axis=0) > 0)

    def _rungs(self) -> list[Rung]:
        return [self.cold, *(rung for leg in self.legs for rung in leg.rungs)]

    def _shape(self) -> list[list[int]]:
        return [[x.components.start, x.components.stop, len(x.rungs)] for x in self.legs]

    def snapshot(self) -> Snapshot:
        """Return a copy of the rungs and the references."""
        parts = [x.snapshot() for x in self._rungs()]
        notes = {
            "legs": self._shape(),
            "fields": parts[0].notes["fields"],
            "rungs_made": self._rungs_made,
            "findings": self.findings,
            "awaits_tuning": self.awaits_tuning,
        }
        arrays = {RUNGS: np.vstack([x.arrays[WORDS] for x in parts]), "table": self.table.copy()}
        examples = {"examples": self.examples} if self.examples.size else {}
        return Snapshot({"ladder": notes}, arrays | examples)

    def restore(self, snapshot: Snapshot, chains: Elements = slice(None)) -> None:
        """Go on from a snapshot. Rungs of the same shape keep their memory, which code may hold."""
        notes, table = snapshot.notes["ladder"], snapshot.arrays["table"]
        if notes["legs"] != self._shape() or table.shape != self.table.shape:
            self.table = np.empty(table.shape)
            self.use(
                [
                    Leg(range(first, stop), [self.new_rung(self._count) for _ in range(size)])
                    for first, stop, size in notes["legs"]
                ]
            )
        self.table[:], self.findings = table, notes["findings"]
        self._rungs_made, self.awaits_tuning = notes["rungs_made"], notes["awaits_tuning"]
        self.examples = snapshot.arrays.get("examples", self.examples[:, :0])
        rungs = self._rungs()
        for rung, words in zip(rungs, np.split(snapshot.arrays[RUNGS], len(rungs)), strict=True):
            rung.restore(Snapshot({"fields": notes["fields"]}, {WORDS: words}), chains)
