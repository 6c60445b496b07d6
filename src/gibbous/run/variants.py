"""Samplers of one model for many data sets.

The compiler proves facts from values, so a sampler's code is right for its own data alone. A
*template* is a sampler that was compiled under a trace of the arrays that change. Data that pass
its guards would compile to the same code, so they get that code with their values in its slots.
"""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from gibbous.model.binding import Values
from gibbous.read.data import Data
from gibbous.results.origin import Origin
from gibbous.run.compiled_sampler import CompiledSampler
from gibbous.run.engine.chains import Compiled
from gibbous.run.engine.programs import Programs
from gibbous.run.run import Run
from gibbous.run.sampler import Sampler, T
from gibbous.tracing import Replay, Trace, Untraceable

if TYPE_CHECKING:
    import xarray as xr

# Tracing slows a compilation, so it is given up after this many more misses than hits.
_PATIENCE = 6
_MOST_TEMPLATES = 8
# NumPy raises the last two where it is asked to write to a trace's array, or cannot take one.
# They hide no bug: the work is then done again without a trace, where nothing is caught.
_NOT_TRACED = (Untraceable, TypeError, ValueError)


class Variants:
    """`build` compiles the model for some data, and `changed` puts a user's arrays into some."""

    def __init__(
        self, first: Data, changed: Callable[[Data, object], Data], build: Callable[[Data], Sampler]
    ) -> None:
        self._first, self._changed, self._build = first, changed, build
        self._templates: list[tuple[object, Trace, Sampler]] = []
        self._misses = 0

    def sampler(self, old: Data, given: object) -> Sampler:
        data = self._changed(old, given)
        sampler = self._replayed(data) or self._build(data)
        sampler.variant = functools.partial(self.sampler, data)
        return sampler

    def _replayed(self, data: Data) -> Sampler | None:
        first = self._first
        changed = {
            name: values
            for name, values in data.items()
            if name not in first or not _is_same(values, first[name])
        }
        key = sorted(changed), data.labels, data.categories, data.in_bugs_format
        for own, trace, template in self._templates:
            with contextlib.suppress(Untraceable):
                if own == key:
                    found = _Replayed(template, Replay(trace, changed), data, self._build)
                    self._misses -= self._misses > 0
                    return found
        self._misses += 1
        if changed and self._misses <= _PATIENCE:
            with contextlib.suppress(*_NOT_TRACED):
                trace, traced = Trace(changed), copy.copy(data)
                traced.update(trace.arrays)
                template = self._build(traced)
                self._templates = [*self._templates[1 - _MOST_TEMPLATES :], (key, trace, template)]
                return _Replayed(template, Replay(trace, changed), data, self._build)
        return None


def _is_same(first: np.ndarray, second: np.ndarray) -> bool:
    return first is second or (first.shape == second.shape and first.tobytes() == second.tobytes())


class _Replayed(Sampler):
    """It samples with a template's code. For anything else it is compiled after all."""

    def __init__(
        self, template: Sampler, replay: Replay, data: Data, build: Callable[[Data], Sampler]
    ) -> None:
        assert isinstance(template, CompiledSampler)
        self.plan = template.plan
        self.recipe = replace(template.recipe, data=_replayed(template.recipe.data, replay))
        self._template, self._replay = template, replay
        self.remake, self.read = functools.partial(build, data), template.read
        self._compiled = functools.cache(self.remake)
        if template.on_log_scale:
            self.on_log_scale = lambda names: self._compiled().on_log_scale(names)  # type: ignore[misc]

    def assembly(self) -> str:
        return self._compiled().assembly()

    def _run(self, *arguments: Any, **options: Any) -> Run:
        return self._compiled()._run(*arguments, **options)

    def _checked_inits(self, given: Values) -> Values:
        return self._compiled()._checked_inits(given)

    def sample(self, *arguments: Any, **options: Any) -> xr.DataTree:
        # A run that may have to be done again must not replace a store, or occupy a cluster.
        if options.get("store") is None and options.get("executor") is None:
            return self.apply(lambda sampler: sampler.sample(*arguments, **options))
        return self._compiled().sample(*arguments, **options)

    def apply(self, task: Callable[[Sampler], T]) -> T:
        with contextlib.suppress(*_NOT_TRACED):
            found = task(self._with_template_code)
            self._replay.catch_up()  # In case warm-up has looked at the template's data.
            return found
        return task(self._compiled())

    @cached_property
    def _with_template_code(self) -> Sampler:
        programs = _ReplayedPrograms(self._template._programs, self._replay)
        sampler = type(self._template)(programs)
        sampler.recipe = self.recipe
        sampler.on_log_scale = self._template.on_log_scale and _compile_afresh
        wording = self._template._origin.plan
        sampler._origin = Origin(self.recipe, wording, programs.model.store, programs.labels)
        return sampler


def _compile_afresh(names: object) -> NoReturn:
    raise Untraceable


class _ReplayedPrograms(Programs):
    """What is compiled late is compiled for the template, and may then fail a guard."""

    def __init__(self, template: Programs, replay: Replay) -> None:
        def replayed(compiled: Compiled) -> Compiled:
            other, code = copy.copy(compiled), compiled.executable
            replay.catch_up()
            other.executable = functools.cache(
                lambda: replace(code(), slots=[replay[x] for x in code().slots])
            )
            return other

        vars(self).update(vars(template), labels=template.labels, likelihood=template.likelihood)
        binding, traced = template.model.binding, template.model.store
        store = traced.with_values(_replayed(traced.arrays, replay))
        store.data, store.root = _replayed(store.data, replay), traced.root
        self.model = copy.copy(template.model)  # What it goes on to prove is traced, like the rest.
        self.model.binding, self.model.store = replace(binding, store=store), store
        self.kernel = self.textbook = replayed(template.kernel)
        if template.textbook is not template.kernel:
            self.textbook = replayed(template.textbook)
        self.repairs = functools.cache(lambda: replayed(template.repairs()))
        self.recorder = functools.cache(lambda names: replayed(template.recorder(names)))

    def _dealt(self, hands: int) -> Programs:
        raise Untraceable  # So the model is compiled afresh.


def _replayed(arrays: Any, replay: Replay) -> Any:
    if arrays is None:
        return None
    found = copy.copy(arrays)
    found.update({name: replay[values] for name, values in arrays.items()})
    return found
