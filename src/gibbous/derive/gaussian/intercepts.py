"""Finding the intercept of a linear predictor, under any likelihood."""

from __future__ import annotations

from typing import NamedTuple

from gibbous.algebra.expressions import Call, Expr, Ref, add, reduce
from gibbous.algebra.intervals import Interval
from gibbous.algebra.rewrite import walk
from gibbous.distributions.declaration import Space
from gibbous.model.binding import Role
from gibbous.model.factors import BoundFactors


class Intercept(NamedTuple):
    """One unbounded unknown, and the sum over some rows of the terms that are added to it."""

    element: Ref
    sum_of_rest: Expr  # It does not depend on the intercept.
    rows: int


def intercept_beside(name: str, model: BoundFactors) -> Intercept | None:
    """Find an intercept that is added to terms which depend on an array."""
    laws = [(x.name, x.law) for role, x in model.pieces if role is not Role.OBSERVED]
    unbounded = {x for x, _ in laws} - {
        x
        for x, law in laws
        if law.distribution.space is not Space.REAL or model.facts.support(law) != Interval()
    }
    for factor in model.readers([name]):
        for x in (y for argument in factor.law.arguments for y in walk(argument)):
            is_sum = isinstance(x, Call) and x.function == "add"
            for term in x.children if is_sum and x.counters <= factor.domain.counters else ():
                if not isinstance(term, Ref) or term.counters or term.unknowns != {term.name}:
                    continue
                rest = add(*(y for y in x.children if y is not term))
                read = model.with_indirect_inputs(rest.unknowns)
                if term.name in unbounded - read and name in read:
                    rows = model.store.table(factor).size
                    return Intercept(term, reduce("add", factor.domain, rest), rows)
    return None
