"""An exact draw of many finite unknowns together, by variable elimination and backward sampling.

It crosses the zeros of a table, which may cut one-at-a-time updates off from part of the posterior,
and along a chain in time it is forward filtering with backward sampling.
"""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from gibbous.algebra.expressions import Domain, Ref
from gibbous.derive.labels import Labels, Potential, groups_of, tabulated
from gibbous.errors import GibbousError, GibbousWarning, listing
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Value, Variable
from gibbous.lower.elimination import Eliminator
from gibbous.lower.frame import Frame
from gibbous.model.binding import Role
from gibbous.model.elimination import TooWide
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Statement
from gibbous.model.store import Store
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Sweep, Update


def sum_out(root: Frame, labels: Labels) -> tuple[Eliminator, Value]:
    eliminator = Eliminator(root.code, labels.elimination, labels, labels.total_weights)
    for potential, start in zip(labels.potentials, labels.starts, strict=False):
        place = Variable(root.code.number(start))
        for row in root.inner().each(
            potential.factor.domain, potential.uses, merged=labels.merged(potential)
        ):
            for frame in row.each(potential.domain, potential.bodies):
                for value in frame.reals(*potential.bodies):
                    eliminator.tables[place.value] = value
                    place.add(1)
    return eliminator, eliminator.sum_out()


def redraw(root: Frame, labels: Labels, eliminator: Eliminator, stream: Stream) -> None:
    code, drawn, first = root.code, eliminator.draw(stream), 0
    for name, positions in labels.positions.items():
        array, own = root.state.array(code, name), drawn + code.number(first)
        with code.loop(code.number(len(positions))) as k:
            array[code.table(positions)[k]] = own[k] + float(labels.values[name].start)
        first += len(positions)


class JointDraw(Update):
    method = "joint exact draw"

    def __init__(self, names: Collection[str], unknowns: Sequence[Unknown], reason: str) -> None:
        super().__init__(*(x for x in unknowns if x.name in names))
        self.labels, self.reason = Labels(self.unknown.model, names), reason
        self.elimination = self.labels.elimination

    def emit(self, sweep: Sweep) -> None:
        eliminator, log_sum = sum_out(sweep.root, self.labels)
        cause = f"no joint value of {listing(self.labels.values)} is possible, given the others"
        cure = "Look for a density that overflows, or a parameter that leaves its range."
        whole = Statement(self.unknown.subject.span, Domain(), Ref(self.name))
        sweep.root.state.fail_if(~log_sum.is_finite(), sweep.root.row, whole, cause, cure)
        redraw(sweep.root, self.labels, eliminator, sweep.stream)


def tied_draws(unknowns: Sequence[Unknown]) -> Iterator[JointDraw]:
    """One for each set of arrays that zeros tie together."""
    everything = tabulated(unknowns[0].model)
    shared = [x for x in everything.potentials if everything.joins(x).any()]
    generic = _generic_state(everything.model) if shared else None
    for group in groups_of([x for x in shared if _has_zeros(everything, x, generic)]):
        try:
            yield JointDraw(
                group, unknowns, "zeros tie them together, so one at a time they might never move"
            )
        except TooWide:
            cause = f"zeros tie {listing(sorted(group))} together too widely to draw them jointly"
            warnings.warn(f"{cause}, so a chain may not reach every state", GibbousWarning, 2)


def joint_draws(unknowns: Sequence[Unknown], singles: Sequence[Update]) -> Iterator[Update]:
    """One for each set of arrays that share factors, where it is not much more work."""
    everything = tabulated(unknowns[0].model)
    for group in groups_of([x for x in everything.potentials if everything.joins(x).any()]):
        own = [update for update in singles if update.name in group]
        if group <= {x.name for x in unknowns} and (
            len(own) > 1 or not isinstance(own[0], JointDraw)
        ):
            with contextlib.suppress(TooWide):
                joint = JointDraw(
                    group, unknowns, "they depend on each other, and can be summed out in turn"
                )
                if joint.labels.is_cheap:
                    yield joint


def _generic_state(model: BoundFactors) -> Store | None:
    """Values with nothing special about them, at which any zero is the model's own."""
    generator, state = np.random.default_rng(0), {}
    for role, piece in model.pieces:
        if role is not Role.OBSERVED:
            values = model.facts.interval(Ref(piece.name))
            lowest = max(values.lowest, min(0, values.highest - 1))
            width = min(values.highest - lowest, 1)
            drawn = lowest + width * generator.uniform(
                0.1, 0.4, len(model.store.values(piece.name))
            )
            state[piece.name] = np.ceil(drawn) if values.is_integer else drawn
    try:
        return model.binding.at_state(state)
    except GibbousError:
        return None


def _has_zeros(labels: Labels, potential: Potential, state: Store | None) -> bool:
    if state is None:
        return True
    table = state.table(potential.factor).under(potential.domain)
    joins = labels.joins(potential)
    for body in potential.bodies:
        entries = table.flat(table.evaluate(body)).reshape(len(joins), -1)
        if not (entries[joins] > -math.inf).all():
            return True
    return False
