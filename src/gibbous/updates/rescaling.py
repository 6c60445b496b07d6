"""Letting an indicator choose between variances that are far apart.

Given many effects of one size, an indicator never takes the value that makes them another size.
So here the effects keep their standard scores, and are stretched along with it. Where those scores
are of their full conditionals, the move is accepted as if the effects were integrated out.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from gibbous.algebra.expressions import log
from gibbous.derive.families import DRAWN
from gibbous.distributions.continuous import NORMAL
from gibbous.distributions.law import Law
from gibbous.errors import listing
from gibbous.lanes import random
from gibbous.lanes.values import Memory, Value, Variable, floor
from gibbous.lower.blanket import Blanket
from gibbous.lower.frame import Frame
from gibbous.updates.unknown import Unknown, positions_by_array
from gibbous.updates.update import Sweep, Update

_MOST_VALUES = 12
_FEWEST_EFFECTS = 2  # One alone is small often enough.


class Stretch(Update):
    method = "jump with a stretch"

    def __init__(self, indicator: Unknown, effects: Mapping[Unknown, Law]) -> None:
        super().__init__(indicator, *effects)
        self._effects, model = effects, indicator.model
        self._values = model.facts.support(indicator.subject.law)
        self._blanket = Blanket.of_all(model, positions_by_array(self.unknowns).items())
        names = listing(dict.fromkeys(x.name for x in effects))
        self.reason = f"now and then, so that the size of {names} does not pin {indicator} down"

    def _rows(self, root: Frame) -> Iterator[tuple[Frame, Unknown, Law, Memory]]:
        """Loop over the effects, each with room for its old value and its score."""
        for unknown, law in self._effects.items():
            room = root.code.workspace(2 * unknown.table.size, (self, unknown))
            for row in unknown.each(root.inner(), law.arguments):
                yield row, unknown, law, room + row.row.number * 2

    def emit(self, sweep: Sweep) -> None:
        root, code, values = sweep.root, sweep.root.code, self._values
        cell = root.state.array(code, self.name) + code.number(int(self.unknown.positions[0]))

        def switch(value: Value) -> None:
            cell[0] = value
            self._blanket.refresh(root)

        old, gain = cell[0], Variable(-self._blanket.log_density(root))
        for row, unknown, law, room in self._rows(root):
            (mean, precision), x = law.arguments, unknown.subject.element
            room[0], room[1], stretch = row.reals(x, (x - mean) * precision**0.5, log(precision))
            gain.add(0.5 * stretch)
        others = values.highest - values.lowest
        new = old + 1.0 + floor(random.uniform(sweep.stream) * others)
        switch(new := (new > values.highest).select(new - (others + 1.0), new))
        for row, unknown, law, room in self._rows(root):
            mean, precision = law.arguments
            centre, scale, stretch = row.reals(mean, precision**-0.5, log(precision))
            row.write(unknown.subject.element, centre + scale * room[1])
            gain.add(-0.5 * stretch)
        self._blanket.refresh(root)
        gain.add(self._blanket.log_density(root))
        accepted = (gain.value > -random.exponential(sweep.stream)) & gain.value.is_finite()
        for row, unknown, _, room in self._rows(root):
            element = unknown.subject.element
            row.write(element, accepted.select(row.real(element), room[0]))
        switch(accepted.select(new, old))


def stretches(unknowns: Sequence[Unknown]) -> Iterator[Update]:
    """For each lone unknown of a few values on which the precision of normal ones depends."""
    normal = [x for x in unknowns if _is_normal(x.subject.law)]
    for indicator in (x for x in unknowns if normal and _is_indicator(x)):
        with_behind = indicator.model.with_behind
        sized = [
            x for x in normal if indicator.name in with_behind(x.subject.law.arguments[1].unknowns)
        ]
        names = {x.name for x in sized}
        effects = {x: law for x in sized if (law := _scoring(x, names))}
        if sum(len(x.positions) for x in effects) >= _FEWEST_EFFECTS:
            yield Stretch(indicator, effects)


def _is_normal(law: Law) -> bool:
    return law.distribution is NORMAL and not law.is_bounded


def _is_indicator(unknown: Unknown) -> bool:
    subject = unknown.subject
    if not subject.space.is_discrete or subject.axes.loops or len(unknown.positions) != 1:
        return False
    values = unknown.model.facts.support(subject.law)
    return 0 < values.highest - values.lowest < _MOST_VALUES


def _scoring(effect: Unknown, moving: set[str]) -> Law | None:
    """Its conditional or else its prior, if that is normal and the stretch leaves it as it is."""
    match, laws = effect.conditional.match, [effect.subject.law]
    if match and _is_normal(match.law) and not match.is_truncated and match.value == DRAWN:
        laws.insert(0, match.law)
    for law in laws:
        read = set().union(*(x.unknowns for x in law.arguments))
        if moving.isdisjoint(effect.model.with_behind(read)):
            return law
    return None
