"""Trying a bare density at many points: it must be real, not negative, and proper."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gibbous.algebra.expressions import ONE, Domain, Expr, all_of, reduce
from gibbous.algebra.rewrite import substitute
from gibbous.derive.checks.tails import POINT, divergence
from gibbous.derive.conditional import FullConditional
from gibbous.derive.families import DRAWN
from gibbous.derive.target import TargetNode
from gibbous.errors import GibbousError, Span
from gibbous.model.binding import Role
from gibbous.model.evaluation.batch import Batch, cost_of, joint_log_density
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Stochastic
from gibbous.model.tables import Floats

_MAX_POINTS = 4_000
_MAX_VALUES = 2_000_000  # Points times the size of the model.
_TAIL_STATES = 12
_NEIGHBOURS = 3  # Of each variable, that are integrated out in turn.
_PLAUSIBLE = 50.0  # Tails are tried only at points within this of the best log density.

# A value that must not be negative anywhere in a domain, and the cause and place if it is.
Doubt = tuple[Expr, Domain, str, Span]


class Probe:
    """Tests a density at points spread over its supports, at every scale from 1e-6 to 1e6.

    The points come from a fixed seed.
    """

    def __init__(self, model: BoundFactors, span: Span) -> None:
        self._model, self._span, store = model, span, model.store
        size = cost_of(model)
        count = min(max(_MAX_VALUES // size, 2), _MAX_POINTS)
        self._variables = [x for role, x in model.pieces if role is Role.UNKNOWN]
        self._factors = [x for role, x in model.pieces if role is Role.OBSERVED]
        generator, batch = np.random.default_rng(0), Batch(store, {}, count)
        ordered = (x for step in model.binding.steps for x in step.statements)
        for x in (x for x in ordered if not x.element.is_known and isinstance(x, Stochastic)):
            lower, upper = (batch.evaluate(bound, x.domain) for bound in x.law.bounds)
            values = _between(lower, upper, x.law.distribution.space.is_discrete, generator)
            batch = batch.having(x.name, values.reshape(count, *store.shape(x.name)))
        self.use(batch.states)

    def use(self, states: Mapping[str, Floats]) -> None:
        """Keep the states that meet every condition."""
        batch = Batch(self._model.store, states, len(next(iter(states.values()))))
        pieces = self._model.pieces
        self._holds = {x: batch.evaluate(_conditions(x))[:, 0] != 0 for _, x in pieces}
        self.points = batch.take(np.flatnonzero(np.all(list(self._holds.values()), axis=0)))

    def check(self, doubts: Iterable[Doubt]) -> None:
        """Raise an error if the density is negative, undefined, nowhere positive or improper."""
        if not self.points.count:
            strictest = min(self._holds, key=lambda statement: self._holds[statement].sum())
            cause = "the support is empty: no point was found that meets this and all the rest"
            cure = "Check the conditions against each other and against the supports."
            raise GibbousError(cause, strictest.span, cure)
        self._check_values(doubts)
        self._check_proper(self._plausible())

    def _check_values(self, doubts: Iterable[Doubt]) -> None:
        for value, domain, cause, span in doubts:
            self._refuse((self.points.evaluate(value, domain) < 0).any(axis=1), cause, value, span)
        for x in self._factors:
            values = self.points.evaluate(value := x.law.log_density(x.node), x.domain)
            # Far out, a harmless overflow can also make one.
            is_undefined = np.isnan(values).any(axis=1) & self._is_moderate(value)
            self._refuse(is_undefined, "the density is not a number", value, x.span)
            if np.isposinf(values).any(axis=1).all():
                self._refuse(values[:, 0] == values[:, 0], "the density is infinite", value, x.span)

    def _is_moderate(self, x: Expr) -> NDArray[np.bool_]:
        states = (self.points.states[name].reshape(self.points.count, -1) for name in x.unknowns)
        return np.asarray(np.all([abs(values).max(axis=1) < 20 for values in states], axis=0))

    def _refuse(self, faults: ArrayLike, cause: str, x: Expr, span: Span) -> None:
        if (rows := np.flatnonzero(faults)).size:
            sizes = (abs(np.log(abs(self.points.states[n][rows]) + 0.1)) for n in x.unknowns)
            plainest = np.argmin(sum(s.reshape(len(rows), -1).sum(axis=1) for s in sizes))
            place = self.points.describe(int(rows[plainest]), x.unknowns)
            cure = "Check the formula and the data, or narrow the supports to where it holds."
            raise GibbousError(f"{cause} {f'at {place}' if place else 'everywhere'}", span, cure)

    def _plausible(self) -> Batch:
        values = self.points.evaluate(joint_log_density(self._model))[:, 0]
        values[~np.isfinite(values)] = -math.inf
        if not (rows := np.flatnonzero(values > values.max() - _PLAUSIBLE)).size:
            cause = "the support is empty: the density is 0 at every point that was tried"
            raise GibbousError(cause, self._span, "Check the formula and the data.")
        return self.points.take(rows[:_TAIL_STATES])

    def _check_proper(self, states: Batch) -> None:
        model, targets = self._model, map(_first_element, self._variables)
        conditionals = [
            FullConditional(x, model, model.readers([x.element.name]))
            for x in targets
            if model.store.root.under(x.domain).size
        ]
        for conditional in conditionals:
            self._check_tails(conditional, None, states)
        scalars = [x for x in conditionals if not x.target.element.indices]
        for conditional in scalars:
            read = conditional.log_density.unknowns
            for other in [x for x in scalars if x.target.element.name in read][:_NEIGHBOURS]:
                self._check_tails(conditional, other, states)

    def _check_tails(
        self, conditional: FullConditional, summed: FullConditional | None, states: Batch
    ) -> None:
        """Test the tails of a full conditional, perhaps with a neighbour integrated out."""
        target = conditional.target
        parts: Sequence[Expr] = [
            conditional.collected_log_density(),
            all_of(conditional.support.restrictions),
            *conditional.support.bounds,
        ]
        what = f"the conditional of {target.label} is improper"
        if summed:
            match, other = summed.match, summed.target.element
            if not match or match.is_truncated or match.value != DRAWN:
                return
            if any(other.name in x.unknowns for x in parts[1:]):
                return
            parts = [parts[0] - match.law.log_density(other), *parts[1:]]
            what = f"the density is improper: with {other.name} integrated out"
        moved: dict[Expr, Expr] = {target.value(): POINT, target.element: POINT}
        density, inside, lower, upper = (substitute(target.with_offsets(x), moved) for x in parts)
        is_integer = target.space.is_discrete
        if tail := divergence(density, inside, (lower, upper), is_integer, states, bool(summed)):
            given = states.describe(tail.state, density.unknowns) if not summed else ""
            cause = f"{what}{', it' if summed else ': it'} has infinite mass as {target.label} "
            cause += f"goes to {tail.place}{f', given {given}' * bool(given)}"
            cure = f"Check the signs and the constants, or narrow the support of {target.label}."
            blamed = [x for x in self._model.readers([target.element.name]) if x in self._factors]
            raise GibbousError(cause, blamed[0].span if len(blamed) == 1 else self._span, cure)


def _first_element(statement: Stochastic) -> TargetNode:
    return TargetNode.of(statement).pinned({loop.counter: ONE for loop in statement.domain.loops})


def _conditions(x: Stochastic) -> Expr:
    return reduce("and", x.domain, all_of(c.test for c in x.law.conditions(x.node)))


def _between(lower: Floats, upper: Floats, is_integer: bool, rng: np.random.Generator) -> Floats:
    shape = lower.shape
    scale = 10 ** (rng.uniform(-1, 1, (len(lower), 1)) * rng.choice([1, 2, 6], (len(lower), 1)))
    size, share = scale * rng.exponential(size=shape), rng.uniform(size=shape)
    upper = upper + is_integer
    with np.errstate(invalid="ignore"):
        near_an_end = np.where(share < 0.5, size, 1) / (1 + size)
        share = np.where(rng.uniform(size=shape) < 0.5, share, near_an_end)
        values = np.where(np.isinf(upper), lower + size, lower + share * (upper - lower))
        free = np.where(np.isinf(upper), np.where(share < 0.5, size, -size), upper - size)
    values = np.where(np.isinf(lower), free, values)
    return np.floor(values) if is_integer else values
