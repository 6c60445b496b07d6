"""Choosing what to sum or integrate out exactly, to leave as little as possible to estimate."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence

from gibbous.algebra.expressions import ZERO, Expr
from gibbous.derive.discrete.labels import groups_of, tabulated
from gibbous.derive.discrete.potentials import Untabulated
from gibbous.derive.target import TargetNode
from gibbous.distributions.declaration import Space
from gibbous.errors import listing
from gibbous.evidence.conjugate import ConjugateIntegral
from gibbous.model.binding import Binding, Role
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Stochastic
from gibbous.updates.gaussian.block import (
    GaussianIntegral,
    is_normal_given_the_rest,
    stays_quadratic,
)
from gibbous.updates.marginals.censored import CensoredMass
from gibbous.updates.marginals.finite import FiniteSum, MergedFiniteSum
from gibbous.updates.marginals.marginal import Marginal
from gibbous.updates.marginals.series import CountSeries
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined


class Reduction:
    """Some marginals that share no unknown, and the unknowns that are `left`.

    It takes out labels, counts and censored values if it `sums`, and then normal and conjugate
    unknowns if it `integrates`.
    """

    def __init__(self, binding: Binding, sums: bool = True, integrates: bool = True) -> None:
        self.model = model = BoundFactors(binding)
        sampled = (piece for role, piece in model.pieces if role is not Role.OBSERVED)
        self.left = [Unknown(TargetNode.of(piece), model) for piece in sampled]
        self.marginals: list[Marginal] = []
        if sums:
            self._sum_latent_data()
        if integrates:
            self._integrate()

    def _is_free(self, unknowns: Sequence[Unknown], beside_conjugates: bool = False) -> bool:
        """Say whether no marginal has a factor of these unknowns yet."""
        rivals = (x for x in self.marginals if not (beside_conjugates and _is_conjugate(x)))
        taken = {factor for x in rivals for factor in x.factors}
        return all(x in self.left and taken.isdisjoint(x.factors) for x in unknowns)

    def _take(self, marginal: Marginal) -> None:
        self.marginals.append(marginal)
        self.left = [x for x in self.left if x not in marginal.unknowns]

    def _sum_latent_data(self) -> None:
        groups = groups_of(tabulated(self.model).potentials)
        labels = ([x for x in self.left if x.name in group] for group in groups)
        for members in list(filter(None, labels)):
            for finite in (MergedFiniteSum, self._plain_sum):
                with contextlib.suppress(Declined, Untabulated):
                    if self._is_free(members):
                        self._take(finite(members))
        for unknown in sorted(self.left, key=_size, reverse=True):
            is_whole = sum(x.name == unknown.name for x in self.left) == 1
            if is_whole and not unknown.target.axes.loops and self._is_free([unknown]):
                with contextlib.suppress(Declined):
                    kind = CountSeries if unknown.target.space.is_discrete else CensoredMass
                    self._take(kind(unknown))

    def _plain_sum(self, members: Sequence[Unknown]) -> Marginal:
        return FiniteSum(members, self.model.readers({x.name for x in members}))

    def _integrate(self) -> None:
        """Take the largest first, with all that is jointly normal counting as one."""
        normal = self._jointly_normal()
        candidates = [*[normal] * bool(normal), *([x] for x in self.left)]
        for members in sorted(candidates, key=lambda xs: -sum(map(_size, xs))):
            with contextlib.suppress(Declined):
                if members is normal and self._is_free(members):
                    self._take(GaussianIntegral(members, keeps_constants=True))
                elif members is not normal and self._is_free(members, beside_conjugates=True):
                    others = [x for x in self.marginals if isinstance(x, ConjugateIntegral)]
                    self._take(ConjugateIntegral(members[0], others))

    def _jointly_normal(self) -> list[Unknown]:
        names: set[str] = set()
        for name in dict.fromkeys(x.name for x in sorted(self.left, key=_size, reverse=True)):
            pieces = [x for x in self.left if x.name == name]
            is_normal = self._is_free(pieces) and all(map(is_normal_given_the_rest, pieces))
            if is_normal and stays_quadratic(self.model, names, name):
                names.add(name)
        members = [x for x in self.left if x.name in names]
        return (
            members
            if sum(map(_size, members)) <= self.model.heuristics.max_gaussian_members
            else []
        )

    @property
    def size(self) -> int:
        """The number of elements that are left."""
        return sum(map(_size, self.left))

    @property
    def states(self) -> float:
        """The number of values that those elements can take together, which may be infinite."""
        ranges = ((x, self.model.facts.support(x.target.law)) for x in self.left)
        log_count = sum(
            _size(x) * math.log(y.upper - y.lower + 1) if y.is_integer else math.inf
            for x, y in ranges
        )
        return round(math.exp(log_count)) if log_count < 100 else math.inf

    @property
    def is_random(self) -> bool:
        """Say whether its rounding errors differ from one evaluation to the next."""
        return any(map(_is_conjugate, self.marginals))

    @property
    def description(self) -> str:
        """Say what is taken out, as in `z summed out and mu integrated out`."""
        clauses = []
        for verb, is_discrete in (("summed", True), ("integrated", False)):
            unknowns = (y for x in self.marginals for y in x.unknowns)
            names = [x.name for x in unknowns if x.target.space.is_discrete == is_discrete]
            clauses += [f"{listing(dict.fromkeys(names))} {verb} out"] * bool(names)
        return ", and ".join(clauses)

    def terms(self) -> Iterator[tuple[Stochastic, Expr]]:
        """Yield each factor, with the part of a row's log density that no marginal supplies."""
        model = self.model
        owners = {factor: x for x in self.marginals for factor in x.factors}
        priors = {y.target.statement for x in self.marginals for y in x.unknowns}
        for _, factor in model.pieces:
            owner = owners.get(factor)
            if isinstance(owner, FiniteSum):  # Its tables have `varying_density`.
                yield factor, model.constant_density(factor, is_stable=False)
            elif isinstance(owner, GaussianIntegral | CensoredMass):
                yield factor, ZERO
            elif factor in priors:  # Its conditional has no boundary correction either.
                yield factor, model.checked_density(factor)
            else:
                yield factor, model.row_density(factor)

    @property
    def obstacle(self) -> str:
        """Say why what is left cannot be given coordinates, if so."""
        for x in self.left:
            if x.is_partly_observed and x.target.space not in (Space.VECTOR, Space.COUNTS):
                return f"{x.name} is observed only in part"
        limit = self.model.heuristics.max_bridge_coordinates
        names = listing(dict.fromkeys(x.name for x in self.left))
        if self.size > limit:
            return f"{names} would leave {self.size:,} dimensions, and the limit is {limit:,}"
        return ""


def _size(unknown: Unknown) -> int:
    return len(unknown.positions)


def _is_conjugate(marginal: Marginal) -> bool:
    return isinstance(marginal, ConjugateIntegral)
