"""An exact draw of many finite unknowns together, by variable elimination and backward sampling.

It crosses the zeros of a table, which may cut one-at-a-time updates off from part of the posterior,
and along a chain in time it is forward filtering with backward sampling.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from gibbous.algebra.expressions import Domain, Reduce, Ref
from gibbous.derive.labels import Labels, Potential, Untabulated, finite_arrays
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

_MOST_EXTRA_WORK = 30  # Times that of one-at-a-time updates, where no zero calls for it.


def entries(root: Frame, labels: Labels) -> Iterator[tuple[Frame, Potential, Value]]:
    """Loop over the rows of all the potentials, with the place of each row's first entry."""
    for potential, start in zip(labels.potentials, labels.starts, strict=False):
        place = Variable(root.code.number(start))
        uses = [Reduce(potential.domain, body) for body in potential.bodies]
        for row in root.inner().each(
            potential.factor.domain, uses if potential.domain.loops else potential.bodies
        ):
            for frame in row.each(potential.domain, potential.bodies):
                yield frame, potential, place.value
                place.add(len(potential.bodies))


def sum_out(root: Frame, labels: Labels) -> tuple[Eliminator, Value]:
    eliminator = Eliminator(root.code, labels.elimination, labels)
    for frame, potential, place in entries(root, labels):
        for k, value in enumerate(frame.reals(*potential.bodies)):
            eliminator.tables[place + k] = value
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

    def __init__(self, labels: Labels, unknowns: Sequence[Unknown], is_tied: bool) -> None:
        super().__init__(*unknowns)
        self.labels = labels
        self.reason = "they depend on each other, and can be summed out one by one"
        if is_tied:
            self.reason = "zeros tie them together, so one at a time they might never move"

    def emit(self, sweep: Sweep) -> None:
        eliminator, log_sum = sum_out(sweep.root, self.labels)
        cause = f"no joint value of {listing(self.labels.values)} is possible, given the others"
        cure = "Look for a density that overflows, or a parameter that leaves its range."
        whole = Statement(self.unknown.subject.span, Domain(), Ref(self.name))
        sweep.root.state.fail_if(~log_sum.is_finite(), sweep.root.row, whole, cause, cure)
        redraw(sweep.root, self.labels, eliminator, sweep.stream)


def joint_draws(
    model: BoundFactors, unknowns: Sequence[Unknown], only_tied: bool
) -> list[JointDraw]:
    """One for each set of arrays that zeros tie together, or that share a factor."""
    names = [name for name in finite_arrays(model) if _tabulated(model, [name])]
    everything = _tabulated(model, names)
    if everything is None:
        return []
    shared = [x for x in everything.potentials if _joins(everything, x).any()]
    generic = _generic_state(model) if shared else None
    ties = [x for x in shared if _has_zeros(everything, x, generic)]
    found: list[JointDraw] = []
    for group in [*([] if only_tied else _groups(shared)), *_groups(ties)]:
        if any(group & update.labels.values.keys() for update in found):
            continue
        labels, is_tied = Labels(model, group), any(group & other for other in _groups(ties))
        try:
            work = labels.elimination.work
        except TooWide:
            if group in _groups(ties):
                cause = (
                    f"zeros tie {listing(labels.values)} together too widely to draw them jointly"
                )
                warnings.warn(f"{cause}, so a chain may not reach every state", GibbousWarning, 2)
            continue
        alone = sum(
            5 * len(labels.values[name]) * len(own) for name, own in labels.positions.items()
        )
        if group in _groups(ties) or work <= _MOST_EXTRA_WORK * alone:
            members = [x for x in unknowns if x.subject.element.name in group]
            found.append(JointDraw(labels, members, is_tied))
    return found


def _tabulated(model: BoundFactors, names: Collection[str]) -> Labels | None:
    try:
        return Labels(model, names)
    except Untabulated:
        return None


def _joins(labels: Labels, potential: Potential) -> np.typing.NDArray[np.bool_]:
    """The rows that mention two labels or more."""
    return np.asarray((labels.scopes(potential) >= 0).sum(axis=0) > 1)


def _groups(potentials: Sequence[Potential]) -> list[set[str]]:
    linked: dict[str, set[str]] = {}
    for potential in potentials:
        for mention in potential.mentions:
            linked.setdefault(mention.name, set()).update(x.name for x in potential.mentions)
    groups: list[set[str]] = []
    for own in linked.values():
        touching = [group for group in groups if group & own]
        groups = [group for group in groups if group not in touching] + [own.union(*touching)]
    return groups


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
    joins = _joins(labels, potential)
    for body in potential.bodies:
        entries = table.flat(table.evaluate(body)).reshape(len(joins), -1)
        if not (entries[joins] > -math.inf).all():
            return True
    return False
