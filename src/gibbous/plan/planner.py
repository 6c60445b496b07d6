"""Choosing the updates of a sweep, by the model's structure and by counted work."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gibbous.derive.subject import Subject
from gibbous.distributions.declaration import Space
from gibbous.errors import GibbousError, located
from gibbous.model.binding import Role
from gibbous.model.factors import BoundFactors
from gibbous.plan.plan import Choice, Plan
from gibbous.plan.scan import RANDOM, Order, arranged, check_method
from gibbous.updates.enumeration import Enumeration, staggered
from gibbous.updates.exact import ExactDraw
from gibbous.updates.gaussian.block import gaussian_blocks
from gibbous.updates.hmc.members import (
    marginal_block,
    unmatched_block,
    with_one_gradient_block,
)
from gibbous.updates.joint import joint_draws, tied_draws
from gibbous.updates.marginals.counted import counted_labels
from gibbous.updates.marginals.layers import collapsed_layers
from gibbous.updates.rescaling import stretches
from gibbous.updates.selection.members import selection_blocks
from gibbous.updates.slices.constrained import ConstrainedSlice
from gibbous.updates.slices.exchange import Exchange, exchanges
from gibbous.updates.slices.gaps import with_gaps
from gibbous.updates.slices.number import Slice
from gibbous.updates.slices.through import SliceOnSums
from gibbous.updates.swaps import swaps
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined, Update

# For one unknown, the first of these that applies is taken.
PREFERENCE: list[type[Update]] = [ExactDraw, Enumeration, SliceOnSums, Slice, ConstrainedSlice]

# With method="auto", each of these in turn takes what it can of the unknowns that are left. It is
# also shown the updates that they would have one at a time.
BLOCKS: list[Callable[[Sequence[Unknown], Sequence[Update]], Iterable[Update]]] = [
    counted_labels,
    selection_blocks,
    marginal_block,
    gaussian_blocks,
    collapsed_layers,
    unmatched_block,
    joint_draws,
]


@np.errstate(over="ignore")  # Data that overflow here are reported when a chain starts.
def plan(
    model: BoundFactors, method: str = "auto", order: Order = None, unblocked: Collection[str] = ()
) -> Plan:
    """An order of the user's own is one of single updates, so it implies the textbook's.

    A block that would move any of the `unblocked` arrays is left out.
    """
    check_method(method)
    unknowns = [
        Unknown(Subject.of(x), model) for role, x in model.pieces if role is not Role.OBSERVED
    ]
    splits = model.binding.pieces.values()
    predicted = [split[Role.PREDICTED] for split in splits if Role.PREDICTED in split]
    names = arranged([x.name for x in unknowns] + [x.name for x in predicted], order)

    def in_order(choices: Iterable[Choice]) -> list[Choice]:
        return sorted(
            choices, key=lambda x: (names.index(x.update.name), x.update.unknown.subject.span.start)
        )

    textbook = Plan(in_order(_one_at_a_time(unknowns)), predicted, order == RANDOM)
    if method == "textbook" or order is not None:
        return textbook
    interludes = *swaps(unknowns), *stretches(unknowns)
    textbook = replace(textbook, choices=[*map(staggered, textbook.choices)], interludes=interludes)
    blocks: list[Update] = []
    singles = textbook.choices
    for find in BLOCKS:
        left = [x for x in unknowns if not any(block.covers(x) for block in blocks)]
        blocks += find(left, [choice.update for choice in singles]) if left else ()
        singles = _not_covered(singles, blocks)
    blocks = with_one_gradient_block(blocks)
    blocks = [x for x in blocks if not any(y.name in unblocked for y in x.unknowns)]
    singles = _not_covered(textbook.choices, blocks)
    if not blocks:
        return replace(textbook, choices=with_gaps(singles))
    kept = [block.fallback for block in blocks if block.fallback]
    fallback = [*map(Choice, kept), *_not_covered(textbook.choices, kept)]
    textbook = replace(textbook, choices=with_gaps(in_order(fallback)))
    return replace(textbook, choices=in_order([*map(Choice, blocks), *singles]), textbook=textbook)


def _not_covered(singles: Sequence[Choice], blocks: Sequence[Update]) -> list[Choice]:
    return [
        x
        for x in singles
        if isinstance(x.update, Exchange)
        or not all(any(block.covers(y) for block in blocks) for y in x.update.unknowns)
    ]


def _one_at_a_time(unknowns: Sequence[Unknown]) -> Iterator[Choice]:
    """Except where that could never reach some states."""
    if not unknowns:
        return
    tied = list(tied_draws(unknowns))
    yield from map(Choice, (*tied, *exchanges(unknowns[0].model, unknowns)))
    for unknown in unknowns:
        if not any(update.covers(unknown) for update in tied):
            with located(unknown.subject.span):
                yield from _choices(unknown)


def _choices(whole: Unknown) -> Iterator[Choice]:
    is_partial = whole.is_partly_observed
    if is_partial and whole.subject.space is Space.POSITIVE_DEFINITE:
        cause = f"{whole} is a positive definite matrix of which only a part is observed"
        raise GibbousError(cause, cure="Give all of its elements as data, or none.")
    for unknown in whole.unrolled():
        choice = _first(unknown, [ConstrainedSlice] if is_partial else PREFERENCE)
        choice = choice or _first(unknown.by_element(), PREFERENCE)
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
