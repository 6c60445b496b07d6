"""Each member of a gradient block as a function of free coordinates, with its log Jacobian.

A normal effect whose scale also moves is neither centred nor non-centred. It is standardised by its
prior and by a normal stand-in for its likelihood, which warm-up fits. So the coordinate keeps much
the same spread whatever the scale is, with strong data and with weak, and no funnel is left.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from gibbous.algebra.expressions import (
    ONE,
    ZERO,
    Array,
    Expr,
    Number,
    Ref,
    equal,
    ifelse,
    log,
)
from gibbous.algebra.rewrite import at
from gibbous.derive.gaussian.precisions import with_finite_precision
from gibbous.distributions.bijectors import (
    ARRAY_NOISE,
    ELEMENT_NOISE,
    FOR_SPACE,
    Bijector,
    Walls,
    for_bounds,
)
from gibbous.distributions.continuous import NORMAL
from gibbous.distributions.declaration import Space
from gibbous.lanes import elementary, random
from gibbous.lanes.arrays import cholesky_factor
from gibbous.lanes.random import Stream
from gibbous.lower.frame import Frame
from gibbous.model.statements import Deterministic
from gibbous.primitives.record import TINY
from gibbous.updates.unknown import Unknown

# Arrays of the compiler's own, with an element for each coordinate.
FREE = "#coordinates"
CURVATURE, PULL = "#curvature", "#pull"  # The stand-in is pull u - curvature u² / 2.
PRIOR_MEAN, PRIOR_PRECISION = "#prior mean", "#prior precision"
UNANCHORED = "#unanchored"  # It is 1 where a node of a long recursion follows its mean after all.
OWN_ARRAYS = (FREE, UNANCHORED, CURVATURE, PULL, PRIOR_MEAN, PRIOR_PRECISION)
PLACE_SUFFIX = "#place"
# A workspace that is 1 once a chain has been in a place so narrow that single updates would stall.
NARROW = "has been narrow"
# The ratio of an effect's mean to its prior's standard deviation: where that is narrow, and where
# the state holds only four digits of the effect's distance from its mean.
_NARROW, _LOST = 1e7, 1e12
_DEEPEST_RECURSION = 12


@dataclass(frozen=True, eq=False)
class Coordinates:
    """`value` and `free` are for one element, and `log_jacobian` is for one node.

    That of a standardised effect includes the log density of its prior.
    """

    unknown: Unknown
    value: Expr
    free: Expr | None
    log_jacobian: Expr = ZERO
    is_standardised: bool = False
    is_anchored: bool = False
    is_relative: bool = False  # Whether the stand-in is for the effect's distance from its mean.

    def between_walls(self) -> Coordinates:
        """Make a number that `has_walls` its own coordinate, so that it can be sheared."""
        if not has_walls(self.unknown):
            return self
        return _through(Walls(*self.unknown.target.law.bounds), self.unknown)

    def relative_to_mean(self) -> Coordinates:
        return _standardised(self.unknown, self.is_anchored, is_relative=True)

    @property
    def is_identity(self) -> bool:
        return self.free == self.unknown.target.element

    @property
    def statement(self) -> Deterministic:
        own = self.unknown.target
        value = Array(own.axes, self.value) if own.axes.loops else self.value
        return Deterministic(own.span, own.domain, own.element, own.axes, value=value)

    def emit_free(self, root: Frame, stream: Stream) -> None:
        """From the state to the coordinates."""
        target = self.unknown.target
        for row in root.inner().each(target.domain):
            row.code.is_hot = False
            if self.free is None:
                _emit_cholesky(row, self.unknown, stream)
                continue
            if ARRAY_NOISE.name in self.free.unknowns:
                row = row.given(ARRAY_NOISE, random.normal(stream))
            for frame in row.each(target.axes):
                if ELEMENT_NOISE.name in self.free.unknowns:
                    frame = frame.given(ELEMENT_NOISE, random.normal(stream))
                frame.write(_at(FREE, self.unknown), frame.real(self.free))
            if self.is_standardised:
                self._emit_prior(row, stream)

    def _emit_prior(self, row: Frame, stream: Stream) -> None:
        """Save its parameters, and redraw a coordinate that rounding has erased from the state.

        The likelihood is flat over so narrow a prior, so the coordinate is standard normal.
        """
        code, (mean, precision) = row.code, row.reals(*_prior(self.unknown))
        row.write(_at(PRIOR_MEAN, self.unknown), mean)
        row.write(_at(PRIOR_PRECISION, self.unknown), precision)
        square, narrow = mean * mean * precision, code.workspace(1, NARROW)
        with code.when((square > _NARROW**2).any(), likely=False):
            narrow[0] = (square > _NARROW**2).select(1.0, narrow[0])
            free, is_lost = _at(FREE, self.unknown), square > _LOST**2
            if self.is_anchored:
                is_lost &= row.inner().real(_at(UNANCHORED, self.unknown)) > 0.0
            drawn = random.normal(stream.only(is_lost))
            row.write(free, is_lost.select(drawn, row.inner(changed=[FREE]).real(free)))


def has_walls(unknown: Unknown) -> bool:
    """Say whether it is a number with fixed bounds on either side of 0, as a coefficient may be."""
    law = unknown.target.law
    values = unknown.model.facts.support(law)
    is_fixed = unknown.target.space is Space.REAL and not any(x.unknowns for x in law.bounds)
    return is_fixed and -np.inf < values.lower < 0 < values.upper < np.inf


def _at(name: str, unknown: Unknown) -> Ref:
    element = unknown.target.element
    return Ref(name, (Ref(element.name + PLACE_SUFFIX, element.indices, is_known=True),))


def coordinates_of(
    unknown: Unknown, moving: Collection[str], summed: Collection[str]
) -> Coordinates:
    """`moving` are the arrays that change with the block.

    Coordinates never depend on labels that are `summed` out. Those were drawn given the members, so
    a move that they chose would not leave the marginal density as it is.
    """
    target = unknown.target
    if target.space in FOR_SPACE:
        is_free = is_free_element(unknown) if target.space.rank == 1 else ONE
        bijector = FOR_SPACE[target.space](is_free)
        x, t = (Array(target.axes, body) for body in (target.element, _at(FREE, unknown)))
        maps = bijector.constrain(t), bijector.unconstrain(x), bijector.log_jacobian(t)
        return Coordinates(unknown, *maps)
    law, steps = target.law, unknown.model.binding.steps
    step = next(x for x in steps if any(s.span == target.span for s in x.statements))
    # Along a long recursion, each coordinate would move every later node.
    is_recursive = step.spread(np.zeros(step.starts[-1]), rise=1).max() > _DEEPEST_RECURSION
    if law.distribution is NORMAL and not law.is_bounded:
        mean, precision = law.arguments
        read = unknown.model.with_indirect_inputs(precision.unknowns)
        is_labelled = not (mean.unknowns | precision.unknowns).isdisjoint(summed)
        chained = {s.name for s in step.statements} if is_recursive else set()
        if not (is_labelled or precision.unknowns.isdisjoint(moving) or read & chained):
            return _standardised(unknown, is_recursive)
    values = unknown.model.facts.support(law)
    lower, upper = (
        own
        if own.unknowns and own.unknowns.isdisjoint(summed) and not is_recursive
        else _fixed_bound(own, end, unknown)
        for own, end in zip(law.bounds, (values.lower, values.upper), strict=True)
    )
    return _through(for_bounds(lower, upper), unknown)


def _prior(unknown: Unknown) -> tuple[Expr, ...]:
    """Return the mean and the precision of a normal effect."""
    return with_finite_precision(unknown.target.statement, unknown.model).law.arguments


def _standardised(unknown: Unknown, is_anchored: bool, is_relative: bool = False) -> Coordinates:
    """A node of a long recursion is only scaled, about an anchor: its posterior mean.

    That cannot reach a scale near 0, so warm-up drops the anchors if the scale may go there.
    """
    (mean, precision), t, pull = _prior(unknown), _at(FREE, unknown), _at(PULL, unknown)
    whole = precision + _at(CURVATURE, unknown)
    # The deviation is not a difference of the effect and its mean, which may be equal as doubles.
    pull_at_mean = pull if is_relative else pull - _at(CURVATURE, unknown) * mean
    shift = ZERO if is_anchored else pull_at_mean / whole
    centre, deviation = mean + shift, shift + t * whole**-0.5
    if is_anchored:
        follows = _at(UNANCHORED, unknown) > 0
        centre = ifelse(follows, centre, pull)
        deviation = ifelse(follows, deviation, unknown.target.element - mean)
    value, free = centre + t * whole**-0.5, (unknown.target.element - centre) * whole**0.5
    log_density = (log(precision) - log(whole) - precision * deviation**2) / 2
    return Coordinates(unknown, value, free, log_density, True, is_anchored, is_relative)


def _through(bijector: Bijector, unknown: Unknown) -> Coordinates:
    x, t = unknown.target.element, _at(FREE, unknown)
    maps = bijector.constrain(t), bijector.unconstrain(x), bijector.log_jacobian(t)
    return Coordinates(unknown, *maps)


def _fixed_bound(own: Expr, overall: float, unknown: Unknown) -> Expr:
    if not own.unknowns and np.isfinite(unknown.table.evaluate(own)).all():
        return own
    return Number(0.0 if overall == TINY else overall)


def is_free_element(unknown: Unknown) -> Expr:
    """For a vector: the test that an element is not pinned at 0."""
    target = unknown.target
    is_free = at(target.law.is_free, target.axes.loops[0].counter)
    return unknown.model.facts.simplify(is_free, (target.domain, target.axes))


def _emit_cholesky(row: Frame, unknown: Unknown, stream: Stream) -> None:
    target = unknown.target
    factor = cholesky_factor(*row.values(target.node)).memory
    j, k = target.axes.indices
    for frame, position in row.entries(target.axes):
        entry = frame.test(j < k).select(random.normal(stream), factor[position])
        frame.write(
            _at(FREE, unknown), frame.test(equal(j, k)).select(elementary.log(entry), entry)
        )
