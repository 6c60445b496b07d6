"""Choosing an update for each unknown."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from gibbous.derive.subject import Subject
from gibbous.distributions.declaration import Space
from gibbous.errors import GibbousError
from gibbous.model.binding import Role
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Stochastic
from gibbous.model.store import located
from gibbous.updates.constrained import ConstrainedSlice
from gibbous.updates.enumeration import Enumeration
from gibbous.updates.exact import ExactDraw
from gibbous.updates.exchange import exchanges
from gibbous.updates.joint import joint_draws
from gibbous.updates.scan import RANDOM, Order, arranged
from gibbous.updates.slice import Slice
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined, Update

# The first that applies is taken.
PREFERENCE: list[type[Update]] = [ExactDraw, Enumeration, Slice, ConstrainedSlice]


@dataclass(frozen=True)
class Choice:
    update: Update
    objections: tuple[str, ...]  # To the updates that would have been preferred.


@dataclass(frozen=True)
class Plan:
    """The updates of one sweep, in order, and the nodes that are drawn outside it."""

    choices: list[Choice]
    predicted: list[Stochastic]
    is_random_scan: bool = False

    def __str__(self) -> str:
        rows = [
            (x.update.label, x.update.method, "; ".join(x.objections) or x.update.reason)
            for x in self.choices
        ]
        forward = "drawn forward, if monitored", "nothing observed depends on it"
        rows += [(Subject.of(statement).label, *forward) for statement in self.predicted]
        rows = [("unknown", "update", "why"), *rows]
        first, second = (max(len(row[k]) for row in rows) for k in range(2))
        return "\n".join(f"{a:<{first}}  {b:<{second}}  {c}" for a, b, c in rows)

    __repr__ = __str__


def plan(model: BoundFactors, method: str = "auto", order: Order = None) -> Plan:
    if method not in ("auto", "textbook"):
        raise GibbousError(f"there is no method {method!r}", cure='Choose "auto" or "textbook".')
    roles = {
        Unknown(Subject.of(piece), model): role
        for role, piece in model.pieces
        if role is not Role.OBSERVED
    }
    blocks = joint_draws(model, list(roles), only_tied=method == "textbook")
    choices = [Choice(update, ()) for update in (*blocks, *exchanges(model, list(roles)))]
    for unknown, role in roles.items():
        if not any(unknown in block.unknowns for block in blocks):
            with located(unknown.subject.span):
                choices += _choices(unknown, role)
    choices.sort(key=lambda choice: choice.update.unknown.subject.span.start)
    splits = model.binding.pieces.values()
    predicted = [split[Role.PREDICTED] for split in splits if Role.PREDICTED in split]
    names = arranged([x.subject.element.name for x in roles] + [x.name for x in predicted], order)
    choices.sort(key=lambda choice: names.index(choice.update.name))
    return Plan(choices, predicted, order == RANDOM)


def _choices(whole: Unknown, role: Role) -> Iterator[Choice]:
    space = whole.subject.space
    if role is Role.PARTLY_OBSERVED and space is Space.POSITIVE_DEFINITE:
        cause = f"{whole} is a positive definite matrix of which only a part is observed"
        raise GibbousError(cause, cure="Give all of its elements as data, or none.")
    for unknown in whole.unrolled():
        kinds = PREFERENCE if role is Role.UNKNOWN else [ConstrainedSlice]
        choice = _first(unknown, kinds) or _first(unknown.by_element(), PREFERENCE)
        assert choice
        yield choice


def _first(unknown: Unknown, kinds: list[type[Update]]) -> Choice | None:
    objections: list[str] = []
    for kind in kinds:
        try:
            return Choice(kind(unknown), tuple(objections))
        except Declined as declined:
            objections += declined.args
    return None
