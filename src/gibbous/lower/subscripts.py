"""Checking subscripts that depend on unknowns. A load clamps them, but no draw may rest on that."""

from __future__ import annotations

from collections.abc import Iterator

from gibbous.algebra.expressions import (
    ONE,
    Binder,
    Call,
    Expr,
    Ref,
    all_of,
    call,
    ifelse,
    reduce,
)
from gibbous.algebra.printing import text
from gibbous.lower.frame import Frame
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Statement
from gibbous.model.store import Store


def check_subscripts(root: Frame, statement: Statement) -> None:
    """Check the subscripts in each row of a statement, unless ranges prove them right."""
    for ref, test in unproved_subscripts(statement, root.state.model):
        for frame in root.inner().each(statement.domain):
            cause = f"{{}} reads {text(ref)} with a subscript that the array does not have"
            cure = "Limit the unknowns in it, by their priors or with min(), max() and round()."
            root.state.fail_if(~frame.test(test), frame.row, statement, cause, cure)


def unproved_subscripts(statement: Statement, model: BoundFactors) -> Iterator[tuple[Ref, Expr]]:
    """Yield each reference whose subscripts may be out of range, with a test of them."""
    for ref, whole in dict.fromkeys(y for x in statement.inputs for y in _tests(x, model.store)):
        if (test := model.facts.simplify(whole, (statement.domain,))) != ONE:
            yield ref, test


def _tests(x: Expr, store: Store) -> Iterator[tuple[Ref, Expr]]:
    if not x.unknowns:
        return
    match x:
        case Ref(name, indices):
            ends = ((k, store.shape(name)[axis]) for axis, k in enumerate(indices) if k.unknowns)
            yield x, all_of(y for k, n in ends for y in (k >= 1, k <= n, call("is_integer", k)))
        case Binder(domain, body):
            yield from ((ref, reduce("and", domain, test)) for ref, test in _tests(body, store))
            return
        case Call("ifelse", (choice, yes, no)):
            yield from _tests(choice, store)
            yield from ((ref, ifelse(choice, test, 1)) for ref, test in _tests(yes, store))
            yield from ((ref, ifelse(choice, 1, test)) for ref, test in _tests(no, store))
            return
    for child in x.children:
        yield from _tests(child, store)
