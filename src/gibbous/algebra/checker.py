"""What holds of every expression that a pass gives. The tests check it after each pass."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gibbous.algebra.expressions import IDENTITIES, Array, Binder, Call, Counter, Domain, Expr, Ref
from gibbous.algebra.printing import text
from gibbous.algebra.sums import Scope
from gibbous.primitives import PRIMITIVES


class MalformedExpression(Exception):
    """A pass has broken a rule of the algebra. That is a bug in gibbous, and not in a model."""


def check(expressions: Iterable[Expr], scope: Scope, has_fixed_limits: bool = True) -> None:
    """Raise `MalformedExpression` unless some expressions and their domains are well formed.

    Until a model's unknowns are marked, its limits cannot be told to be fixed.
    """
    checker = _Checker(has_fixed_limits)
    bound: frozenset[Counter] = frozenset()
    for domain in scope:
        for fault in checker.of_domain(domain, bound):
            raise MalformedExpression(f"{fault}, in the loops around an expression")
        bound |= domain.counters
    for x in expressions:
        for fault in checker.faults(x, bound, may_be_array=True):
            raise MalformedExpression(f"{fault}, in {text(x)}")


class _Checker:
    """Finds the ways in which expressions break the rules of the algebra."""

    def __init__(self, has_fixed_limits: bool) -> None:
        self._has_fixed_limits = has_fixed_limits
        self._seen: set[tuple[Expr, frozenset[Counter]]] = set()
        self._ranks: dict[str, int] = {}

    def of_domain(self, domain: Domain, bound: frozenset[Counter]) -> Iterator[str]:
        if len(domain.counters) < len(domain.loops):
            yield "two loops have the same counter"
        for loop in domain.loops:
            for limit in (loop.first, loop.last):
                if self._has_fixed_limits and limit.unknowns:
                    yield f"the limit {text(limit)} reads an unknown"
                yield from self.faults(limit, bound)
            bound |= {loop.counter}
        for condition in domain.conditions:
            yield from self.faults(condition, bound)

    def faults(
        self, x: Expr, bound: frozenset[Counter], may_be_array: bool = False
    ) -> Iterator[str]:
        if isinstance(x, Array) and not may_be_array:
            yield f"the array {text(x)} stands for a number"
        if (x, bound) in self._seen:  # A shared part is looked at once.
            return
        self._seen.add((x, bound))
        match x:
            case Counter(name) if x not in bound:
                yield f"the counter {name} is free"
            case Ref(name, indices) if "#" not in name:
                if self._ranks.setdefault(name, len(indices)) != len(indices):
                    yield f"{name} has two different numbers of subscripts"
            case Call(function) if function not in PRIMITIVES and function not in IDENTITIES:
                yield f"there is no function {function}"
            case Binder(domain, body):
                yield from self.of_domain(domain, bound)
                yield from self.faults(body, bound | domain.counters)
                return
        primitive = PRIMITIVES.get(x.function) if isinstance(x, Call) else None
        takes_array = bool(primitive and primitive.rank)
        for k, child in enumerate(x.children):
            yield from self.faults(child, bound, may_be_array=takes_array and k == 0)
