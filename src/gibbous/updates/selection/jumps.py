"""Variable selection under any likelihood: an indicator jumps together with its coefficient.

Alone, an indicator turns on only if a draw from the slab happens to fit the data. Here the
coefficient is proposed afresh from a stand-in for its conditional at the new value, as in the
Metropolised Carlin and Chib method of Dellaportas, Forster and Ntzoufras (2002). Warm-up fits a
stand-in for every value, even one that the chain has never taken, by slicing a shadow coefficient.
"""

from __future__ import annotations

import math

import numpy as np

from gibbous.algebra.intervals import Interval
from gibbous.lanes import random
from gibbous.lanes.elementary import log
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Value, clamp, floor, sqrt
from gibbous.lower import blanket
from gibbous.lower.frame import Frame
from gibbous.model.reach import Reach
from gibbous.model.reads import writes
from gibbous.updates.draws import draw
from gibbous.updates.selection.pairs import Pair, Switched
from gibbous.updates.slice import ScalarSlicer
from gibbous.updates.slicing import TUNING_SIZE
from gibbous.updates.update import Declined, Sweep, Update

# For each value of an indicator: the slicer's centre and scale, then the shadow, and by how much
# the prior has fitted the shadow better than a t at that centre has.
_SHADOW, _MERIT, _FIT_SIZE = range(TUNING_SIZE, TUNING_SIZE + 3)
_T_SCALE = 0.55  # Of the slicer's scale, which is 1.6 standard deviations of a normal.


class Jumps(Update):
    method = "joint jump"

    def __init__(self, pair: Pair) -> None:
        super().__init__(*pair.unknowns)
        for unknown in (x.unknown for x in pair.coefficients):
            law = unknown.subject.law
            if unknown.model.facts.support(law) != Interval() or not law.distribution.draw:
                raise Declined
        self._movers = [_Mover(x, pair.switch.values) for x in pair.coefficients]
        if not all(x.is_shared for x in self._movers):
            raise Declined  # Labels of single units do better summed out.
        self.fallback = self
        self.reason = (
            f"each {pair.switch.indicator} moves with its {pair.switch.coefficient}, which is"
            " proposed from a stand-in fitted in warm-up, and then sliced"
        )

    def emit(self, sweep: Sweep) -> None:
        for mover in self._movers:
            mover.emit(sweep)


