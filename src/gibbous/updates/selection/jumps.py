"""Variable selection under any likelihood: an indicator jumps together with its coefficients.

Alone, an indicator turns on only if a draw from the slab happens to fit the data. Here each
coefficient is proposed afresh from a stand-in for its conditional at the new value, as in the
Metropolised Carlin and Chib method of Dellaportas, Forster and Ntzoufras (2002). Warm-up fits a
stand-in for every value, even one that the chain has never taken, by slicing a shadow coefficient.

A covariate far from 0 could not be switched on without the intercept moving too. So where there is
one, the same moves are also made with the mean of the linear predictor held fixed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from gibbous.algebra.expressions import Ref
from gibbous.derive.gaussian.intercepts import Intercept, intercept_beside
from gibbous.distributions.bijectors import for_interval
from gibbous.lanes import random
from gibbous.lanes.elementary import log
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Value, Variable, clamp, floor, sqrt
from gibbous.lower.blanket import Blanket
from gibbous.lower.expressions import root_frame
from gibbous.lower.frame import Frame
from gibbous.lower.rows import Row
from gibbous.model.reads import Read
from gibbous.updates.draws import draw_forward
from gibbous.updates.gaussian.shear import has_shifted_data
from gibbous.updates.selection.pairs import Pair, Switched
from gibbous.updates.slices.scalar import ScalarSlicer
from gibbous.updates.slices.step import SliceTuning, slice_step
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined, Sweep, Update

# For each value of an indicator: the slicer's centre and scale, then the shadow, and by how much
# the prior has fitted the shadow better than a t at that centre has.
_SHADOW, _MERIT, _FIT_SIZE = range(2, 5)
_T_SCALE = 0.55  # Of the slicer's scale, which is 1.6 standard deviations of a normal.
_LARGEST_GROUP = 30  # More coefficients than this would never all be proposed well at once.
_FREE = Ref("#free")


class Jumps(Update):
    method = "joint jump"

    def __init__(self, pair: Pair) -> None:
        super().__init__(*pair.unknowns)
        self._movers = [_Mover(x, pair.switch.values) for x in pair.coefficients]
        if not all(x.is_shared for x in self._movers):
            raise Declined  # Labels of single units do better summed out.
        for x in pair.coefficients if has_shifted_data(self.unknown.model.store) else ():
            if intercept := intercept_beside(x.unknown.name, x.unknown.model):
                self._movers.append(_CentredMover(x, pair.switch.values, intercept))
        self.fallback, self._is_grouped = self, pair.is_grouped
        self.reason = (
            f"each {pair.switch.indicator} moves with its {pair.switch.coefficient}, which is"
            " proposed from a stand-in fitted in warm-up, and then sliced"
        )

    def covers(self, unknown: Unknown) -> bool:
        """The jump of a whole group is less often accepted, so its own updates go on too."""
        return not self._is_grouped and super().covers(unknown)

    def emit(self, sweep: Sweep) -> None:
        for mover in self._movers:
            mover.emit(sweep)


class _Mover:
    """For one statement of coefficients. Those with the same indicator are a *group*."""

    def __init__(
        self, switched: Switched, values: tuple[float, ...], also: Sequence[Read] = ()
    ) -> None:
        """Each group's move writes some elements `also`."""
        self._unknown, self._indicator, positions = switched
        self._values, unknown, model = values, self._unknown, self._unknown.model
        self._element, self._law = unknown.target.element, unknown.target.law
        own, groups, sizes = np.unique(positions, return_inverse=True, return_counts=True)
        read = set().union(*(x.unknowns for x in self._law.expressions))
        is_tangled = sizes.max() > 1 and read & unknown.changed
        if not self._law.distribution.draw or sizes.max() > _LARGEST_GROUP or is_tangled:
            raise Declined
        self._order, self._ends = np.argsort(groups, kind="stable"), np.cumsum([0, *sizes])
        self._groups = unknown.table.take(self._order[self._ends[:-1]])
        numbers = np.arange(len(own))
        written = [
            Read(self._indicator.name, numbers, numbers, own),
            Read(unknown.name, numbers, groups[self._order], unknown.positions[self._order]),
        ]
        written += [replace(x, group_of_row=np.zeros_like(numbers)) for x in also]
        self._blanket = Blanket(model, written)
        self._is_free = np.isnan(model.store.values(self._indicator.name)[own])
        self._changed = unknown.changed | {self._indicator.name} | model.stored
        self._range = unknown.conditional.support.range
        self._bijector = for_interval(self._range)

    @property
    def is_shared(self) -> bool:
        """Whether, as in a regression, most rows of some factor depend on each group."""
        unknown = self._unknown
        return any(
            2 * rows.count > self._groups.size * unknown.model.store.table(factor).size
            for factor, rows in self._blanket.rows
            if factor in unknown.factors and factor is not unknown.target.statement
        )

    def emit(self, sweep: Sweep) -> None:
        for group in sweep.root.over(self._groups, changed=self._changed):
            self._slice(group, sweep)
            self._jump(group, sweep.stream)
        sweep.root.code.is_hot = False

    def _members(self, group: Frame) -> Iterator[Frame]:
        code, table = group.code, self._unknown.table.flattened
        with code.loop_over_run(self._ends, group.row.number) as k:
            row = Row(code, table, (code.table(self._order)[k],))
            yield group.at(group.state, row, group.forms.copy())

    def _fresh(self, frame: Frame) -> Frame:
        return frame.inner(changed=self._changed)

    def _saved(self, member: Frame) -> Memory:
        return member.code.workspace(self._unknown.table.size, (self, "saved")) + member.row.number

    def _save(self, group: Frame) -> Value:
        """The coefficients. Returns the indicator."""
        for member in self._members(group):
            self._saved(member)[0] = member.real(self._element)
        return self._fresh(group).real(self._indicator)

    def _switch(self, group: Frame, indicator: Value) -> None:
        group.write(self._indicator, indicator)
        self._blanket.refresh(group)

    def _place(self, member: Frame, indicator: Value) -> tuple[Memory, Value]:
        """A coefficient's fits, and where that for each lane's value starts."""
        size = _FIT_SIZE * len(self._values)
        fits = member.code.workspace(size * self._unknown.table.size, self)
        number = clamp(indicator - self._values[0], 0.0, len(self._values) - 1.0)
        return fits + size * member.row.number, number.to_integer() * _FIT_SIZE

    def _fit(self, member: Frame, indicator: Value) -> Memory:
        """A copy."""
        (fits, first), work = self._place(member, indicator), member.code.workspace(_FIT_SIZE)
        for k in range(_FIT_SIZE):
            work[k] = fits[first + k]
        return work

    def _slice(self, group: Frame, sweep: Sweep) -> None:
        """The coefficients as they are. In warm-up, first their shadows at each other value."""
        code, count, indicator = group.code, len(self._values), self._save(group)
        is_tuning = (sweep.adaptation > 0.0) & (group.row.real(self._is_free) > 0.0)
        skipped = (~is_tuning).to_integer() * (count - 1)
        with code.loop(count, skipped.typically(count - 1)) as k:
            value = self._shifted(indicator, (k + 1).to_real())
            for member in self._members(group):
                fit = self._fit(member, value)
                is_real = k.equals(count - 1) | fit[1].equals(0.0)  # Or there is no shadow yet.
                member.write(self._element, is_real.select(self._saved(member)[0], fit[_SHADOW]))
            self._switch(group, value)
            for member in self._members(group):
                fit = self._fit(member, value)
                # A first step sets the slicer's centre, and that is kept even with no warm-up:
                # steps that each took the current value as their centre would not be reversible.
                is_learning = fit[1].equals(0.0) | (sweep.adaptation > 0.0)
                found = self._slice_member(group, member, sweep, fit)
                with code.when(is_learning.any(), likely=False):
                    merit = self._log_prior(member) - self._log_t(member, fit)
                    fit[_SHADOW] = is_learning.select(found, fit[_SHADOW])
                    fit[_MERIT] += sweep.adaptation * (
                        merit.is_finite().select(merit, 0.0) - fit[_MERIT]
                    )
                    fits, first = self._place(member, value)
                    for field in range(_FIT_SIZE):
                        fits[first + field] = fit[field]

    def _slice_member(self, group: Frame, member: Frame, sweep: Sweep, fit: Memory) -> Value:
        """Move one coefficient, and return its new value."""
        found = ScalarSlicer(self._unknown).step(
            member.inner(), sweep.stream, sweep.adaptation, SliceTuning(fit, fit + 1)
        )
        self._unknown.assign(member, found)
        return found

    def _is_inside(self, value: Value) -> Value:
        """The joint density takes the range of a coefficient for granted."""
        return (value >= self._range.lower) & (value <= self._range.upper)

    def _shifted(self, indicator: Value, step: Value) -> Value:
        """Round the circle of values."""
        moved = indicator + step
        return (moved > self._values[-1]).select(moved - len(self._values), moved)

    def _log_prior(self, member: Frame) -> Value:
        law = replace(self._law, is_censored=False)
        own = replace(self._unknown.target.statement, element=self._element, law=law)
        boundary_correction = self._unknown.model.boundary_correction(own)
        return self._fresh(member).real(law.log_density(self._element) + boundary_correction)

    def _log_t(self, member: Frame, fit: Memory) -> Value:
        """Of a t with 4 degrees of freedom, on the slicer's scale."""
        free, scale = self._bijector.unconstrain(self._element), _T_SCALE * fit[1]
        t, log_jacobian = self._fresh(member).reals(free, self._bijector.log_jacobian(free))
        z = (t - fit[0]) / scale
        return math.log(3 / 8) - log(scale) - 2.5 * log(1.0 + 0.25 * z * z) - log_jacobian

    def _log_ratio(self, group: Frame, indicator: Value) -> Value:
        """The joint density at the state, over that of the stand-ins."""
        ratio = Variable(self._blanket.log_density(group))
        for member in self._members(group):
            fit = self._fit(member, indicator)
            ratio.add(-_is_prior(fit).select(self._log_prior(member), self._log_t(member, fit)))
            ratio.set(-math.inf, where=~self._is_inside(member.real(self._element)))
        return ratio.value

    def _jump(self, group: Frame, stream: Stream) -> None:
        before = self._log_ratio(group, indicator := self._save(group))
        step = 1.0 + floor(random.uniform(stream) * (len(self._values) - 1.0))
        other = self._shifted(indicator, step * group.row.real(self._is_free))
        self._switch(group, other)
        for member in self._members(group):
            fit = self._fit(member, other)
            fitted = member.given(_FREE, _draw_t(stream, fit)).real(self._bijector.constrain(_FREE))
            from_prior = draw_forward(member.inner(), stream, self._law)
            member.write(self._element, _is_prior(fit).select(from_prior, fitted))
        self._switch(group, other)
        gain = self._log_ratio(group, other) - before
        accepted = (gain > -random.exponential(stream)) & gain.is_finite()
        for member in self._members(group):
            kept = accepted.select(member.real(self._element), self._saved(member)[0])
            member.write(self._element, kept)
        self._switch(group, accepted.select(other, indicator))


