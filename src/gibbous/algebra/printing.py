"""Writing expressions out: one printer for precedence, signs and fractions, and its plainest style.

The other styles are mathematical notation (`gibbous.explain.formulae.notation`) and Python
(`gibbous.explain.sweep.python`).
"""

from __future__ import annotations

import abc
import enum
from collections.abc import Sequence
from typing import Generic, Protocol, Self, TypeVar

from gibbous.algebra.expressions import (
    Array,
    Binder,
    Call,
    Counter,
    Expr,
    Extent,
    Loop,
    Number,
    Reduce,
    Ref,
    is_test,
    multiply,
    split_number,
    split_power,
)
from gibbous.algebra.letters import Lettering
from gibbous.algebra.origin import as_written, place
from gibbous.algebra.rewrite import fraction, is_slice, names_in, substitute
from gibbous.errors import number


class Precedence(enum.IntEnum):
    """How tightly a form binds. One that binds less tightly than its place needs gets brackets."""

    ANYTHING = enum.auto()
    OR = enum.auto()
    AND = enum.auto()
    COMPARISON = enum.auto()
    SUM = enum.auto()
    PRODUCT = enum.auto()
    POWER = enum.auto()
    ATOM = enum.auto()


ANYTHING, OR, AND, COMPARISON, SUM, PRODUCT, POWER, ATOM = Precedence
COMPARISONS = {"less": "<", "at_most": "<=", "equal": "=="}


class _Joinable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


Output = TypeVar("Output", bound=_Joinable)


class Printer(abc.ABC, Generic[Output]):
    """Walks an expression, and places its brackets, its signs and the bars of its fractions.

    A subclass is a *style*, which spells each kind of node. Its methods for nodes return what
    they wrote together with its precedence, and call `write` for their parts.
    """

    negation = SUM  # The precedence of -x.

    def write(self, x: Expr, needed: Precedence = ANYTHING) -> Output:
        """Write an expression, in brackets if it binds less tightly than is needed."""
        written, precedence = self.node(x)
        return self.bracketed(written) if precedence < needed else written

    def node(self, x: Expr) -> tuple[Output, Precedence]:
        """Write an expression without outer brackets, and give its precedence."""
        match x:
            case Number() | Counter() | Extent() | Ref():
                return self.leaf(x)
            case Array():
                return self.array(x)
            case Reduce():
                return self.reduction(x)
            case Call("add", terms):
                first, others = self.signed_terms(terms)
                written = self.write(first, SUM)
                for sign, term in others:
                    written += self.plain(f" {sign} ") + self.write(term, PRODUCT)
                return written, SUM
            case Call("multiply" | "pow", _):
                weight, rest = split_number(x)
                if weight < 0:
                    return self.plain("-") + self.write(-weight * rest, PRODUCT), self.negation
                return self.product(*fraction(x))
            case Call():
                return self.indicator(x) if is_test(x) else self.call(x)
        raise TypeError(x)

    def signed_terms(self, terms: Sequence[Expr]) -> tuple[Expr, list[tuple[str, Expr]]]:
        """Put a sum's negative terms last, and split the sign from each term after the first."""
        first, *others = sorted(terms, key=lambda term: split_number(term)[0] < 0)
        split = map(split_number, others)
        return first, [("-" if weight < 0 else "+", abs(weight) * rest) for weight, rest in split]

    def product(self, above: list[Expr], below: list[Expr]) -> tuple[Output, Precedence]:
        """Write an unsigned product or power, from its factors on each side of the bar."""
        if below:
            return self.quotient(multiply(*above), multiply(*below)), PRODUCT
        return (self.factors(above), PRODUCT) if above[1:] else self.power(*split_power(above[0]))

    def quotient(self, top: Expr, bottom: Expr) -> Output:
        """Write one expression divided by another."""
        return self.write(top, PRODUCT) + self.plain(" / ") + self.write(bottom, POWER)

    def factors(self, factors: Sequence[Expr]) -> Output:
        """Write two or more factors, none of which is a divisor."""
        written = self.write(factors[0], PRODUCT)
        for factor in factors[1:]:
            written += self.plain(" * ") + self.write(factor, POWER)
        return written

    def bracketed(self, written: Output) -> Output:
        """Put brackets around something that is written already."""
        return self.plain("(") + written + self.plain(")")

    @abc.abstractmethod
    def plain(self, signs: str) -> Output:
        """Turn signs that every style writes alike into output."""

    @abc.abstractmethod
    def leaf(self, x: Number | Counter | Extent | Ref) -> tuple[Output, Precedence]:
        """Write a number, a counter, the length of an axis, or an element of an array."""

    @abc.abstractmethod
    def array(self, x: Array) -> tuple[Output, Precedence]:
        """Write a whole vector or matrix."""

    @abc.abstractmethod
    def reduction(self, x: Reduce) -> tuple[Output, Precedence]:
        """Write a sum, a product or the like over a domain."""

    @abc.abstractmethod
    def power(self, base: Expr, exponent: Expr) -> tuple[Output, Precedence]:
        """Write a power whose exponent is not a negative number."""

    @abc.abstractmethod
    def indicator(self, test: Call) -> tuple[Output, Precedence]:
        """Write a test that is used as a number, 0 or 1."""

    @abc.abstractmethod
    def call(self, x: Call) -> tuple[Output, Precedence]:
        """Write a call of any other function."""


