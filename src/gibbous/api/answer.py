"""Reading an answer such as `beta ~ dgamma(a, b)`, in the names of a model."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gibbous.algebra.expressions import Expr
from gibbous.algebra.rewrite import refs
from gibbous.distributions.law import Law
from gibbous.errors import GibbousError, Source, Span
from gibbous.explain.derivation.coincidences import NUDGE
from gibbous.explain.derivation.lookup import NAME, targets_named, unknown_names
from gibbous.explain.derivation.marking import Answer
from gibbous.model.factors import Factors
from gibbous.model.statements import Statement, Stochastic
from gibbous.read.bugs.statements import ModelReader
from gibbous.read.bugs.syntax import parse
from gibbous.read.text import plain

_NODE = re.compile(rf"(?<![\w.])({NAME})(?![\w.]|\s*\()\s*(\[[^\[\]]*\])?")
_FORM = "Write one statement, as in a model: beta ~ dgamma(a, b), or theta[i] ~ dbeta(a, b)."
# Not a power, a half or the 1 of a reciprocal, which are part of the form of an answer.
_NUMBER = re.compile(
    r"\^\s*\(?-?[\d.]+|/\s*2(?![\d.])|(?<![\w.])(?:1\s*/|0?\.5\s*\*|([\d.]+(?:[eE][-+]?\d+)?))"
)


def read_answer(factors: Factors, text: str) -> Answer:
    """Read a statement of a full conditional, for marking."""
    return replace(_read(factors, text), nudged=functools.partial(_nudged, factors, text))


def _nudged(factors: Factors, text: str) -> Iterator[tuple[float, Answer]]:
    """Yield each number in an answer, and the answer with that number changed a little."""
    for number in _NUMBER.finditer(text):
        before = text[: number.start()]
        if number[1] and before.count("[") == before.count("]"):
            value = float(number[1])
            with contextlib.suppress(GibbousError):
                other = f"{before}{value + NUDGE * max(value, 1)!r}{text[number.end() :]}"
                yield value, _read(factors, other)


def _read(factors: Factors, text: str) -> Answer:
    if not isinstance(text, str):
        raise GibbousError(f"an answer is text, not {type(text).__name__}", cure=_FORM)
    source = plain(Source(text))
    whole, tilde = Span(source, 0, len(text)), source.text.find("~")
    # A bar, as in "beta | rest ~", starts words that say only what every conditional is given.
    left = Span(source, 0, len(source.text[: max(tilde, 0)].partition("|")[0]))
    nodes = list(_NODE.finditer(left.text))
    if source.text.count("~") != 1 or not nodes or re.search("[{}]", source.text):
        raise GibbousError("this is not one ~ statement", whole, _FORM)
    # In (1 + beta) * theta[i], the one with indices is meant.
    node = min(nodes, key=lambda x: (x[1] not in unknown_names(factors), x[2] is None))
    target = targets_named(factors, node[0])[0]
    if target.domain.loops and not node[2]:
        cause = f"{node[1]} is an array, whose elements have a conditional each"
        raise GibbousError(cause, left, f"Write {target.label}.")
    reader = _Reader(factors, sorted(counter.name for counter in target.domain.counters))
    law = reader.law(Span(source, tilde, len(text)))
    if target.axes.loops:
        if left.text.strip() != node[0].strip():
            raise GibbousError("this left side cannot be marked", left, f"Write {target.label}.")
        return Answer(node[0], target.node, target.node, law, whole)
    element, function = (reader.value(x) for x in (Span(source, *node.span()), left))
    return Answer(node[0], element, function, law, whole)


class _Reader:
    """A reader of the parts of an answer, which sets each in a model of one statement."""

    def __init__(self, factors: Factors, counters: list[str]) -> None:
        # The reader wants data only to learn which names exist, and how many axes each has.
        used = refs(*(x for s in factors.statements for x in s.expressions))
        shapes = {ref.name: (2,) * len(ref.indices) for ref in used}
        if store := factors.facts.store:
            shapes |= {name: store.shape(name) for name in (*store.data, *store.definitions)}
        self._data: Mapping[str, Any] = {k: np.broadcast_to(np.nan, x) for k, x in shapes.items()}
        self._opening = "model {" + "".join(f" for ({name} in 1:2)" for name in counters)
        self._first_index = factors.statements[0].span.first_index  # An answer counts as its model.
        self._spare = "z" * (1 + max(map(len, [*shapes, *counters])))

    def value(self, part: Span) -> Expr:
        """Read an expression."""
        return self._read(f"{self._spare} <- ", part).inputs[0]

    def law(self, part: Span) -> Law:
        """Read a `~` and the distribution after it."""
        statement = self._read(f"{self._spare} ", part)
        assert isinstance(statement, Stochastic)
        return statement.law

    def _read(self, lead: str, part: Span) -> Statement:
        opening = f"{self._opening} {lead}"
        source = Source(f"{opening}{part.text}\n}}", first_index=self._first_index)
        try:
            reader = ModelReader(parse(source), source, self._data, "jags")
            statement, *others = reader.read().statements
        except GibbousError as error:
            if error.span is None:  # Several faults, each laid out against the text that was read.
                raise GibbousError(
                    error.cause.replace(opening, " " * len(opening)), cure=error.cure
                ) from None
            start, stop = (
                min(max(k - len(opening), 0), len(part.text)) + part.start
                for k in (error.span.start, error.span.stop)
            )
            raise GibbousError(error.cause, Span(part.source, start, stop), error.cure) from None
        if others:
            raise GibbousError("this is more than one statement", part, _FORM)
        return statement
