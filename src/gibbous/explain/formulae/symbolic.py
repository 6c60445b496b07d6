"""Expressions in SymPy. Symbols are built directly, so `beta` is a name and text is never run."""

from __future__ import annotations

import enum
import functools
import math
from dataclasses import replace
from typing import Any

import sympy

from gibbous.algebra.expressions import (
    IDENTITIES,
    INFINITY,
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
    all_of,
    call,
    is_test,
)
from gibbous.algebra.origin import renumbered
from gibbous.algebra.rewrite import map_children, walk
from gibbous.algebra.sums import Scope, never_runs_backwards
from gibbous.primitives import PRIMITIVES

_OPERATIONS = {"add": sympy.Add, "multiply": sympy.Mul}
_RELATIONS = {"less": sympy.Lt, "at_most": sympy.Le, "equal": sympy.Eq}
_LOGIC = {"and": sympy.And, "or": sympy.Or, "not": sympy.Not}


def in_sympy(x: Expr, scope: Scope, first_index: int = 1) -> Any:
    """Translate an expression under some loops into SymPy, counting as the user counts."""
    return symbolic(renumbered(_never_backwards(x, scope), 1 - first_index))


def _never_backwards(x: Expr, scope: Scope) -> Expr:
    """Guard the limits of sums, since SymPy takes one from 3 to 1 to be minus the second term."""
    if not isinstance(x, Binder):
        return map_children(x, lambda child: _never_backwards(child, scope))
    loops: list[Loop] = []
    for loop in x.domain.loops:
        is_safe = never_runs_backwards(loop, (*scope, Domain(tuple(loops))))
        loops.append(
            loop if is_safe else replace(loop, last=call("max", loop.last, loop.first - 1))
        )
    inner = (*scope, x.domain)
    x = replace(x, domain=replace(x.domain, loops=tuple(loops))) if isinstance(x, Reduce) else x
    return map_children(x, lambda child: _never_backwards(child, inner))


class ifelse(sympy.Function):  # type: ignore[misc]
    """A `Piecewise` of two cases that stays where it is put.

    SymPy lifts a `Piecewise` to the top of a sum or a test around it, even out of an inner sum
    whose counter it reads.
    """

    is_commutative = True  # SymPy would infer otherwise, from the test.

    @classmethod
    def eval(cls, test: Any, yes: Any, no: Any) -> Any:
        """Pick a branch if the test is decided already."""
        return yes if test is sympy.true else no if test is sympy.false else None

    def _eval_derivative(self, symbol: Any) -> Any:
        test, yes, no = self.args
        return ifelse(test, yes.diff(symbol), no.diff(symbol))

    @staticmethod
    def _imp_(test: Any, yes: Any, no: Any) -> Any:
        """Give the numerical form, for `sympy.lambdify`."""
        return yes if test else no


class _Place(enum.Enum):
    TOP = enum.auto()
    FOLDED = enum.auto()  # In a sum or a test.
    BOUND = enum.auto()  # Under a further counter, within one of those.


def symbolic(x: Expr, place: _Place = _Place.TOP) -> Any:
    """Translate an expression into SymPy. An array is a `Lambda` from indices to an element."""
    part = functools.partial(symbolic, place=place)
    match x:
        case Number(value):
            is_exact = math.isfinite(value) and float(4 * value).is_integer()
            return sympy.Rational(value) if is_exact else sympy.Float(value)
        case Counter(name) | Ref(name, ()):
            return sympy.Symbol(name)
        case Ref(name, indices):
            return sympy.IndexedBase(sympy.Symbol(name))[tuple(map(part, indices))]
        case Extent(name, axis):
            return sympy.Function("dim")(sympy.Symbol(name), axis + 1)
        case Array(domain, body):
            inside = place if place is _Place.TOP else _Place.BOUND
            return sympy.Lambda(tuple(map(part, domain.indices)), symbolic(body, inside))
        case Reduce():
            return _reduction(x, place)
        case Call("ifelse", (test, yes, no)):
            return _choice(test, part(yes), part(no), place)
        case Call("exp", (Call("lgamma", (inner,)),)):
            return sympy.gamma(part(inner))
        case _ if is_test(x):
            return _choice(x, 1, 0, place)
        case Call(function, (Array() as array, *indices)):  # A Lambda has no length of its own.
            return _of_many(function)(*map(part, (array, array.shape[0], *indices)))
        case Call("min" | "max" as function, arguments) if {INFINITY, -INFINITY} & {*walk(x)}:
            # To SymPy -∞ is not negative, so it would drop the 0 from max(1 if t else -∞, 0).
            return _function(function)(*map(part, arguments), evaluate=False)
        case Call(function, arguments):
            return _function(function)(*map(part, arguments))
    raise TypeError(x)


def _function(name: str) -> Any:
    """Return SymPy's form of a function of numbers, or else an undefined function of its name."""
    form = PRIMITIVES[name].sympy if name in PRIMITIVES else None
    if callable(form):
        return functools.partial(form, sympy)
    return getattr(sympy, form) if form else _OPERATIONS.get(name) or sympy.Function(name)


def _of_many(function: str) -> Any:
    """Make a function of an array or a range, which SymPy would not know to give a number."""
    return sympy.Function(function, commutative=True)


def _choice(test: Expr, yes: Any, no: Any, place: _Place) -> Any:
    if place is _Place.BOUND:
        return ifelse(_truth(test, place), yes, no)
    return sympy.Piecewise((yes, _truth(test, _Place.FOLDED)), (no, True), evaluate=False)


def _truth(x: Expr, place: _Place) -> Any:
    part = functools.partial(symbolic, place=place)
    match x:
        case Number(value):  # SymPy draws false conclusions from an unevaluated 0 ≠ 0.
            return sympy.true if value else sympy.false
        case Call(function, arguments) if function in _RELATIONS:
            return _RELATIONS[function](*map(part, arguments), evaluate=False)
        case Call(function, arguments) if function in _LOGIC:
            return _LOGIC[function](*(_truth(y, place) for y in arguments))
        case Call("is_integer", (inner,)):
            return sympy.Eq(sympy.floor(part(inner)), part(inner), evaluate=False)
    return sympy.Ne(part(x), 0, evaluate=False)


def _reduction(x: Reduce, place: _Place) -> Any:
    inside = _Place.FOLDED if place is _Place.TOP else _Place.BOUND
    body = symbolic(x.body, inside)
    if x.domain.conditions:
        identity = symbolic(Number(IDENTITIES[x.function]))
        body = _choice(all_of(x.domain.conditions), body, identity, inside)
    limits = [
        tuple(symbolic(y, inside) for y in (a.counter, a.first, a.last))
        for a in reversed(x.domain.loops)
    ]
    if x.function in ("min", "max"):
        return _of_many(x.function)(body, *(sympy.Tuple(*limit) for limit in limits))
    return (sympy.Sum if x.function == "add" else sympy.Product)(body, *limits)