class _CentredMover(_Mover):
    """The intercept makes up for each change in the rest of the predictor, which keeps volumes."""

    def __init__(self, switched: Switched, values: tuple[float, ...], intercept: Intercept) -> None:
        element, zero = intercept.element, np.zeros(1, np.int64)
        position = switched.unknown.model.store.root.flat_positions(element)
        super().__init__(switched, values, [Read(element.name, zero, zero, position)])
        self._intercept = intercept
        self._changed |= {element.name}

    def _mean_of_rest(self, root: Frame) -> Value:
        return root.real(self._intercept.sum_of_rest) / root.code.number(self._intercept.rows)

    def _level(self, root: Frame) -> Memory:
        return root.code.workspace(1, (self, "mean of the predictor"))

    def _save(self, group: Frame) -> Value:
        root = root_frame(group.state, group.code)
        self._level(root)[0] = root.real(self._intercept.element) + self._mean_of_rest(root)
        return super()._save(group)

    def _recentre(self, group: Frame) -> None:
        """After the stored nodes have been refreshed."""
        root = root_frame(group.state, group.code)
        root.write(self._intercept.element, self._level(root)[0] - self._mean_of_rest(root))
        self._blanket.refresh(group)

    def _switch(self, group: Frame, indicator: Value) -> None:
        super()._switch(group, indicator)
        self._recentre(group)

    def _slice_member(self, group: Frame, member: Frame, sweep: Sweep, fit: Memory) -> Value:
        def log_density(t: Value) -> Value:
            free = self._bijector.constrain(_FREE), self._bijector.log_jacobian(_FREE)
            value, log_jacobian = member.given(_FREE, t).reals(*free)
            member.write(self._element, value)
            self._blanket.refresh(group)
            self._recentre(group)
            height = self._blanket.log_density(group) + log_jacobian
            return self._is_inside(value).select(height, -math.inf)

        start = self._fresh(member).real(self._bijector.unconstrain(self._element))
        slice_step(sweep.stream, SliceTuning(fit, fit + 1), sweep.adaptation, start, log_density)
        return self._fresh(member).real(self._element)


def _is_prior(fit: Memory) -> Value:
    """It is before any warm-up, and wherever the data say little of the coefficient."""
    return fit[_MERIT] >= 0.0


def _draw_t(stream: Stream, fit: Memory) -> Value:
    half_chi_square = random.exponential(stream) + random.exponential(stream)
    return fit[0] + _T_SCALE * fit[1] * random.normal(stream) * sqrt(2.0 / half_chi_square)
