"""From the parse tree of a formula to an expression. What could be read two ways is refused."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lark import Token

from gibbous.algebra.expressions import (
    ONE,
    Counter,
    Domain,
    Expr,
    Loop,
    Number,
    Ref,
    add,
    all_of,
    call,
    equal,
    exp,
    is_test,
    multiply,
    operands,
    reduce,
    split_power,
)
from gibbous.algebra.rewrite import extents_of, fresh_counter, refs
from gibbous.errors import GibbousError, Source, Span, did_you_mean
from gibbous.model.statements import Requirement
from gibbous.read.bugs.expressions import check_operations
from gibbous.read.bugs.functions import OPERATORS
from gibbous.read.bugs.syntax import span_of
from gibbous.read.density.functions import CONSTANTS, FUNCTIONS, REDUCTIONS

MAX_TERMS = 10_000_000


@dataclass(frozen=True)
class Symbol:
    """What a name in a formula stands for: a variable or a constant, and its shape."""

    is_variable: bool
    shape: tuple[Expr, ...] | None = None  # None until a constant without data is first used.
    square: Ref | None = None  # For the σ of a declared σ², which is then its root.


def items(node: Any) -> list[Any]:
    """Return what stands between the commas of a group, however many brackets it has."""
    inside = node.children[1:-1] if node.data == "group" else [node]
    is_wrapped = len(inside) == 1 and node.data == inside[0].data == "group"
    return items(inside[0]) if is_wrapped and inside[0].children[0] != "|" else inside


class FormulaReader:
    """Reads the parse tree of a formula, with a private method for each rule of the grammar.

    `places` has the text of each value that has been read.
    """

    def __init__(self, source: Source, symbols: Mapping[str, Symbol]) -> None:
        self._source, self.symbols = source, dict(symbols)
        self.places: dict[Expr, Span] = {}
        self.requirements: list[Requirement] = []
        self._counters: list[Counter] = []
        self._unnamed: list[Counter] = []  # Of the sums that run over whole vectors.
        self._has_bare_product = "*" not in source.text
        self._shared_name: Any = None  # A call of a function whose name is declared too.

    def span(self, first: Any, last: Any = None) -> Span:
        """Return the text from the start of one node to the end of another, or of itself."""
        stop = span_of(first if last is None else last, self._source).stop
        return Span(self._source, span_of(first, self._source).start, stop)

    def read(self, node: Any) -> Expr:
        """Read a node as an expression."""
        value: Expr = getattr(self, f"_{node.data}", self._misplaced)(node, *node.children)
        check_operations(value, self.span(node))
        self.places.setdefault(value, self.span(node))
        if self._shared_name and self._has_bare_product:
            name = self._shared_name
            cause = f"{name}(...) is ambiguous: {name} is both declared and a function"
            cure = f"Write {name} * (...) for a product. For the function, write every * out."
            raise GibbousError(cause, self.span(name), cure)
        return value

    def condition(self, node: Any) -> Expr:
        """Read a node that must be a comparison."""
        test = self.read(node)
        if not is_test(test) and node.data != "relation":
            cure = "Write a comparison, such as 0 < x < y. Supports are given in variables."
            raise GibbousError("this is not a condition", self.span(node), cure)
        return test

    def _misplaced(self, node: Any, *_: Any) -> Expr:
        cure = r"Write a sum as sum(y[i] for i in 1..n), as sum(y) or as \sum_{i=1}^n y_i."
        raise GibbousError("this cannot stand here", self.span(node), cure)

    def _number(self, node: Any, digits: Token) -> Expr:
        return Number(float(digits))

    def _name(self, node: Any, name: Token) -> Expr:
        if Counter(name) in self._counters:
            return Counter(str(name))
        if name in CONSTANTS and name not in self.symbols:
            return Number(CONSTANTS[name])
        if (square := self._symbol(name).square) is not None:
            return square**0.5
        is_vector = len(self._symbol(name).shape or ()) == 1
        return self._reference(node, name, self._unnamed[-1:] if is_vector else [])

    def _symbol(self, name: Token) -> Symbol:
        if name not in self.symbols and name == "begin":
            cure = "For cases, write the formula and then where it holds: 6x, 0 < x < y."
            raise GibbousError("this environment cannot be read", self.span(name), cure)
        if name not in self.symbols:
            cure = did_you_mean(name, [*FUNCTIONS, *self.symbols])
            cure += "Put it in variables, in constants or in the data."
            raise GibbousError(f"{name} is not declared", self.span(name), cure)
        return self.symbols[name]

    def _reference(self, node: Any, token: Token, indices: Sequence[Expr]) -> Ref:
        name, symbol = str(token), self._symbol(token)
        if symbol.shape is None:
            self.symbols[name] = Symbol(False, extents_of(name, len(indices)))
        elif (rank := len(symbol.shape)) != len(indices):
            cause = f"{name} takes {rank} subscript{'s' * (rank != 1)}, but has {len(indices)} here"
            cure = f"Use its elements in a sum or a product, as in sum({name}[i] for i in 1..n)."
            raise GibbousError(cause, self.span(node), cure if rank else "It is a single number.")
        return Ref(name, tuple(indices), not symbol.is_variable, self.span(node))

    def _element(self, node: Any, array: Any, below: Any) -> Expr:
        if array.data != "name":
            raise GibbousError("only a name can have a subscript", self.span(node), "Remove it.")
        self._symbol(array.children[0])
        indices = [self.read(x) for x in items(below)]
        letters = operands("multiply", indices[0])  # As in y_{ij}.
        if len(indices) == 1 and all(isinstance(x, Counter) for x in letters):
            indices = list(letters)
        return self._reference(node, array.children[0], indices)

    def _group(self, node: Any, opening: Token, *rest: Any) -> Expr:
        *inside, closing = rest
        if opening + closing not in ("()", "[]", "{}", "||"):
            cause = f"this '{opening}' is closed by '{closing}'"
            raise GibbousError(cause, self.span(opening), "Make the two match.")
        if len(inside) > 1:
            if inside[0].data != "relation":
                cure = f"The functions of two arguments are {_PAIRED}."
                raise GibbousError("a list cannot stand here", self.span(node), cure)
            return all_of(map(self.condition, inside))
        return call("abs", self.read(inside[0])) if opening == "|" else self.read(inside[0])

    def _relation(self, node: Any, *parts: Any) -> Expr:
        pairs = itertools.pairwise(map(self.read, parts[::2]))
        return all_of(OPERATORS[s](a, b) for s, (a, b) in zip(parts[1::2], pairs, strict=True))

    def _within(self, node: Any, interval: Any, argument: Any) -> Expr:
        while len(interval.children) == 3 and interval.children[1].data == "group":
            interval = interval.children[1]
        if len(interval.children) != 4:
            return self._misplaced(node)
        (opening, lower, upper, closing), x = interval.children, self.read(argument)
        above = OPERATORS["<=" if opening == "[" else "<"](self.read(lower), x)
        return all_of([above, OPERATORS["<=" if closing == "]" else "<"](x, self.read(upper))])

    def _sum(self, node: Any, first: Any, *rest: Any) -> Expr:
        pairs = zip(rest[::2], rest[1::2], strict=True)
        return add(self.read(first), *(self._negated(node, sign, x) for sign, x in pairs))

    def _negated(self, node: Any, sign: Token, x: Any) -> Expr:
        return -self.read(x) if sign == "-" else self.read(x)

    def _fraction(self, node: Any, above: Any, below: Any) -> Expr:
        return self.read(above) / self.read(below)

    def _binomial(self, node: Any, n: Any, k: Any) -> Expr:
        return FUNCTIONS["choose"].build(self.read(n), self.read(k))

    def _factorial(self, node: Any, x: Any) -> Expr:
        if x.data == "factorial":
            cure = "For the factorial of a factorial, write (x!)!."
            raise GibbousError("a double factorial is not read", self.span(node), cure)
        return FUNCTIONS["factorial"].build(self.read(x))

    def _power(self, node: Any, base: Any, exponent: Any) -> Expr:
        value = self.read(base)
        if base.data == "name" and base.children[0] in self.symbols:
            root, half = split_power(value)  # σ² is the variable itself, not a root squared.
            return root ** (half * self.read(exponent))
        is_natural = value == Number(CONSTANTS["e"])
        return exp(self.read(exponent)) if is_natural else value ** self.read(exponent)

    def _call(self, node: Any, name: Token, group: Any) -> Expr:
        given = items(group)
        if name == "I":
            return all_of(map(self.condition, given))
        count = 1 if name in REDUCTIONS else FUNCTIONS[name].arguments
        if len(given) != count:
            cause = f"{name} takes {count} argument{'s' * (count > 1)}, but has {len(given)}"
            raise GibbousError(cause, self.span(node), f"If {name} is a constant, declare it.")
        if name in REDUCTIONS:
            return self._called_reduction(node, name, given[0])
        if name in self.symbols and count == 1:
            self._shared_name = name
        return FUNCTIONS[name].build(*map(self.read, given))

    # Products

    def _product(self, node: Any, *parts: Any) -> Expr:
        signs, factors = [""], []
        for part in parts:
            if isinstance(part, Token):
                signs[-1] = str(part)
            else:
                factors.append(part)
                signs.append("")
        return multiply(*self._factors(list(zip(signs, factors, strict=False))))

    def _factors(self, parts: list[tuple[str, Any]]) -> list[Expr]:
        """Read the parts of a product. Each has its sign, which is empty where one is implied."""
        values = []
        while parts:
            (sign, node), rest = parts[0], parts[1:]
            operator = _operator_of(node)
            if operator in REDUCTIONS:
                value, rest = self._signed_reduction(node, operator, rest)
            elif operator:
                value, rest = self._prefixed(node, operator, rest)
            else:
                value = self.read(node)
            if rest and not rest[0][0]:
                self._check_implied(sign, node, rest[0][1])
            values.append(1 / value if sign == "/" else value)
            parts = rest
        return values

    def _check_implied(self, sign: str, left: Any, right: Any) -> None:
        """Check that a product without a sign has only one reading."""
        self._has_bare_product, cure = True, ""
        is_touching = self.span(left).stop == self.span(right).start
        if sign == "/":
            cure = "Bracket the divisor, as in a/(b*c), or write a/b*c."
        elif left.data == right.data == "number":
            cure = "Put an operator between the numbers."
        elif left.data == "power" and (exponent := left.children[1]).data != "group":
            is_open = exponent.data != "number" or self.span(left.children[0]).text == "e"
            is_plain = "\\" not in self._source.text and "{" not in self._source.text
            is_signed = exponent.data == "negated" and exponent.children[1].data != "number"
            if is_signed or (is_touching and is_open and is_plain):
                cure = "Bracket the exponent, as in e^(-a*x), or write * after it."
        if cure:
            raise GibbousError("this product is ambiguous", self.span(left, right), cure)

    def _prefixed(self, node: Any, name: str, rest: list[Any]) -> tuple[Expr, list[Any]]:
        """Read a function without brackets, such as `log x`."""
        is_followed = len(rest) > 1 and not rest[1][0] and not _operator_of(rest[1][1])
        if node.data != "operator" or not rest or rest[0][0] or is_followed:
            cure = f"Bracket its argument, as in {name}(x)."
            raise GibbousError(f"the argument of {name} is ambiguous", self.span(node), cure)
        return FUNCTIONS[name].build(self.read(rest[0][1])), rest[1:]

    # Sums and products over data

    def _called_reduction(self, node: Any, name: str, body: Any) -> Expr:
        counter, limits = None, (None, None)
        if body.data == "comprehension":
            body, counter, passes = body.children
            if passes.data != "range":
                return self._misplaced(passes)
            limits = passes.children
        loop = self._opened(counter, *limits)
        return self._closed(node, name, loop, self.read(body))

    def _signed_reduction(self, node: Any, name: str, rest: list[Any]) -> tuple[Expr, list[Any]]:
        """Read a sum or product sign, which reaches to the last factor with its counter."""
        head, last = node.children if node.data == "power" else (node, None)
        counter = first = None
        if head.data == "element":
            below, *others = items(head.children[1])
            if below.data == "relation" and below.children[1:-1] == ["=="]:
                below, _, first = below.children
            if below.data != "name" or others:
                return self._misplaced(node), []
            counter = below.children[0]
        # Another sign with the same counter starts afresh.
        ends = (k for k, (_, x) in enumerate(rest) if k and _repeats(x, counter))
        reach = next(ends, len(rest))
        if not reach or rest[0][0]:
            return self._misplaced(node), []
        loop = self._opened(counter, first, last)
        values = self._factors(rest[:reach])
        count = max((k + 1 for k, x in enumerate(values) if loop[0] in x.counters), default=1)
        is_bracketed = count == 1 and rest[0][1].data == "group"
        if name == "prod" and count < len(values) and not is_bracketed:
            cause = "this product is ambiguous: its last factors may be inside it or outside"
            cure = r"Bracket what it covers, as in \prod_i [ ... ], or put the others first."
            raise GibbousError(cause, self.span(node, rest[reach - 1][1]), cure)
        whole = self._closed(node, name, loop, multiply(*values[:count]))
        return multiply(whole, *values[count:]), rest[reach:]

    def _opened(self, name: Token | None, first: Any, last: Any) -> _OpenLoop:
        limits = (self.read(first) if first else ONE), (self.read(last) if last else None)
        if name is not None and (name in self.symbols or Counter(name) in self._counters):
            cause = f"{name} is already in use, so it cannot be a counter"
            raise GibbousError(cause, self.span(name), "Choose another letter.")
        counter = Counter(str(name)) if name else fresh_counter(self._counters, "i")
        self._counters.append(counter)
        if name is None:
            self._unnamed.append(counter)
        return counter, *limits

    def _closed(self, node: Any, name: str, loop: _OpenLoop, body: Expr) -> Expr:
        """Finish a sum or product. With no last limit, it runs over the array subscripted."""
        counter, first, last = loop
        self._counters.pop()
        if counter in self._unnamed:
            self._unnamed.pop()
        if last is None or first.unknowns or last.unknowns:
            shapes = ((x.indices, self.symbols[x.name].shape or ()) for x in refs(body))
            lengths = [n for i, s in shapes for k, n in zip(i, s, strict=True) if k == counter]
            if not lengths:
                cure = f"Give it constant limits, as in {name}(y[i] for i in 1..n)."
                raise GibbousError(f"this {name} has no vector to run over", self.span(node), cure)
            cause = f"this {name} runs over vectors of different lengths, {{}} and {{}}"
            self.requirements += [
                Requirement(equal(*pair), cause, pair, self.span(node), "Give its limits.")
                for pair in itertools.pairwise(dict.fromkeys(lengths))
            ]
            # A limit that is a variable, as at a change point, switches terms on and off.
            tests = [first <= counter] * bool(first.unknowns)
            tests += [counter <= last] if last is not None and last.unknowns else []
            body = body * all_of(tests) if name == "sum" else body ** all_of(tests)
            first = ONE if first.unknowns else first
            last = lengths[0] if last is None or last.unknowns else last
        if isinstance(count := last - first, Number) and count.value > MAX_TERMS:
            cause = f"this {name} has more than {MAX_TERMS:,} terms"
            raise GibbousError(cause, self.span(node), "Check its limits.")
        value = reduce(REDUCTIONS[name], Domain((Loop(counter, first, last),)), body)
        self.places.setdefault(value, self.span(node))
        return value


_OpenLoop = tuple[Counter, Expr, Expr | None]
_PAIRED = ", ".join(name for name, function in FUNCTIONS.items() if function.arguments == 2)


def _operator_of(node: Any) -> str:
    """Return the name of a sum sign or a bare function, whatever is above and below it."""
    while node.data in ("power", "element"):
        node = node.children[0]
    return str(node.children[0]) if node.data == "operator" else ""


def _repeats(node: Any, counter: Token | None) -> bool:
    names = list(node.scan_values(lambda token: token.type == "NAME"))
    return _operator_of(node) in REDUCTIONS and (counter is None or names[:1] == [counter])