_INFIX = {"or": ("||", OR), "and": ("&&", AND)}
_INFIX |= {name: (sign, COMPARISON) for name, sign in COMPARISONS.items()}
_REDUCTIONS = {"add": "sum", "multiply": "prod", "and": "all"}


class _PlainText(Printer[str]):
    """The style of messages and plans, which is close to the BUGS language."""

    negation = PRODUCT

    def plain(self, signs: str) -> str:
        return signs

    def leaf(self, x: Number | Counter | Extent | Ref) -> tuple[str, Precedence]:
        match x:
            case Number(value):
                return number(value), SUM if value < 0 else ATOM
            case Extent(name, axis):
                function = extent_function(x)
                return f"{function}({name})" if function else f"dim({name})[{axis + 1}]", ATOM
            case Ref(name, indices) if indices:
                return f"{name}[{','.join(map(self.write, indices))}]", ATOM
        return x.name, ATOM

    def array(self, x: Array) -> tuple[str, Precedence]:
        if not (isinstance(x.body, Ref) and is_slice(x)):
            return f"[{self._comprehension(x)}]", ATOM
        ranges: dict[Expr, str] = {loop.counter: self._slice(loop) for loop in x.domain.loops}
        indices = (ranges.get(k) or self.write(k) for k in x.body.indices)
        return f"{x.body.name}[{','.join(indices)}]", ATOM

    def reduction(self, x: Reduce) -> tuple[str, Precedence]:
        return f"{_REDUCTIONS.get(x.function, x.function)}({self._comprehension(x)})", ATOM

    def power(self, base: Expr, exponent: Expr) -> tuple[str, Precedence]:
        return f"{self.write(base, ATOM)}^{self.write(exponent, ATOM)}", POWER

    def indicator(self, test: Call) -> tuple[str, Precedence]:
        if test.function not in _INFIX:
            return self.call(test)
        sign, precedence = _INFIX[test.function]
        parts = (self.write(part, Precedence(precedence + 1)) for part in test.arguments)
        return f" {sign} ".join(parts), precedence

    def call(self, x: Call) -> tuple[str, Precedence]:
        if x.function == "resolved":
            return self.node(x.arguments[0])
        return f"{x.function}({', '.join(map(self.write, x.arguments))})", ATOM

    def _slice(self, axis: Loop) -> str:
        """Write the range of an axis. One from 0 is for Python, whose slices omit their ends."""
        return f"{self.write(axis.first)}:{self.write(axis.last + 1 - axis.first, ATOM)}"

    def _comprehension(self, x: Binder) -> str:
        domain, letters = Lettering(names_in([x])).relettered(x.domain, x.counters)
        loops = "".join(f" for {loop_text(loop)}" for loop in domain.loops)
        tests = "".join(f" if {self.write(condition)}" for condition in domain.conditions)
        return self.write(substitute(x.body, letters)) + loops + tests


def text(x: Expr, needed: Precedence = ANYTHING) -> str:
    """Write an expression as plain text, with indices that count as its author's language does."""
    return _PlainText().write(as_written(x), needed)


def loop_text(loop: Loop, first_index: int = 1) -> str:
    """Write a loop as `i in 1:n`, or from 0 as `i in 0..n - 1`, as a colon would omit its end."""
    first, last = (place(limit, 1 - first_index) for limit in (loop.first, loop.last))
    if first_index:
        return f"{loop.counter.name} in {text(first, ATOM)}:{text(last, ATOM)}"
    return f"{loop.counter.name} in {text(first)}..{text(last)}"


def extent_function(x: Extent) -> str | None:
    """Return R's function for the length of an axis, if it has one."""
    return {(1, 0): "length", (2, 0): "nrow", (2, 1): "ncol"}.get((x.rank, x.axis))
