"""Expressions as plain text, close to the BUGS language, for messages and plans."""

from __future__ import annotations

from gibbous.algebra.expressions import (
    ONE,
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
    multiply,
    split_number,
)
from gibbous.algebra.letters import Lettering
from gibbous.algebra.origin import as_written, place
from gibbous.algebra.rewrite import fraction, is_slice, names_in, substitute
from gibbous.errors import number

_INFIX = {"or": "||", "and": "&&", "less": "<", "at_most": "<=", "equal": "=="}
_BINDING = {
    "or": 1,
    "and": 2,
    "less": 3,
    "at_most": 3,
    "equal": 3,
    "add": 4,
    "multiply": 5,
    "pow": 6,
}
_REDUCTIONS = {"add": "sum", "multiply": "prod", "and": "all"}


def text(x: Expr, binding: int = 0) -> str:
    """Written out, in brackets if it binds less tightly than its surroundings."""
    match x := as_written(x):
        case Number(value):
            return f"({number(value)})" if value < 0 and binding > 4 else number(value)
        case Counter(name):
            return name
        case Extent(name, axis):
            function = extent_function(x)
            return f"{function}({name})" if function else f"dim({name})[{axis + 1}]"
        case Ref(name, indices):
            return f"{name}[{','.join(map(text, indices))}]" if indices else name
        case Array(domain, Ref(name, indices)) if is_slice(x):
            ranges: dict[Expr, str] = {loop.counter: _range(loop) for loop in domain.loops}
            return f"{name}[{','.join(ranges.get(k) or text(k) for k in indices)}]"
        case Array():
            return f"[{_comprehension(x)}]"
        case Reduce(_, _, function):
            return f"{_REDUCTIONS.get(function, function)}({_comprehension(x)})"
        case Call("resolved", (mass,)):
            return text(mass, binding)
        case Call(function, arguments):
            if function not in _BINDING:
                return f"{function}({', '.join(map(text, arguments))})"
            written = _operation(x)
            return f"({written})" if _BINDING[function] < binding else written
    raise TypeError(x)


def _operation(x: Call) -> str:
    binding = _BINDING[x.function]
    if x.function in _INFIX:
        return f" {_INFIX[x.function]} ".join(text(part, binding + 1) for part in x.arguments)
    if x.function == "add":
        terms = sorted(x.arguments, key=lambda term: split_number(term)[0] < 0)
        return " + ".join(text(term, binding) for term in terms).replace("+ -", "- ")
    if split_number(x)[0] < 0:
        return "-" + text(-x, binding)
    above, below = fraction(x)
    if below:
        return f"{text(multiply(*above or [ONE]), 5)} / {text(multiply(*below), 6)}"
    symbol = "^" if x.function == "pow" else " * "
    return symbol.join(text(part, binding + 1) for part in x.arguments)


def loop_text(loop: Loop, first_index: int = 1) -> str:
    """Such as `i in 1:n`. From 0 it is `i in 0..n - 1`, as a colon would leave out its end."""
    first, last = (place(limit, 1 - first_index) for limit in (loop.first, loop.last))
    limits = f"{text(first, 7)}:{text(last, 7)}" if first_index else f"{text(first)}..{text(last)}"
    return f"{loop.counter.name} in {limits}"


def extent_function(x: Extent) -> str | None:
    """R's name for the length of that axis, if it has one."""
    return {(1, 0): "length", (2, 0): "nrow", (2, 1): "ncol"}.get((x.rank, x.axis))


def _range(axis: Loop) -> str:
    """An axis that starts at 0 is written for Python, whose slices leave out their ends."""
    return f"{text(axis.first)}:{text(axis.last + 1 - axis.first, 7)}"


def _comprehension(x: Binder) -> str:
    domain, letters = Lettering(names_in([x])).relettered(x.domain, x.counters)
    loops = "".join(f" for {loop_text(loop)}" for loop in domain.loops)
    tests = "".join(f" if {text(condition)}" for condition in domain.conditions)
    return text(substitute(x.body, letters)) + loops + tests
