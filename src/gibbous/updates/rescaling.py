"""Letting an indicator choose between variances that are far apart.

Given many effects of one size, an indicator never takes the value that makes them another size.
So here it is proposed another value, and each normal effect keeps its standard score:

    x' = mean' + (x - mean) sd' / sd,    whose Jacobian is sd' / sd.

This is a Metropolis-Hastings step in the non-centred parameterisation. Where the means and sds are
those of the effects' full conditionals, it is accepted as if the effects were integrated out.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from gibbous.algebra.expressions import log
from gibbous.derive.families import DRAWN
from gibbous.distributions.continuous import NORMAL
from gibbous.distributions.law import Law
from gibbous.errors import listing
from gibbous.lanes import random
from gibbous.lanes.values import Operand, Variable, floor
from gibbous.updates.metropolis import MetropolisMove
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Sweep, Update


class Rescaling(MetropolisMove):
    """Moves an indicator, with effects that are each standardised by a normal. It has no state."""

    method = "jump with rescaling"

    def __init__(self, indicator: Unknown, effects: Mapping[Unknown, Law]) -> None:
        super().__init__([indicator, *effects])
        self._effects = effects
        names = listing(dict.fromkeys(x.name for x in effects))
        self.reason = f"now and then, so that the size of {names} does not pin {indicator} down"

    def propose(self, sweep: Sweep) -> Operand:
        root, code, indicator = sweep.root, sweep.root.code, self.unknown
        scores = {x: code.scratch(x.table.size) for x in self._effects}
        log_jacobian = Variable(code.real(0))
        for effect, law in self._effects.items():
            (mean, precision), x = law.arguments, effect.target.element
            for frame in effect.each(root.inner(), law.arguments):
                scores[effect][frame.row.number] = frame.real((x - mean) * precision**0.5)
                log_jacobian.add(0.5 * frame.real(log(precision)))
        values = indicator.model.facts.support(indicator.target.law)
        others = values.upper - values.lower
        cell = root.state.array(code, indicator.name) + code.number(int(indicator.positions[0]))
        proposed = cell[0] + 1.0 + floor(random.uniform(sweep.stream) * others)
        cell[0] = (proposed > values.upper).select(proposed - (others + 1.0), proposed)
        self.blanket.refresh(root)
        for effect, law in self._effects.items():
            mean, precision = law.arguments
            for frame in effect.each(root.inner(), law.arguments):
                centre, sd, log_precision = frame.reals(mean, precision**-0.5, log(precision))
                frame.write(effect.target.element, centre + sd * scores[effect][frame.row.number])
                log_jacobian.add(-0.5 * log_precision)
        return log_jacobian.value


def rescalings(unknowns: Sequence[Unknown], _: Sequence[Update]) -> Iterator[Update]:
    """Make a move for each lone unknown of a few values that sets the precision of normal ones."""
    model = unknowns[0].model
    normal = [x for x in unknowns if _is_normal(x.target.law)]
    for indicator in (x for x in unknowns if normal and _is_indicator(x)):
        scaled = [
            x
            for x in normal
            if indicator.name in model.with_indirect_inputs(x.target.law.arguments[1].unknowns)
        ]
        names = {x.name for x in scaled}
        effects = {x: law for x in scaled if (law := _standardising_law(x, names))}
        if sum(len(x.positions) for x in effects) >= model.heuristics.min_rescaled_effects:
            yield Rescaling(indicator, effects)


def _is_normal(law: Law) -> bool:
    return law.distribution is NORMAL and not law.is_bounded


def _is_indicator(unknown: Unknown) -> bool:
    target = unknown.target
    if not target.space.is_discrete or target.axes.loops or len(unknown.positions) != 1:
        return False
    values = unknown.model.facts.support(target.law)
    return 0 < values.upper - values.lower < unknown.model.heuristics.max_rescaling_values


def _standardising_law(effect: Unknown, moving: set[str]) -> Law | None:
    """Return its conditional or else its prior, if that is normal and reads no moving effect."""
    match, laws = effect.conditional.match, [effect.target.law]
    if match and _is_normal(match.law) and not match.is_truncated and match.value == DRAWN:
        laws.insert(0, match.law)
    for law in laws:
        read = set().union(*(x.unknowns for x in law.arguments))
        if moving.isdisjoint(effect.model.with_indirect_inputs(read)):
            return law
    return None
