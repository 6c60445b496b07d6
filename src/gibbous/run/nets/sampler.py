"""The sampler of a Bayes net."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from gibbous.lanes.program import Program
from gibbous.lanes.targets import Target, host
from gibbous.model.statements import Values
from gibbous.model.store import Store
from gibbous.results.origin import Origin
from gibbous.run.engine.driver import Driver
from gibbous.run.kernels.tables import NetRun
from gibbous.run.nets.job import NetJob
from gibbous.run.sampler import Sampler
from gibbous.updates.nets.kernel import emit_kernel
from gibbous.updates.nets.layout import Layout
from gibbous.updates.nets.planner import NetPlan


class NetSampler(Sampler):
    """Without `draws`, it samples until every marginal table is good to 0.01."""

    _job = NetJob

    def __init__(self, plan: NetPlan, target: Target | None = None) -> None:
        self.plan = self._plan = plan
        self._program, layout = Program(target or host()), Layout(plan)
        emit_kernel(self._program, layout)
        self._kernel, self._work = self._program.compile(), layout.sweep_work

    def assembly(self) -> str:
        return self._program.assembly()

    @cached_property
    def _origin(self) -> Origin:
        return Origin(self.recipe, self.plan, Store([], {}, {}), {})

    def _run(
        self, chains: int, seed: int, driver: Driver, starts: list[Values] | None, among: int = 0
    ) -> NetRun:
        run = NetRun(self._plan, self._kernel, self._work, self._origin, chains, seed, driver)
        if starts:
            run.start([*map(self._plan.posterior.net.state, starts)])
        return run

    def _inits(self, inits: object, chains: int) -> list[Values]:
        """A mapping may name states, which `read_data` would refuse."""
        if isinstance(inits, Mapping):
            return [self._checked_inits(inits)] * chains
        return super()._inits(inits, chains)

    def _checked_inits(self, given: Values) -> Values:
        own = self._plan.posterior
        state = own.net.state(given, own.evidence)
        return {
            own.net.names[v]: np.array(k, float) for v, k in state.items() if v not in own.evidence
        }
