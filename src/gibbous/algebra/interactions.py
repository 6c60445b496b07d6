"""Which unknowns share a term of a sum, once it is multiplied out."""

from __future__ import annotations

import functools

from gibbous.algebra.expressions import Call, Expr, Number, Reduce

Groups = list[frozenset[str]]

_MAX_GROUPS = 2_000  # Past this, a product counts as one term.


def interactions(x: Expr) -> Groups:
    """List the groups of unknown arrays that share a term of an expression.

    For example, (x + y) log z ties x to z and y to z, but not x to y.
    """
    match x:
        case Call("add", terms):
            return list(dict.fromkeys(group for term in terms for group in interactions(term)))
        case Call("multiply", factors):
            return functools.reduce(_times, map(interactions, factors))
        case Call("pow", (base, Number(2.0))):
            return _times(groups := interactions(base), groups)
        case Reduce(_, body, "add"):
            return interactions(body)
    return [x.unknowns]


def _times(left: Groups, right: Groups) -> Groups:
    if len(left) * len(right) > _MAX_GROUPS:
        return [frozenset().union(*left, *right)]
    return list(dict.fromkeys(a | b for a in left for b in right))


def largest(groups: Groups) -> Groups:
    """Drop the groups that are empty, repeated, or part of another."""
    distinct = list(dict.fromkeys(filter(None, groups)))
    return [group for group in distinct if not any(group < other for other in distinct)]