class _Mover:
    """For one statement of coefficients."""

    def __init__(self, switched: Switched, values: tuple[float, ...]) -> None:
        self._unknown, self._indicator, positions = switched
        self._values, unknown, model = values, self._unknown, self._unknown.model
        self._element = unknown.subject.element
        nodes = self._element, self._indicator
        self._reach = Reach([writes(x, unknown.table) for x in nodes], model.stored_steps)
        self._rows = [(x, self._reach.rows(model.reads(x))) for _, x in model.pieces]
        is_free = np.isnan(model.store.values(self._indicator.name)[positions])
        self._is_free = is_free.reshape(unknown.table.shape)
        self._changed = unknown.changed | {self._indicator.name} | model.stored

    @property
    def is_shared(self) -> bool:
        """Whether, as in a regression, most rows of some factor depend on each coefficient."""
        unknown = self._unknown
        return any(
            2 * rows.count > unknown.table.size * unknown.model.store.table(factor).size
            for factor, rows in unknown.rows_of(unknown.factors)
            if factor is not unknown.subject.statement
        )

    def emit(self, sweep: Sweep) -> None:
        slicer, size = ScalarSlicer(self._unknown), _FIT_SIZE * len(self._values)
        fits = sweep.root.code.workspace(size * self._unknown.table.size, self)
        for frame in sweep.root.each(self._unknown.subject.domain, (), self._changed):
            self._slice(frame, sweep, slicer, fits + size * frame.row.number)
            self._jump(frame, sweep.stream, fits + size * frame.row.number)

    def _fresh(self, frame: Frame) -> Frame:
        return frame.inner(changed=self._changed)

    def _read(self, frame: Frame) -> list[Value]:
        return self._fresh(frame).reals(self._indicator, self._element)

    def _put(self, frame: Frame, indicator: Value, coefficient: Value) -> None:
        frame.write(self._indicator, indicator)
        frame.write(self._element, coefficient)
        blanket.refresh(frame.state, frame.row, self._reach)

    def _start(self, indicator: Value) -> Value:
        number = clamp(indicator - self._values[0], 0.0, len(self._values) - 1.0)
        return number.to_integer() * _FIT_SIZE

    def _fit(self, fits: Memory, indicator: Value, work: Memory) -> Memory:
        """A copy of the fit for each lane's value."""
        first = self._start(indicator)
        for k in range(_FIT_SIZE):
            work[k] = fits[first + k]
        return work

    def _slice(self, frame: Frame, sweep: Sweep, slicer: ScalarSlicer, fits: Memory) -> None:
        """The coefficient as it is. In warm-up, first its shadow at each other value."""
        code, count = frame.code, len(self._values)
        indicator, coefficient = self._read(frame)
        is_tuning = (sweep.adaptation > 0.0) & (frame.row.real(self._is_free) > 0.0)
        skipped = (~is_tuning).to_integer() * (count - 1)
        with code.loop(count, skipped.typically(count - 1)) as k:
            is_real = k.equals(count - 1)
            value = self._shifted(indicator, (k + 1).to_real())
            fit = self._fit(fits, value, code.workspace(_FIT_SIZE))
            self._put(frame, value, is_real.select(coefficient, fit[_SHADOW]))
            found = slicer.step(self._fresh(frame), sweep.stream, sweep.adaptation, fit)
            self._put(frame, value, found)
            with code.when(sweep.adaptation > 0.0, likely=False):
                merit = self._log_prior(frame) - _log_t(found, fit)
                merit = merit.is_finite().select(merit, 0.0)
                fit[_SHADOW] = found
                fit[_MERIT] += sweep.adaptation * (merit - fit[_MERIT])
                for field in range(_FIT_SIZE):
                    fits[self._start(value) + field] = fit[field]

    def _shifted(self, indicator: Value, step: Value) -> Value:
        """Round the circle of values."""
        moved = indicator + step
        return (moved > self._values[-1]).select(moved - len(self._values), moved)

    def _log_prior(self, frame: Frame) -> Value:
        return self._fresh(frame).real(self._unknown.subject.law.log_density(self._element))

    def _log_ratio(self, frame: Frame, fit: Memory) -> Value:
        """The joint density at the state, over that of the stand-in."""
        stand_in = _is_prior(fit).select(self._log_prior(frame), _log_t(self._read(frame)[1], fit))
        return blanket.evaluate(frame.state, frame.row, self._rows)[0] - stand_in

    def _jump(self, frame: Frame, stream: Stream, fits: Memory) -> None:
        code, (indicator, coefficient) = frame.code, self._read(frame)
        before = self._log_ratio(frame, self._fit(fits, indicator, code.workspace(_FIT_SIZE)))
        step = 1.0 + floor(random.uniform(stream) * (len(self._values) - 1.0))
        other = self._shifted(indicator, step * frame.row.real(self._is_free))
        fit = self._fit(fits, other, code.workspace(_FIT_SIZE))
        self._put(frame, other, coefficient)
        from_prior = draw(self._fresh(frame), stream, self._unknown.subject.law)
        proposal = _is_prior(fit).select(from_prior, _draw_t(stream, fit))
        self._put(frame, other, proposal)
        gain = self._log_ratio(frame, fit) - before
        accepted = (gain > -random.exponential(stream)) & gain.is_finite()
        self._put(frame, accepted.select(other, indicator), accepted.select(proposal, coefficient))


def _is_prior(fit: Memory) -> Value:
    """It is before any warm-up, and wherever the data say little of the coefficient."""
    return fit[_MERIT] >= 0.0


def _log_t(x: Value, fit: Memory) -> Value:
    """With 4 degrees of freedom."""
    scale = _T_SCALE * fit[1]
    z = (x - fit[0]) / scale
    return math.log(3 / 8) - log(scale) - 2.5 * log(1.0 + 0.25 * z * z)


def _draw_t(stream: Stream, fit: Memory) -> Value:
    half_chi_square = random.exponential(stream) + random.exponential(stream)
    return fit[0] + _T_SCALE * fit[1] * random.normal(stream) * sqrt(2.0 / half_chi_square)
