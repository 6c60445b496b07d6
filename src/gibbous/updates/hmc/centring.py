"""Centring the covariates of a gradient block that lie far from 0, such as years.

The slope of such a covariate is so correlated with the intercept that rounding spoils the Hessian.
So the coordinates are sheared: α + β x is written (α + β x̄) + β (x - x̄), which keeps volumes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from gibbous.algebra.expressions import Counter, Expr, Ref
from gibbous.algebra.rewrite import substitute, transform
from gibbous.derive.gaussian.quadratic import Product, predictors
from gibbous.distributions.continuous import NORMAL
from gibbous.model.factors import BoundFactors
from gibbous.model.sparse.elimination import TooWide
from gibbous.model.statements import Stochastic
from gibbous.model.tables import Integers
from gibbous.updates.gaussian.shear import Shear, has_shifted_data
from gibbous.updates.hmc.coordinates import BlockMember
from gibbous.updates.hmc.effects import Effect
from gibbous.updates.selection.gram import Gram
from gibbous.updates.unknown import positions_by_array


def centred(
    members: Sequence[BlockMember], places: Sequence[Integers]
) -> tuple[list[BlockMember], Shear | None]:
    """Return the members in the coordinates that centring needs, and the shear among their places.

    It is for the smallest arrays whose elements can be their own coordinates. The intercept may be
    the mean of some effects, as in `a[g[i]] + b * year[i]`, so it is also looked for behind those.
    """
    model = members[0].unknown.model
    if not has_shifted_data(model.store):
        return list(members), None
    arrays = positions_by_array([x.unknown for x in members])
    for name in {x.unknown.name for x in members if not x.between_walls().is_identity}:
        del arrays[name]
    names = sorted(arrays, key=lambda name: len(arrays[name]))
    totals = np.cumsum([len(arrays[name]) for name in names])
    max_count = model.heuristics.max_centred_coefficients
    arrays = {x: arrays[x] for x, n in zip(names, totals, strict=True) if n <= max_count}
    pairs = list(zip(members, places, strict=True))
    place = [k for name in arrays for x, at in pairs if x.unknown.name == name for k in at]
    effects = {x.unknown.name: x.unknown.target.statement for x in members if _is_plain_effect(x)}
    options = [(x, _shear(model, arrays, x)) for x in (({}, effects) if effects else ({},))]
    carried, shear = max(options, key=lambda x: len(set(x[1].sources)) if x[1] else 0)
    if not shear:
        return list(members), None
    shear = Shear(np.array(place)[shear.targets], np.array(place)[shear.sources], shear.factors)
    moved = [x.between_walls() if np.isin(at, shear[:2]).any() else x for x, at in pairs]
    for k, x in enumerate(moved):
        if isinstance(x, Effect) and x.unknown.name in carried:
            moved[k] = x.effects.standardised(x.unknown, is_relative=True)
    return moved, shear


def _is_plain_effect(member: BlockMember) -> bool:
    """Say whether one statement, such as `a[j] ~ dnorm(mu, tau)`, defines a whole array."""
    unknown = member.unknown
    return (
        member.is_standardised
        and len(unknown.model.store.definitions[unknown.name]) == 1
        and all(isinstance(x, Counter) for x in unknown.target.element.indices)
        and unknown.name not in unknown.target.law.arguments[0].unknowns
    )


def _shear(
    model: BoundFactors, arrays: dict[str, Integers], carried: dict[str, Stochastic]
) -> Shear | None:
    if not (squares := [*_design(model, arrays, carried)]):
        return None
    try:
        is_plain = np.ones(sum(map(len, arrays.values())), bool)
        return Gram(squares, arrays, model.store, is_plain).shear
    except TooWide:
        return None


def _design(
    model: BoundFactors, arrays: dict[str, Integers], carried: dict[str, Stochastic]
) -> Iterator[Product]:
    """Yield the model's linear predictors, with each carried effect replaced by its mean."""

    def replaced(x: Expr, seen: frozenset[str] = frozenset()) -> Expr:
        if not isinstance(x, Ref) or x.name not in carried.keys() - seen or x.is_known:
            return x
        prior, within = carried[x.name], seen | {x.name}
        mean = transform(prior.law.arguments[0], lambda y: replaced(y, within))
        return substitute(mean, dict(zip(prior.element.indices, x.indices, strict=True)))

    for factor in model.readers([*arrays, *carried]):
        arguments = factor.law.arguments
        if factor.law.distribution is NORMAL and factor.name in arrays and arguments[0].unknowns:
            arguments = (factor.element - arguments[0],)
        if factor.name not in carried:
            yield from predictors(
                [transform(x, replaced) for x in arguments], factor.domain, arrays
            )
