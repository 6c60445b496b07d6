"""The sampler of a model that is made of statements."""

from __future__ import annotations

from functools import cached_property

from gibbous.lanes.program import Program
from gibbous.lower.state import State
from gibbous.model.binding import Values
from gibbous.model.factors import BoundFactors
from gibbous.model.log_scale import LogScale
from gibbous.results.origin import Origin
from gibbous.run.engine.driver import Driver
from gibbous.run.engine.kernel import emit_sweep
from gibbous.run.engine.programs import Programs
from gibbous.run.kernels.statements import CompiledRun
from gibbous.run.recording.recorder import checked_monitor
from gibbous.run.run import Monitor, Run
from gibbous.run.sampler import Sampler
from gibbous.run.starting.inits import checked_inits


class CompiledSampler(Sampler):
    def __init__(self, programs: Programs) -> None:
        self.plan, self._model, self._programs = programs.plan, programs.model, programs

    def assembly(self) -> str:
        state = State(self._model, Program(self._programs.target), [])
        emit_sweep(state, self.plan)
        return state.program.assembly()

    def _run(
        self, chains: int, seed: int, driver: Driver, starts: list[Values] | None, among: int = 0
    ) -> Run:
        parts = self._programs.for_chains(among or chains), self._origin, self._monitored
        return CompiledRun(*parts, chains, seed, driver, starts)

    @cached_property
    def _origin(self) -> Origin:
        return Origin(self.recipe, self.plan, self._model.store, self._programs.labels)

    def _monitored(self, monitor: Monitor) -> tuple[str, ...]:
        return checked_monitor(monitor, self._model)

    def _checked_inits(self, given: Values) -> Values:
        return checked_inits(given, self._model)


class LogScaleSampler(CompiledSampler):
    """Its programs hold some arrays as logarithms. Users still name them as the model does."""

    def __init__(self, programs: Programs, written: BoundFactors, scale: LogScale) -> None:
        super().__init__(programs)
        self._written, self._scale = written, scale

    @cached_property
    def _origin(self) -> Origin:
        return Origin(self.recipe, self.plan, self._written.store, self._programs.labels)

    def _monitored(self, monitor: Monitor) -> tuple[str, ...]:
        return checked_monitor(monitor, self._written)

    def _checked_inits(self, given: Values) -> Values:
        return self._scale.values(checked_inits(given, self._written))
