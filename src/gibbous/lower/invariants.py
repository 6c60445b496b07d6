"""Loop-invariant code motion: finding what a loop need not compute again in each pass."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from gibbous.algebra.expressions import Array, Binder, Call, Counter, Expr, Number, Ref
from gibbous.algebra.rewrite import walk
from gibbous.lower.forms import Forms
from gibbous.primitives import ARITHMETIC, PRIMITIVES, TESTS


def is_costly(x: Expr) -> bool:
    """Say whether an expression has a loop, or a call of more than a few instructions."""
    return any(
        isinstance(node, Binder) or is_costly_call(node) for node in walk(x) if node.unknowns
    )


def is_costly_call(x: Expr) -> bool:
    """Say whether a node is a call that takes more than a few instructions."""
    match x:
        case Call("pow", (_, Number(exponent))):
            return exponent < 0 or not exponent.is_integer()
    return isinstance(x, Call) and x.function not in ARITHMETIC


def is_branch(x: Expr) -> bool:
    """Say whether a node is an `ifelse` that the data decide, and is worth a jump."""
    match x:
        case Call("ifelse", (test, yes, no)):
            return not test.unknowns and (is_costly(yes) or is_costly(no))
    return False


def is_block(x: Expr) -> bool:
    """Say whether a node's value is a vector or a matrix."""
    match x:
        case Call(function, (Array(),)):
            return PRIMITIVES[function].keeps_shape
    return False


def invariant_parts(
    x: Expr,
    can_move: Callable[[Expr], bool],
    forms: Forms,
    bound: frozenset[Counter] = frozenset(),
    is_exact: bool = False,
) -> Iterator[Expr]:
    """Yield the largest parts that can move out of a loop over the `bound` counters.

    Terms or factors that can move together are bracketed, and `forms` gets the bracketed form.
    Under a test, a subscript or `floor`, where rounding matters, the order of operations is left
    alone.
    """

    def moves(part: Expr) -> bool:
        return not part.counters & bound and can_move(part)

    if not x.unknowns:
        return
    is_divisor = isinstance(x, Call) and x.function == "pow"
    if moves(x) and not isinstance(x, Array) and not (is_exact and is_divisor):
        yield x
        return
    written, x = x, forms[x]
    match x:
        case Call("add" | "multiply" as function, parts) if not is_exact:
            moving = tuple(filter(moves, parts))
            if len(moving) > 1 and any(part.unknowns for part in moving):
                staying = (part for part in parts if not moves(part))
                x = forms[written] = Call(function, (Call(function, moving), *staying))
        case Call(function, (Array() as array, *_)) if moves(array):
            yield Call(function, (array,))
            return
        case Call(function, _):
            is_exact |= function in TESTS or function == "floor"
        case Ref():
            is_exact = True
        case Binder(domain):
            bound |= domain.counters
    for child in x.children:
        yield from invariant_parts(child, can_move, forms, bound, is_exact)


def sole_reference(x: Expr, counters: frozenset[Counter]) -> Ref | None:
    """Return the one unknown element through which x depends on some counters, if any."""
    if isinstance(x, Ref):
        return x if x.indices and not x.is_known else None
    if not isinstance(x, Call):
        return None
    references = {
        sole_reference(part, counters) for part in x.arguments if part.counters & counters
    }
    return references.pop() if len(references) == 1 else None
