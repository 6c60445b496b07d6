"""Expressions as they read to a user who counts from 0. Statements themselves count from 1."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar, cast

from gibbous.algebra.expressions import (
    Array,
    Binder,
    Call,
    Counter,
    Domain,
    Expr,
    Loop,
    Number,
    Ref,
    operands,
)
from gibbous.algebra.rewrite import map_children, refs
from gibbous.algebra.sums import spread

E = TypeVar("E", bound=Expr)


def first_index(x: Expr) -> int:
    """Return 0 or 1, from which the language counts that an expression was written in."""
    return min((ref.span.first_index for ref in refs(x) if ref.span), default=1)


def as_written(x: E) -> E:
    """Renumber an expression to count as the language does that it was written in."""
    return cast(E, renumbered(x, 1 - first_index(x)))


def renumbered(x: Expr, drop: int) -> Expr:
    """Restate an expression for subscripts and counters that are all lower by `drop`.

    Its references lose their spans, so that it is never renumbered twice.
    """
    if not drop:
        return x
    match x:
        case Counter():
            return x + drop
        case Ref(name, indices, is_known):
            return Ref(name, tuple(place(index, drop) for index in indices), is_known)
        case Binder(domain, body):
            return replace(x, domain=passes(domain, drop), body=renumbered(body, drop))
        case Call(function, (Array() as array, *places)):
            return Call(function, (renumbered(array, drop), *(place(y, drop) for y in places)))
        case Call("equal" | "less" | "at_most", (a, b)):
            a, b = renumbered(a, drop), renumbered(b, drop)
            terms = [*operands("add", a), *operands("add", b)]
            compares_places = any(isinstance(term, Counter) for term in terms)
            if compares_places or (_has_constant_term(a) and _has_constant_term(b)):
                # As z + 1 = 3 is z = 2.
                a, b = min((a - drop, b - drop), (a, b), key=lambda y: y[0].size + y[1].size)
            return x.with_children([a, b])
    return map_children(x, lambda child: renumbered(child, drop))


def _has_constant_term(x: Expr) -> bool:
    return isinstance(operands("add", x)[-1], Number)


def place(index: Expr, drop: int) -> Expr:
    """Renumber a subscript or a limit of a loop, whose value is then lower by `drop`."""
    return spread(renumbered(index, drop) - drop) if drop else index


def passes(domain: Domain, drop: int) -> Domain:
    """Renumber the limits and the conditions of a domain."""
    loops = (Loop(x.counter, place(x.first, drop), place(x.last, drop)) for x in domain.loops)
    return Domain(tuple(loops), tuple(renumbered(test, drop) for test in domain.conditions))
