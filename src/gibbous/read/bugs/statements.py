"""From the parse tree of a model to its statements."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from lark import Token, Tree
from numpy.typing import NDArray

from gibbous.algebra.expressions import (
    INFINITY,
    ONE,
    Array,
    Domain,
    Expr,
    Extent,
    Loop,
    Ref,
)
from gibbous.algebra.rewrite import at, fresh_counter, shape_of, tabulate
from gibbous.distributions import DISTRIBUTIONS
from gibbous.distributions.law import Law
from gibbous.errors import GibbousError, Problems, Source, did_you_mean, listing
from gibbous.model.statements import (
    Declaration,
    Deterministic,
    Specification,
    Statement,
    Stochastic,
)
from gibbous.read.bugs.expressions import ExpressionReader
from gibbous.read.bugs.functions import FUNCTIONS, INVERSE_LINKS
from gibbous.read.bugs.syntax import parse, span_of


def read_bugs(source: Source, data: Mapping[str, NDArray[Any]] | None) -> Specification:
    """The data, if there are any yet, settle which names exist and how many axes each has."""
    return _ModelReader(source, data).read()


def _leaves(node: Tree[Any], loops: tuple[Tree[Any], ...] = ()) -> Iterator[tuple[Any, Any]]:
    """Each statement, with the loops around it."""
    if node.data == "loop":
        yield from _leaves(node.children[2], (*loops, node))
    elif node.data in ("stochastic", "deterministic"):
        yield node, loops
    else:
        for child in node.children:
            yield from _leaves(child, loops)


class _ModelReader:
    def __init__(self, source: Source, data: Mapping[str, NDArray[Any]] | None) -> None:
        self.source, self.data, self.problems = source, data, Problems()
        self.tree = parse(source)
        self.definitions: dict[str, tuple[Any, Any]] = {}
        self.ranks: dict[str, int] = {}
        self.counter_names = {str(loop.children[0]) for loop in self.tree.find_data("loop")}
        for node in self.tree.iter_subtrees_topdown():
            name, *rest = node.children or [None]
            if node.data == "declaration" and rest:
                self.ranks[str(name)] = len(rest)
            elif node.data == "reference" and rest[0]:
                self.ranks.setdefault(str(name), len(rest[0].children))
            elif node.data in ("data", "model"):
                for statement, loops in _leaves(node):
                    self.definitions.setdefault(
                        str(_target(statement).children[0]), (statement, loops)
                    )

    def read(self) -> Specification:
        declared, preparations, model = self.tree.children
        declarations = {}
        for node in declared.children if declared else ():
            name, *lengths = node.children
            with self.problems.noted():
                shape = tuple(self._reader({}).with_rank(length, 0) for length in lengths)
                if shape:
                    declarations[str(name)] = Declaration(span_of(node, self.source), shape)
        result = Specification(self._block(model), declarations, self._block(preparations))
        self.problems.raise_any()
        return result

    def _block(self, node: Tree[Any] | None) -> tuple[Statement, ...]:
        statements = []
        for leaf, loops in _leaves(node) if node else ():
            with self.problems.noted():
                statements.append(self._statement(leaf, loops))
        return tuple(statements)

    def _reader(self, counters: dict[str, Expr]) -> ExpressionReader:
        return ExpressionReader(self.source, self.data or {}, self._rank, counters)

    def _rank(self, token: Token, guess: int) -> int:
        name = str(token)
        if self.data is not None and name not in self.data and name not in self.definitions:
            raise self._unknown(token)
        if name not in self.ranks:
            self.ranks[name] = guess  # This stands if the name turns out to be defined by itself.
            if self.data is not None and name in self.data:
                self.ranks[name] = self.data[name].ndim if self.data[name].size != 1 else 0
            elif name in self.definitions:
                node, loops = self.definitions[name]
                self.ranks[name] = len(self._right_side(node, self._loops(loops)[1])[1])
        return self.ranks[name]

    def _unknown(self, token: Token) -> GibbousError:
        name, span = str(token), span_of(token, self.source)
        if name in self.counter_names:
            cure = f"Move this statement into the loop over {name}, or name the element you mean."
            return GibbousError(f"the counter {name} is used outside its loop", span, cure)
        nearest = did_you_mean(name, [*self.definitions, *(self.data or ())])
        cause = f"{name} is neither defined in the model nor given in the data"
        return GibbousError(cause, span, f"{nearest}Give it a value in the data, or define it.")

    def _loops(self, nodes: tuple[Tree[Any], ...]) -> tuple[Domain, ExpressionReader]:
        loops: list[Loop] = []
        meanings: dict[str, Expr] = {}
        reader = self._reader(meanings)
        for node in nodes:
            name, passes = str(node.children[0]), reader.with_rank(node.children[1], 1)
            counter = fresh_counter(Domain(tuple(loops)).counters, name)
            first, length = at(passes, 1), shape_of(passes)[0]
            if at(passes, counter) - counter == first - 1:
                loops.append(Loop(counter, first, first + length - 1))
                meanings[name] = counter
            else:  # A loop over a vector, such as c(1, 3), counts its elements.
                loops.append(Loop(counter, ONE, length))
                meanings[name] = at(passes, counter)
        return Domain(tuple(loops)), reader

    def _statement(self, node: Tree[Any], loops: tuple[Tree[Any], ...]) -> Statement:
        domain, reader = self._loops(loops)
        right, shape = self._right_side(node, reader)
        target = _target(node)
        if target.data != "reference" or str(target.children[0]) in reader.counters:
            cure = "Put an element of an array there, or a link function of one."
            raise GibbousError("this cannot be defined", reader.span(node.children[0]), cure)
        shapes, left = reader.shapes(target), reader.reference(target, len(shape))
        if not isinstance(right, Law) and len(shape) > len(shape_of(left)):
            right = reader.shapes(node.children[1]).with_rank(right, len(shape_of(left)))
            shape = shape_of(right)
        left, lengths = shapes.with_rank(left, len(shape)), []
        for own, given in zip(shape_of(left), shape, strict=True):
            # A blank subscript takes its length from the right.
            order = (given, own) if isinstance(own, Extent) else (own, given)
            lengths.append(reader.shapes(node).common_length(order))
        block = tabulate(lengths, lambda *k: at(left, *k))
        axes, element = (
            (block.domain, block.body) if isinstance(block, Array) else (Domain(), block)
        )
        assert isinstance(element, Ref)
        common = reader.span(node), domain, element, axes, tuple(reader.requirements)
        if isinstance(right, Law):
            return Stochastic(*common, law=right)
        return Deterministic(*common, value=right)

    def _right_side(self, node: Tree[Any], reader: ExpressionReader) -> tuple[Expr | Law, Any]:
        """A value or a law, and the shape of what it defines."""
        left, right = node.children[:2]
        if node.data == "stochastic":
            return _law(right, node.children[2], reader)
        subscripts = _target(node).children[-1]
        blanks = sum(x is None or x.data == "range" for x in getattr(subscripts, "children", ()))
        value = reader.read(right, blanks)
        if left.data == "call":
            link = left.children[0]
            if link not in INVERSE_LINKS or len(left.children) != 2:
                cure = f"The link functions are {listing(INVERSE_LINKS)}."
                raise GibbousError(f"{link} cannot stand left of <-", reader.span(left), cure)
            value = FUNCTIONS[INVERSE_LINKS[link]].build(reader.shapes(right), value)
        value = reader.shapes(right).squeezed(value)
        return value, shape_of(value)


def _target(statement: Tree[Any]) -> Any:
    left = statement.children[0]
    return left.children[-1] if left.data == "call" and len(left.children) > 1 else left


def _law(node: Tree[Any], bounds: Any, reader: ExpressionReader) -> tuple[Law, tuple[Expr, ...]]:
    name, *given = node.children
    distribution = DISTRIBUTIONS.get(name)
    if distribution is None:
        cure = did_you_mean(name, DISTRIBUTIONS) or "The manual's reference lists them."
        raise GibbousError(f"there is no distribution {name}", reader.span(name), cure.strip())
    reader.check_count(node, len(distribution.parameters), distribution.signature)
    arguments = tuple(map(reader.with_rank, given, (p.rank for p in distribution.parameters)))
    lengths = [length for argument in arguments for length in shape_of(argument)]
    shape = (
        (reader.shapes(node).common_length(lengths),) * distribution.space.rank if lengths else ()
    )
    if bounds is None:
        return Law(distribution, arguments), shape
    form, lower, upper = bounds.children
    if form == "T" and distribution.log_tails is None:
        cure = "Remove the bounds, or state them with dinterval."
        raise GibbousError(f"{name} cannot be truncated", reader.span(bounds), cure)
    if form == "I":
        cure = "Write T(, ) for truncation, or C(, ) for censoring."
        raise GibbousError("I(, ) has two meanings", reader.span(bounds), cure)
    lower = reader.with_rank(lower, 0) if lower else -INFINITY
    upper = reader.with_rank(upper, 0) if upper else INFINITY
    return Law(distribution, arguments, lower, upper, is_censored=form == "C"), shape
