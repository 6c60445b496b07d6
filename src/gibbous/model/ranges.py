"""Sums and products over a range that an unknown starts or ends, such as `sum(y[1:k])`.

The rows of a table are fixed by the data. So such a sum runs over the widest range that it could
have, and a test switches off the terms outside the present one. No later stage then finds an
unknown in a limit.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from gibbous.algebra.expressions import (
    IDENTITIES,
    INFINITY,
    ONE,
    Array,
    Binder,
    Call,
    Counter,
    Domain,
    Expr,
    Extent,
    Loop,
    Number,
    Reduce,
    Ref,
    add,
    all_of,
    call,
    combine,
    ifelse,
    operands,
    reduce,
    split_number,
)
from gibbous.algebra.printing import text
from gibbous.algebra.rewrite import substitute, transform, walk
from gibbous.algebra.sums import spread
from gibbous.errors import GibbousError
from gibbous.model.statements import Statement, Stochastic

S = TypeVar("S", bound=Statement)


class RangeWidener:
    """Widens each range whose limits vary: they read `unknown` arrays, or the counters of `axes`.

    With `checks_ends`, a range that passes the end of its array reads the missing element. The
    sampler then reports it, as it does any other subscript that is out of range.
    """

    def __init__(
        self,
        statements: Sequence[Statement] = (),
        unknown: Collection[str] = (),
        axes: Sequence[Loop] = (),
        checks_ends: bool = False,
    ) -> None:
        self._statements, self._unknown, self._checks_ends = statements, unknown, checks_ends
        self._axes = {loop.counter: loop for loop in axes}

    def __call__(self, x: Expr) -> Expr:
        return transform(x, self._widened)

    def for_sampling(self, statement: S) -> S:
        """Widen a statement's ranges, and refuse it if the size of anything else is unknown."""
        requirements = []
        for needed in statement.requirements:
            match needed.test:
                case Call("at_most", (Number(1.0), length)) if self._varies(length):
                    pass  # Such a range may be empty, as y[(k+1):n] is at k = n.
                case Call("equal", _) if self._varies(needed.test):
                    cause = needed.cause.format(*map(text, needed.shown))
                    raise GibbousError(f"{cause}, for some values", needed.span, needed.cure)
                case _:
                    requirements.append(needed)
        widened = statement.map_inputs(self)
        for x in (y for root in widened.inputs for y in walk(root) if isinstance(y, Binder)):
            for limit in filter(self._varies, x.domain.parts):
                raise GibbousError(
                    f"the length {text(limit)} of a vector here is not fixed by the data",
                    statement.span,
                    "An unknown may end a range of an array in sum, prod, mean, sd, inprod, min "
                    "and max. Elsewhere, take the largest range, and switch terms off with step().",
                )
        return replace(widened, requirements=tuple(requirements))

    def _varies(self, x: Expr) -> bool:
        reads_unknown = any(isinstance(y, Ref) and y.name in self._unknown for y in walk(x))
        return reads_unknown or not x.counters.isdisjoint(self._axes)

    def _widened(self, x: Expr) -> Expr:
        if not isinstance(x, Reduce):
            return x
        limits = (limit for loop in x.domain.loops for limit in (loop.first, loop.last))
        if not any(map(self._varies, limits)):
            return x
        body = reduce(x.function, Domain((), x.domain.conditions), x.body)
        for loop in reversed(x.domain.loops):
            body = self._over(x.function, loop, body)
        return body

    def _over(self, function: str, loop: Loop, body: Expr) -> Expr:
        unchanged = reduce(function, Domain((loop,)), body)
        if not (self._varies(loop.first) or self._varies(loop.last)):
            return unchanged
        loop, body = self._by_position(loop, body)
        counter, identity = loop.counter, IDENTITIES[function]
        places = [x for x in _subscripts(body, counter) if not self._varies(x[0])]
        ends, tests, overruns = [], [], []
        for limit, sign, tighter in ((loop.first, -1, "max"), (loop.last, 1, "min")):
            if not self._varies(limit):
                ends.append(limit)
                continue
            end = self._bound(limit, sign)
            if self._checks_ends or end == sign * INFINITY:
                edges = ((length if sign > 0 else ONE) - offset for offset, length in places)
                end = combine(tighter, dict.fromkeys([end, *edges]))
            if end == sign * INFINITY:
                return unchanged
            ends.append(end)
            tests.append(counter <= limit if sign > 0 else limit <= counter)
            is_past = end < limit if sign > 0 else limit < end
            is_wrong = call("or", is_past, call("not", call("is_integer", limit)))
            missing = substitute(body, {counter: limit})
            overruns.append(ifelse(all_of([loop.first <= loop.last, is_wrong]), missing, identity))
        terms = ifelse(all_of(tests), body, identity)
        widest = reduce(function, Domain((Loop(counter, *ends),)), terms)
        return combine(function, [widest, *(overruns if self._checks_ends else ())])

    def _by_position(self, loop: Loop, body: Expr) -> tuple[Loop, Expr]:
        """Make the counter of `y[k:n]` run from k and not from 1, so that it is the subscript."""
        offsets = [offset for offset, _ in _subscripts(body, loop.counter)]
        if not offsets or not all(map(self._varies, offsets)):
            return loop, body
        first, last = (spread(limit + offsets[0]) for limit in (loop.first, loop.last))
        shifted = substitute(body, {loop.counter: spread(loop.counter - offsets[0])})
        return Loop(loop.counter, first, last), shifted

    def _bound(self, x: Expr, sign: int, seen: frozenset[str] = frozenset()) -> Expr:
        """Return the greatest value of a whole number if `sign` is 1, and the least if it is -1."""
        if not self._varies(x):
            return x
        match x:
            case Counter():
                return self._axes[x].last if sign > 0 else self._axes[x].first
            case Call("add", terms):
                parts = [self._bound(term, sign, seen) for term in terms]
                return sign * INFINITY if sign * INFINITY in parts else spread(add(*parts))
            case Call("min" | "max" as function, parts):
                bounds = [self._bound(part, sign, seen) for part in parts]
                is_open = sign * INFINITY in bounds and (function == "max") == (sign > 0)
                return sign * INFINITY if is_open else combine(function, bounds)
            case Call("multiply", _) if (split := split_number(x))[1] != x:
                weight, rest = split
                if weight.is_integer():
                    return weight * self._bound(rest, sign if weight > 0 else -sign, seen)
            case Ref(name) if name not in seen:
                return self._bound(self._defined_bound(x, sign), sign, seen | {name})
        return sign * INFINITY

    def _defined_bound(self, ref: Ref, sign: int) -> Expr:
        """Return the value or the bound of an element, if one statement defines its array."""
        definitions = [s for s in self._statements if s.name == ref.name]
        if len(definitions) != 1 or definitions[0].axes.loops:
            return sign * INFINITY
        (s,) = definitions
        if s.domain.counters - set(s.element.indices) or len(s.element.indices) != len(ref.indices):
            return sign * INFINITY
        if isinstance(s, Stochastic) and not s.law.distribution.space.is_discrete:
            return sign * INFINITY
        bound = s.law.bounds[sign > 0] if isinstance(s, Stochastic) else s.inputs[0]
        pairs = zip(s.element.indices, ref.indices, strict=True)
        return substitute(bound, {k: index for k, index in pairs if k in s.domain.counters})


