"""Slice sampling of one number, real or whole, on the collected terms of its conditional."""

from __future__ import annotations

from collections.abc import Callable

from gibbous.algebra.expressions import INFINITY, Ref, ifelse
from gibbous.algebra.rewrite import substitute
from gibbous.distributions.bijectors import for_interval
from gibbous.distributions.declaration import Space
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Value
from gibbous.lower.frame import Frame
from gibbous.lower.sums import staging
from gibbous.updates.slices.step import TUNING_SIZE, fraction, slice_step
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined, Sweep, Update


class ScalarSlicer:
    """A whole number x is sampled as a real one, x plus a uniform fraction."""

    def __init__(
        self, unknown: Unknown, opaque: Callable[[Frame, Value], Value] | None = None
    ) -> None:
        self._opaque = opaque or unknown.opaque_log_density
        self._unknown, subject = unknown, unknown.subject
        support = unknown.conditional.support
        self._bijector, self._is_whole = for_interval(support.range), subject.space.is_discrete
        self._free, self._current = Ref(subject.name + "#free"), Ref(subject.name + "#current")
        self._value = self._bijector.constrain(self._free)
        lower, upper = support.bounds
        self._bounds = (
            self._bijector.unconstrain(lower),
            self._bijector.unconstrain(upper + self._is_whole),
        )
        self._is_bounded = self._bounds != (-INFINITY, INFINITY)
        density = unknown.conditional.collected_log_density(self._current)
        density += unknown.conditional.own_levelling
        density = substitute(density, {subject.value(): self._value})
        self._log_density = density + self._bijector.log_jacobian(self._free)
        # Rounding could take a value just past a bound.
        self._is_inside = ifelse(lower <= self._value, self._value <= upper, 0)
        self.uses = [self._log_density, *self._bounds, self._is_inside]
        self.changed = unknown.changed | {self._free.name, self._current.name}

    def step(
        self, frame: Frame, stream: Stream, adaptation: Value, tuning: Memory | None = None
    ) -> Value:
        unknown, code = self._unknown, frame.code
        current = frame.real(unknown.subject.element)
        start = frame.real(self._bijector.unconstrain(unknown.subject.element))
        if self._is_whole:
            start += fraction(stream)
        frame = staging(frame.given(self._current, current), self._log_density, [self._free.name])
        frame.hoist([self._is_inside], frozenset(), [self._free.name])

        def value_at(t: Value, inner: Frame) -> Value:
            return t.equals(start).select(current, inner.real(self._value))

        def log_density(t: Value) -> Value:
            inner = frame.given(self._free, t)
            height = inner.real(self._log_density)
            if unknown.conditional.opaque:
                height += self._opaque(inner, value_at(t, inner))
            return (inner.test(self._is_inside) | t.equals(start)).select(height, float("-inf"))

        if tuning is None:
            tuning = code.workspace(TUNING_SIZE * unknown.table.size)
            tuning += TUNING_SIZE * frame.row.number
        lower, upper = frame.reals(*self._bounds)
        bounds = (lower, upper) if self._is_bounded else None
        t = slice_step(stream, tuning, adaptation, start, log_density, bounds, 1.0 * self._is_whole)
        return value_at(t, frame.given(self._free, t))


class Slice(Update):
    method = "slice sampling"
    is_sliced = True

    def __init__(self, unknown: Unknown) -> None:
        super().__init__(unknown)
        if unknown.subject.space not in (Space.REAL, Space.INTEGER, Space.CATEGORY):
            raise Declined
        self.reason = "it needs only the log conditional"

    def emit(self, sweep: Sweep) -> None:
        slicer, unknown = ScalarSlicer(self.unknown), self.unknown
        for frame in sweep.root.each(unknown.subject.domain, slicer.uses, slicer.changed):
            value = slicer.step(frame, sweep.stream, sweep.adaptation)
            if not unknown.conditional.opaque:  # Else the last evaluation has put it in place.
                unknown.assign(frame, value)
