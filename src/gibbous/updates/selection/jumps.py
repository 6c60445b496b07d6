"""Variable selection under any likelihood: an indicator jumps together with its coefficients.

Alone, an indicator turns on only if a draw from the slab happens to fit the data. Here each
coefficient β is proposed afresh from a pseudoprior q that approximates its conditional at the new
value, and the pair is accepted with probability

    min(1, p(γ', β') q(β | γ) / (p(γ, β) q(β' | γ'))).

That is the Metropolised Carlin and Chib method: Dellaportas, Forster and Ntzoufras, "On Bayesian
model and variable selection using MCMC" (2002). A pseudoprior is a t on the unconstrained scale, or
the prior if that fits better. Warm-up fits one for every value, even one that the chain has never
taken, by slice sampling a *shadow* coefficient under it. The pseudopriors are the only state.

A covariate far from 0 could not be switched on without the intercept moving too. So where there is
one, the same moves are also made with the mean of the linear predictor held fixed.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gibbous.algebra.expressions import Ref
from gibbous.derive.gaussian.intercepts import Intercept, intercept_beside
from gibbous.distributions.bijectors import for_interval
from gibbous.lanes import random
from gibbous.lanes.elementary import log
from gibbous.lanes.random import Stream
from gibbous.lanes.schema import Fields
from gibbous.lanes.values import Memory, Value, Variable, clamp, floor, sqrt
from gibbous.lower.blanket import Blanket
from gibbous.lower.expressions import root_frame
from gibbous.lower.frame import Frame
from gibbous.lower.rows import Row
from gibbous.model.reads import Read
from gibbous.updates.draws import draw_forward
from gibbous.updates.gaussian.shear import has_shifted_data
from gibbous.updates.metropolis import metropolis_step
from gibbous.updates.selection.pairs import Pair, Switched
from gibbous.updates.slices.scalar import ScalarSlicer
from gibbous.updates.slices.step import SliceTuning, slice_step
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined, Sweep, Update

_T_SCALE = 0.55  # Of the slicer's scale, which is 1.6 standard deviations of a normal.
_FREE = Ref("#free")


class _Pseudoprior(NamedTuple):
    """A copy of what warm-up has learnt of one coefficient, at one value of its indicator."""

    centre: Memory  # These two tune the slice steps, and place the t.
    scale: Memory
    shadow: Memory
    prior_advantage: Memory  # The running mean of log prior - log t, at the shadow.

    @property
    def is_prior(self) -> Value:
        """Say whether it is the prior, as before warm-up and wherever the data say little."""
        return self.prior_advantage[0] >= 0.0


class Jumps(Update):
    """Slice samples the coefficients of an array of indicators, and proposes a jump of each."""

    method = "joint jump"

    def __init__(self, pair: Pair) -> None:
        super().__init__(*pair.unknowns)
        self._movers = [
            _Mover(x, pair.switch.values, self.fields.nested(str(k)))
            for k, x in enumerate(pair.coefficients)
        ]
        if not all(x.is_shared for x in self._movers):
            raise Declined  # Labels of single units do better summed out.
        for x in pair.coefficients if has_shifted_data(self.unknown.model.store) else ():
            if intercept := intercept_beside(x.unknown.name, x.unknown.model):
                fields = self.fields.nested(str(len(self._movers)))
                self._movers.append(_CentredMover(x, pair.switch.values, fields, intercept))
        self.fallback, self._is_grouped = self, pair.is_grouped
        self.reason = (
            f"each {pair.switch.indicator} moves with its {pair.switch.coefficient}, which is"
            " proposed from a pseudoprior fitted in warm-up, and then sliced"
        )

    def covers(self, unknown: Unknown) -> bool:
        # The jump of a whole group is less often accepted, so its single updates go on too.
        return not self._is_grouped and super().covers(unknown)

    def emit(self, sweep: Sweep) -> None:
        for mover in self._movers:
            mover.emit(sweep)


class _Mover:
    """The moves of one statement of coefficients. Those with the same indicator are a *group*.

    Each group's move may write some other elements `also`.
    """

    def __init__(
        self,
        switched: Switched,
        values: tuple[float, ...],
        fields: Fields,
        also: Sequence[Read] = (),
    ) -> None:
        self._unknown, self._indicator, positions = switched
        self._values, unknown, model = values, self._unknown, self._unknown.model
        self._element, self._law = unknown.target.element, unknown.target.law
        indicators, groups, sizes = np.unique(positions, return_inverse=True, return_counts=True)
        read = set().union(*(x.unknowns for x in self._law.expressions))
        if not self._law.distribution.draw:
            raise Declined(f"the prior of {unknown.name} cannot be drawn from")
        if sizes.max() > (limit := model.heuristics.max_jumping_coefficients):
            raise Declined(f"one indicator switches over {limit} coefficients")
        if sizes.max() > 1 and read & unknown.changed:
            raise Declined("coefficients under the same indicator may depend on each other")
        self._order, self._ends = np.argsort(groups, kind="stable"), np.cumsum([0, *sizes])
        self._groups = unknown.table.take(self._order[self._ends[:-1]])
        numbers = np.arange(len(indicators))
        written = [
            Read(self._indicator.name, numbers, numbers, indicators),
            Read(unknown.name, numbers, groups[self._order], unknown.positions[self._order]),
        ]
        written += [replace(x, group_of_row=np.zeros_like(numbers)) for x in also]
        self._blanket = Blanket(model, written)
        self._is_free = np.isnan(model.store.values(self._indicator.name)[indicators])
        self._changed = unknown.changed | {self._indicator.name} | model.stored
        self._range = unknown.conditional.support.range
        self._bijector = for_interval(self._range)

        # By coefficient, and then by the value of its indicator.
        size = unknown.table.size * len(values)
        self._pseudopriors = [fields.tuning(name, size) for name in _Pseudoprior._fields]
        self._saved_coefficients = fields.scratch("saved", unknown.table.size)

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
        """Slice sample the coefficients of each group in turn, and then try its jump."""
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
        return member.code.field(self._saved_coefficients) + member.row.number

    def _begin(self, group: Frame) -> Value:
        """Start a move, and return the indicator."""
        return self._fresh(group).real(self._indicator)

    def _refresh(self, group: Frame) -> None:
        """Bring all that follows from the group up to date."""
        self._blanket.refresh(group)

    def _switch(self, group: Frame, indicator: Value) -> None:
        group.write(self._indicator, indicator)
        self._refresh(group)

    def _stored(self, member: Frame, indicator: Value) -> tuple[list[Memory], Value]:
        """Return the fields of a coefficient's pseudopriors, and the place of each lane's value."""
        code, count = member.code, len(self._values)
        place = clamp(indicator - self._values[0], 0.0, count - 1.0).to_integer()
        return [code.field(x) + count * member.row.number for x in self._pseudopriors], place

    def _pseudoprior(self, member: Frame, indicator: Value) -> _Pseudoprior:
        stored, place = self._stored(member, indicator)
        copy = member.code.scratch(len(stored))
        for k, memory in enumerate(stored):
            copy[k] = memory[place]
        return _Pseudoprior(*(copy + k for k in range(len(stored))))

    def _slice(self, group: Frame, sweep: Sweep) -> None:
        """Slice sample the coefficients. In warm-up, first their shadows at each other value."""
        code, count, indicator = group.code, len(self._values), self._begin(group)
        for member in self._members(group):
            self._saved(member)[0] = member.real(self._element)
        is_tuning = (sweep.adaptation > 0.0) & (group.row.real(self._is_free) > 0.0)
        skipped = (~is_tuning).to_integer() * (count - 1)
        with code.loop(count, skipped.typically(count - 1)) as k:
            value = self._shifted(indicator, (k + 1).to_real())
            for member in self._members(group):
                q = self._pseudoprior(member, value)
                is_real = k.equals(count - 1) | q.scale[0].equals(0.0)  # Or there is no shadow yet.
                member.write(self._element, is_real.select(self._saved(member)[0], q.shadow[0]))
            self._switch(group, value)
            for member in self._members(group):
                q = self._pseudoprior(member, value)
                # A first step sets the slicer's centre, and that is kept even with no warm-up:
                # steps that each took the current value as their centre would not be reversible.
                is_learning = q.scale[0].equals(0.0) | (sweep.adaptation > 0.0)
                moved = self._slice_member(group, member, sweep, SliceTuning(q.centre, q.scale))
                with code.when(is_learning.any(), likely=False):
                    advantage = self._log_prior(member) - self._log_t(member, q)
                    advantage = advantage.is_finite().select(advantage, 0.0)
                    q.shadow[0] = is_learning.select(moved, q.shadow[0])
                    q.prior_advantage[0] += sweep.adaptation * (advantage - q.prior_advantage[0])
                    stored, place = self._stored(member, value)
                    for memory, copy in zip(stored, q, strict=True):
                        memory[place] = copy[0]

    def _slice_member(
        self, group: Frame, member: Frame, sweep: Sweep, tuning: SliceTuning
    ) -> Value:
        """Move one coefficient, and return its new value."""
        slicer = ScalarSlicer(self._unknown)
        moved = slicer.step(member.inner(), sweep.stream, sweep.adaptation, tuning)
        self._unknown.assign(member, moved)
        return moved

    def _is_inside(self, value: Value) -> Value:
        """Test the range of a coefficient, which the joint density takes for granted."""
        return (value >= self._range.lower) & (value <= self._range.upper)

    def _shifted(self, indicator: Value, step: Value) -> Value:
        """Go some steps round the circle of the indicator's values."""
        moved = indicator + step
        return (moved > self._values[-1]).select(moved - len(self._values), moved)

    def _log_prior(self, member: Frame) -> Value:
        law = replace(self._law, is_censored=False)
        prior = replace(self._unknown.target.statement, element=self._element, law=law)
        correction = self._unknown.model.boundary_correction(prior)
        return self._fresh(member).real(law.log_density(self._element) + correction)

    def _log_t(self, member: Frame, q: _Pseudoprior) -> Value:
        """Return the log density of a t with 4 degrees of freedom on the unconstrained scale."""
        free, scale = self._bijector.unconstrain(self._element), _T_SCALE * q.scale[0]
        t, log_jacobian = self._fresh(member).reals(free, self._bijector.log_jacobian(free))
        z = (t - q.centre[0]) / scale
        return math.log(3 / 8) - log(scale) - 2.5 * log(1.0 + 0.25 * z * z) - log_jacobian

    def _log_weight(self, group: Frame) -> Value:
        """Return log p(γ, β) - log q(β | γ) at the state."""
        total = Variable(self._blanket.log_density(group))
        indicator = self._fresh(group).real(self._indicator)
        for member in self._members(group):
            q = self._pseudoprior(member, indicator)
            total.add(-q.is_prior.select(self._log_prior(member), self._log_t(member, q)))
            total.set(-math.inf, where=~self._is_inside(member.real(self._element)))
        return total.value

    def _jump(self, group: Frame, stream: Stream) -> None:
        indicator, saved = self._begin(group), group.code.scratch(1)

        def cells() -> Iterator[tuple[Memory, Memory]]:
            yield _cell(group, self._indicator), saved
            for member in self._members(group):
                yield _cell(member, self._element), self._saved(member)

        def propose() -> float:
            step = 1.0 + floor(random.uniform(stream) * (len(self._values) - 1.0))
            other = self._shifted(indicator, step * group.row.real(self._is_free))
            self._switch(group, other)
            for member in self._members(group):
                q = self._pseudoprior(member, other)
                t = member.given(_FREE, _draw_t(stream, q)).real(self._bijector.constrain(_FREE))
                from_prior = draw_forward(member.inner(), stream, self._law)
                member.write(self._element, q.is_prior.select(from_prior, t))
            return 0.0  # The densities of the proposal are in the weights.

        metropolis_step(
            stream, cells, propose, lambda: self._refresh(group), lambda: self._log_weight(group)
        )


