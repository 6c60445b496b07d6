"""The machine code of one sampler, which all its runs share."""

from __future__ import annotations

import functools
import itertools
import threading
from collections.abc import Callable, Hashable
from dataclasses import replace

from gibbous.lanes.program import Program
from gibbous.lanes.random import STREAM_WORDS
from gibbous.lanes.targets import Target, host
from gibbous.lanes.team import emit_serve
from gibbous.lower.state import STREAMS, Purpose, Site, State
from gibbous.model.axes import Labels, Place, inherited_labels
from gibbous.model.factors import BoundFactors
from gibbous.plan.plan import Plan
from gibbous.run.engine.chains import Compiled, Group, groups_of
from gibbous.run.engine.kernel import emit_loop, emit_sweep
from gibbous.run.recording.likelihood import Likelihood
from gibbous.run.recording.recorder import emit_recorder
from gibbous.run.starting.prior import emit_starts
from gibbous.run.starting.repair import emit_repair
from gibbous.updates.update import statistic_key

# Threads that share a sampler take turns to add to it. The GIL would make them do so anyway.
COMPILING = threading.RLock()
_WORTH_COMPILING_AGAIN = 2e6  # Work: about a second in a run of the usual length.


class Programs:
    """`kernel` starts chains and runs the plan's sweep. The rest is compiled when it is wanted."""

    def __init__(self, model: BoundFactors, plan: Plan, target: Target | None = None) -> None:
        self.model, self.plan, self.target = model, plan, target or host()
        self.sites: list[Site] = []
        self._dealing: dict[int, Programs] = {}
        self.statistics = _statistics(plan)
        self.kernel = self.textbook = self._compiled(self._emit_kernel)
        self.kernel.executable()
        if (textbook := plan.textbook) is not None:
            self.textbook = self._compiled(lambda state: emit_sweep(state, textbook))
        if any(update.needs_warmup for update in plan.updates):
            self.textbook.executable()
        self.repairs = functools.cache(lambda: self._compiled(emit_repair))
        self.recorder = functools.cache(self._recorder)

    def _emit_kernel(self, state: State) -> float:
        emit_loop(state, self.plan)
        emit_starts(state)
        emit_serve(state.program)
        return emit_sweep(state, self.plan)

    @functools.cached_property
    def labels(self) -> dict[Place, Labels]:
        model = self.model
        return inherited_labels(model.statements, model.store, model.binding.labels)

    @functools.cached_property
    def likelihood(self) -> Likelihood:
        return Likelihood(self.model, self.labels)

    def for_chains(self, chains: int) -> Programs:
        """Where few chains have much to do, programs in which their spare lanes share the rows."""
        hands = self.target.width >> (chains - 1).bit_length()
        is_tuned = any(update.needs_warmup for update in self.plan.updates)  # So not yet counted.
        if hands < 2 or (self.textbook if is_tuned else self.kernel).work < _WORTH_COMPILING_AGAIN:
            return self
        return self._dealt(hands)

    def _dealt(self, hands: int) -> Programs:
        with COMPILING:
            if hands not in self._dealing:
                target = replace(self.target, hands=hands)
                self._dealing[hands] = Programs(self.model, self.plan, target)
        return self._dealing[hands]

    def groups(self, chains: int, seed: int) -> list[Group]:
        return groups_of(chains, self.target.width, seed, self.model.store, self.target.hands)

    def _recorder(self, names: tuple[str, ...]) -> Compiled:
        others = list(self.statistics.values()), self.plan.updates, self.likelihood.outputs(names)
        return self._compiled(lambda state: emit_recorder(state, names, *others))

    def _compiled(self, emit: Callable[[State], float | None]) -> Compiled:
        with COMPILING:
            return Compiled(State(self.model, Program(self.target), self.sites), emit)

    def workspaces(self, with_textbook: bool) -> dict[Hashable, int]:
        """The size of each that a sweep uses, in an order that is the same in every process."""
        sizes = (self.textbook.workspaces if with_textbook else {}) | self.kernel.workspaces
        return sizes | {STREAMS: STREAM_WORDS * len(Purpose)}  # The recorder may draw alone.


def _statistics(plan: Plan) -> dict[str, Hashable]:
    """Name each recorded statistic by its field's last part, and a number if that is taken."""
    named: dict[str, Hashable] = {}
    for field in (x for update in plan.updates for x in update.statistics):
        name = field if isinstance(field, str) else field.name.rpartition("#")[2]
        names = (f"{name}_{k}" if k > 1 else name for k in itertools.count(1))
        key = statistic_key(field) if isinstance(field, str) else field
        named[next(x for x in names if x not in named)] = key
    return named
