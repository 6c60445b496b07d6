"""Which unknowns a gradient block takes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from gibbous.distributions.declaration import Space
from gibbous.model.binding import Role
from gibbous.model.sparse.elimination import TooWide
from gibbous.updates.collapsed import Collapsed, movers_of
from gibbous.updates.gaussian.block import is_normal_given_the_rest
from gibbous.updates.gaussian.shear import has_shifted_data
from gibbous.updates.hmc.block import GradientBlock
from gibbous.updates.hmc.coordinates import has_walls, is_free_element
from gibbous.updates.marginals.choice import summed_out_beside
from gibbous.updates.marginals.marginal import Marginal, MarginalProduct
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Update

_MAX_COORDINATES = 1_000_000
_MIN_CROSSED = 300  # Fewer unknowns than this fit in a Gaussian block, however dense.


def marginal_block(unknowns: Sequence[Unknown], singles: Sequence[Update]) -> Iterator[Update]:
    """The continuous unknowns, with the discrete or censored ones beside them summed out."""
    smooth = [x for x in unknowns if _is_smooth(x)]
    marginal = summed_out_beside(smooth, unknowns)
    left = [x for x in unknowns if x not in marginal.unknowns]
    if seeds := [x for x in smooth if x in left and x.changed & marginal.inputs]:
        yield from _block(_grown(seeds, left, singles), marginal)


def unmatched_block(unknowns: Sequence[Unknown], singles: Sequence[Update]) -> Iterator[Update]:
    """The continuous unknowns of no known family, and those that they share factors with.

    Normal ones for which a Gaussian block would be too wide come here too, with their variances.
    So do bounded coefficients, if covariates may need centring.
    """
    real = [x for x in unknowns if x.target.space is Space.REAL and _is_smooth(x)]
    normal = [x for x in real if is_normal_given_the_rest(x)]
    is_wide = sum(len(x.positions) for x in normal) >= _MIN_CROSSED
    bounded = [x for x in real if has_walls(x)]
    is_shifted = sum(len(x.positions) for x in bounded) > 1 and has_shifted_data(
        real[0].model.store
    )
    members = _grown(normal * is_wide + bounded * is_shifted, unknowns, singles)
    if sum(len(x.positions) for x in members) > 1:
        yield from _block(members, MarginalProduct(members[0].model))


def with_one_gradient_block(blocks: Sequence[Update]) -> list[Update]:
    """Two become one, since they would share their coordinates, metric and statistics."""
    movers = {x: y for x in blocks for y in movers_of(x) if isinstance(y, GradientBlock)}
    if len(movers) < 2:
        return list(blocks)
    first, second = movers.values()
    joined = [*_block([*first.moved, *second.moved], first.marginal)]
    others = [x for x in blocks if x not in movers]
    return others + (joined or [*_block(first.moved, first.marginal)])


def _block(members: Sequence[Unknown], marginal: Marginal) -> Iterator[Update]:
    if sum(len(x.positions) for x in members) <= _MAX_COORDINATES:
        with contextlib.suppress(TooWide):
            moved = [x.by_element() if x.is_partly_observed else x for x in members]
            mover = GradientBlock(moved, marginal)
            yield Collapsed(marginal, mover) if marginal.unknowns else mover


def _grown(
    seeds: Sequence[Unknown], unknowns: Sequence[Unknown], singles: Sequence[Update]
) -> list[Unknown]:
    """All else of no family joins too. A conjugate simplex or matrix keeps its exact draw."""
    sliced = [update for update in singles if update.is_sliced]
    smooth = [x for x in unknowns if _is_smooth(x)]
    members = {*seeds, *(x for x in smooth if any(update.covers(x) for update in sliced))}
    willing = [x for x in smooth if x.target.space in (Space.REAL, Space.VECTOR)]
    while (
        more := {x for x in willing if any({*x.factors} & {*y.factors} for y in members)} - members
    ):
        members |= more
    return [x for x in unknowns if x in members]


def _is_smooth(unknown: Unknown) -> bool:
    """Whether it is continuous, with no walls in its way but those of its own support."""
    target, model = unknown.target, unknown.model
    if target.space.is_discrete:
        return False
    if unknown.is_partly_observed and target.space is not Space.VECTOR:
        return False
    if target.space is Space.SIMPLEX and is_free_element(unknown).unknowns:
        return False
    for role, factor in model.pieces:
        walls = factor.inputs if factor.law.distribution.is_certain else ()
        walls = (*walls, *factor.law.bounds) if role is Role.OBSERVED else walls
        if any(unknown.changed & wall.unknowns for wall in walls):
            return False
    return True