def _subscripts(x: Expr, counter: Counter) -> Iterator[tuple[Expr, Expr]]:
    """Yield the offset and the length of the axis for each subscript `counter + offset`."""
    if isinstance(x, Ref):
        for axis, index in enumerate(x.indices):
            if counter in operands("add", index) and counter not in (index - counter).counters:
                yield index - counter, Extent(x.name, axis, len(x.indices))
    if isinstance(x, Binder):
        inner = _subscripts(x.body, counter) if counter not in x.domain.counters else ()
        yield from (place for place in inner if place[0].counters.isdisjoint(x.domain.counters))
        return
    is_choice = isinstance(x, Call) and x.function == "ifelse" and counter in x.children[0].counters
    for child in x.children[:1] if is_choice else x.children:
        yield from _subscripts(child, counter)


def limits_read_unknowns(x: Expr) -> bool:
    """Say whether an unknown starts or ends a loop anywhere in an expression."""
    loops = (loop for y in walk(x) if isinstance(y, Binder) for loop in y.domain.loops)
    return any(loop.first.unknowns or loop.last.unknowns for loop in loops)


def with_pickable_elements(statement: S) -> S:
    """Widen the ranges within a vector of which an unknown picks an element, as in `dcat(w[])`.

    Where w[k] is a product up to k, the density would otherwise have one up to the unknown.
    """
    if not isinstance(statement, Stochastic) or not any(map(_has_triangle, statement.inputs)):
        return statement
    if not limits_read_unknowns(statement.law.log_density(statement.node)):
        return statement
    return statement.map_inputs(
        lambda x: RangeWidener(axes=x.domain.loops)(x) if isinstance(x, Array) else x
    )


def _has_triangle(x: Expr) -> bool:
    """Say whether x is an array whose elements have sums of different lengths."""
    sums = (y for y in walk(x) if isinstance(y, Reduce)) if isinstance(x, Array) else ()
    return any(limit.counters - x.counters for y in sums for limit in y.domain.parts)
