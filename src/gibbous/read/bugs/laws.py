"""From what stands right of `~` to a law."""

from __future__ import annotations

from typing import Any

from gibbous.algebra.expressions import INFINITY, Expr, add
from gibbous.algebra.rewrite import over, shape_of
from gibbous.distributions import DISTRIBUTIONS
from gibbous.distributions.beyond_bugs import FROM_ZERO
from gibbous.distributions.constraints import SUM
from gibbous.distributions.continuous import FLAT, UNIFORM
from gibbous.distributions.declaration import Distribution
from gibbous.distributions.from_gamma import SHIFTED_F, F
from gibbous.distributions.law import Law
from gibbous.distributions.urns import HYPERGEOMETRIC
from gibbous.errors import GibbousError
from gibbous.read.bugs.expressions import ExpressionReader
from gibbous.read.bugs.left_out import unknown_name
from gibbous.read.bugs.syntax import Tree


def read_law(node: Tree, bounds: Any, reader: ExpressionReader) -> tuple[Law, tuple[Expr, ...]]:
    """The law, and the shape of what it defines."""
    name, *given = node.children
    distribution = DISTRIBUTIONS.get(name)
    if distribution is None:
        raise unknown_name("distribution", reader.span(name), DISTRIBUTIONS)
    if not reader.source.first_index:
        distribution = FROM_ZERO.get(distribution, distribution)
    if distribution is F and len(given) == len(SHIFTED_F.parameters):
        distribution = SHIFTED_F
    if distribution is SUM and given:
        arguments, shape = _total(node, reader)
    else:
        parameters = distribution.written_parameters
        reader.check_count(node, len(parameters), distribution.signature)
        values = [reader.with_rank(x, p.rank) for x, p in zip(given, parameters, strict=True)]
        if distribution is HYPERGEOMETRIC and reader.dialect == "bugs":
            marked, drawn, everything, odds = values
            values = [marked, everything - marked, drawn, odds]
        arguments, shape = reader.shapes(node).arguments(distribution, values)
    if bounds is None or not any(bounds.children[1:]):
        return Law(distribution, arguments), shape
    return _bounded(distribution, arguments, bounds, reader), shape


def _total(node: Tree, reader: ExpressionReader) -> tuple[tuple[Expr, ...], tuple[Expr, ...]]:
    """`dsum` of arrays gives an array: the statement turns its axes into loops."""
    name, *given = node.children
    shapes, parts = reader.shapes(node), [reader.read(x) for x in given]
    if name == "sum":
        return (add(*(over("add", part) for part in parts)),), ()
    total = shapes.squeezed(shapes.elementwise(add, *parts))
    return (total,), shape_of(total)


def _bounded(
    distribution: Distribution, arguments: tuple[Expr, ...], bounds: Tree, reader: ExpressionReader
) -> Law:
    form, first, second = bounds.children
    is_censored = form == "C" or (form == "I" and reader.dialect == "bugs")
    if distribution.space.rank or (distribution.log_tails is None and distribution is not FLAT):
        cause = f"{distribution.name} cannot be {'censored' if is_censored else 'truncated'}"
        cure = "Remove the bounds, or state them by observing a dinterval."
        raise GibbousError(cause, reader.span(bounds), cure)
    lower = reader.with_rank(first, 0) if first else -INFINITY
    upper = reader.with_rank(second, 0) if second else INFINITY
    if distribution is FLAT and first and second and not is_censored:
        return Law(UNIFORM, (lower, upper))
    # A flat density on a half line has no mass to divide by.
    return Law(distribution, arguments, lower, upper, is_censored or distribution is FLAT)
