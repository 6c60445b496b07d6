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

import numpy as np

from gibbous.read.data import Data
from gibbous.run.kernels.statements import StatementKernel
from gibbous.run.sampler import NOT_TRACED, Fallback, Sampler
from gibbous.tracing import Replay, Trace

# Tracing slows a compilation, so it is given up after this many more misses than hits.
_MAX_MISSES = 6
_MAX_TEMPLATES = 8


class Variants:
    """Makes samplers for other data, with the code of a template wherever that is right.

    `build` compiles the model for some data, and `changed` puts a user's arrays into some.
    """

    def __init__(
        self, first: Data, changed: Callable[[Data, object], Data], build: Callable[[Data], Sampler]
    ) -> None:
        self._first, self._changed, self._build = first, changed, build
        self._templates: list[tuple[object, Trace, Sampler]] = []
        self._misses = 0

    def sampler(self, old: Data, given: object) -> Sampler:
        """Return a sampler for the `old` data with some arrays replaced."""
        data = self._changed(old, given)
        sampler = self._replayed(data) or self._build(data)
        family = replace(sampler.family, with_data=functools.partial(self.sampler, data))
        return replace(sampler, family=family)

    def _replayed(self, data: Data) -> Sampler | None:
        first = self._first
        changed = {
            name: values
            for name, values in data.items()
            if name not in first or not _is_same(values, first[name])
        }
        key = sorted(changed), data.labels, data.categories, data.in_bugs_format
        for template_key, trace, template in self._templates:
            with contextlib.suppress(*NOT_TRACED):
                if template_key == key:
                    sampler = _replaying(template, Replay(trace, changed), data, self._build)
                    self._misses -= self._misses > 0
                    return sampler
        self._misses += 1
        if changed and self._misses <= _MAX_MISSES:
            with contextlib.suppress(*NOT_TRACED):
                trace, traced = Trace(changed), copy.copy(data)
                traced.update(trace.arrays)
                template = self._build(traced)
                self._templates = [*self._templates[1 - _MAX_TEMPLATES :], (key, trace, template)]
                return _replaying(template, Replay(trace, changed), data, self._build)
        return None


def _is_same(first: np.ndarray, second: np.ndarray) -> bool:
    return first is second or (first.shape == second.shape and first.tobytes() == second.tobytes())


def _replaying(
    template: Sampler, replay: Replay, data: Data, build: Callable[[Data], Sampler]
) -> Sampler:
    """Return a sampler that runs a template's code on other data, while they pass its guards."""
    assert isinstance(template.kernel, StatementKernel)
    kernel = template.kernel.with_programs(template.kernel.programs.replayed(replay))
    recipe = replace(template.recipe, data=replay.each(template.recipe.data))
    remake = functools.partial(build, data)
    fallback = Fallback(replay.check, functools.cache(remake))
    return Sampler(kernel, recipe, replace(template.family, remake=remake), fallback=fallback)
