"""Forms of an expression that have the same value and take less to compute."""

from __future__ import annotations

import itertools

from gibbous.algebra.expressions import (
    ONE,
    Call,
    Expr,
    Number,
    add,
    exp,
    ifelse,
    log,
    multiply,
    operands,
)
from gibbous.algebra.sums import spread
from gibbous.model.facts import Facts

_WORTH_SHARING = frozenset({"log", "log_phi", "phi", "lgamma", "softplus", "log1p", "exp"})


class Forms:
    """Maps each expression to the form in which it is computed. Code motion may set another."""

    def __init__(self, facts: Facts, chosen: dict[Expr, Expr] | None = None) -> None:
        self._facts, self._chosen = facts, chosen or {}

    def copy(self) -> Forms:
        """Return a copy, whose changes leave this as it is."""
        return Forms(self._facts, dict(self._chosen))

    def __setitem__(self, x: Expr, form: Expr) -> None:
        self._chosen[x] = form

    def __getitem__(self, x: Expr) -> Expr:
        if not (isinstance(x, Call) and x.function in ("pow", "add") and x.unknowns):
            return self._chosen.get(x, x)
        if x not in self._chosen:
            self._chosen[x] = self._power(x) if x.function == "pow" else self._sum(x)
        return self._chosen[x]

    def _power(self, x: Call) -> Expr:
        """Write a power with a logarithm, which is often invariant. Whole numbers stay exact."""
        base, exponent = x.arguments
        is_whole = all(self._facts.interval(y).is_integer for y in x.arguments if y.unknowns)
        if isinstance(exponent, Number) or is_whole or self._facts.interval(base).lower < 0:
            return x
        return exp(exponent * log(base))

    def _sum(self, x: Call) -> Expr:
        """Write y f(a) + (1 - y) f(b) as one call of f, where y is 0 or 1."""
        calls = [call for term in x.arguments if (call := _scaled_call(term))]
        for (term, y, first), (other, rest, second) in itertools.combinations(calls, 2):
            is_pair = first.function == second.function and first != second
            if is_pair and spread(y + rest) == ONE and self._facts.interval(y).is_binary:
                chosen = Call(first.function, (ifelse(y, *first.arguments, *second.arguments),))
                return self[add(*(z for z in x.arguments if z not in (term, other)), chosen)]
        return x


def _scaled_call(term: Expr) -> tuple[Expr, Expr, Call] | None:
    factors = operands("multiply", term)
    calls = [
        x for x in factors if isinstance(x, Call) and x.function in _WORTH_SHARING and x.unknowns
    ]
    if len(calls) != 1 or len(factors) < 2:
        return None
    return term, multiply(*(x for x in factors if x is not calls[0])), calls[0]