class _CentredMover(_Mover):
    """The same moves, in which the intercept makes up for each change in the mean of the predictor.

    That is a shear, so its Jacobian is 1.
    """

    def __init__(
        self, switched: Switched, values: tuple[float, ...], fields: Fields, intercept: Intercept
    ) -> None:
        element, zero = intercept.element, np.zeros(1, np.int64)
        position = switched.unknown.model.store.root.flat_positions(element)
        super().__init__(switched, values, fields, [Read(element.name, zero, zero, position)])
        self._intercept = intercept
        self._changed |= {element.name}
        self._mean = fields.scratch("mean_of_predictor")  # A move holds this fixed.

    def _mean_of_rest(self, root: Frame) -> Value:
        return root.real(self._intercept.sum_of_rest) / root.code.number(self._intercept.rows)

    def _begin(self, group: Frame) -> Value:
        root = root_frame(group.state, group.code)
        mean = root.real(self._intercept.element) + self._mean_of_rest(root)
        root.code.field(self._mean)[0] = mean
        return super()._begin(group)

    def _refresh(self, group: Frame) -> None:
        super()._refresh(group)
        root = root_frame(group.state, group.code)
        mean = root.code.field(self._mean)[0]
        root.write(self._intercept.element, mean - self._mean_of_rest(root))
        super()._refresh(group)

    def _slice_member(
        self, group: Frame, member: Frame, sweep: Sweep, tuning: SliceTuning
    ) -> Value:
        def log_density(t: Value) -> Value:
            free = self._bijector.constrain(_FREE), self._bijector.log_jacobian(_FREE)
            value, log_jacobian = member.given(_FREE, t).reals(*free)
            member.write(self._element, value)
            self._refresh(group)
            total = self._blanket.log_density(group) + log_jacobian
            return self._is_inside(value).select(total, -math.inf)

        start = self._fresh(member).real(self._bijector.unconstrain(self._element))
        slice_step(sweep.stream, tuning, sweep.adaptation, start, log_density)
        return self._fresh(member).real(self._element)


def _cell(frame: Frame, ref: Ref) -> Memory:
    return frame.state.array(frame.code, ref.name) + frame.position(ref)


def _draw_t(stream: Stream, q: _Pseudoprior) -> Value:
    half_chi_square = random.exponential(stream) + random.exponential(stream)
    return q.centre[0] + _T_SCALE * q.scale[0] * random.normal(stream) * sqrt(2.0 / half_chi_square)
