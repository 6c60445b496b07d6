"""Notation for a model whose author counts from 0."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import cast

from gibbous.algebra import origin
from gibbous.algebra.expressions import Domain, Expr, Loop, Ref
from gibbous.errors import Span
from gibbous.explain.formulae.notation import ANYTHING, Notation
from gibbous.explain.maths import Maths


def notation_for(
    span: Span, mark: Callable[[Ref], str] = lambda ref: "", partial: Collection[Expr] = ()
) -> Notation:
    """That of the language in which something was written."""
    return Notation(mark, 1, partial) if span.first_index else _FromZero(mark, partial)


class _FromZero(Notation):
    """Renumbers what it is given, once, and hands it on."""

    def __init__(self, mark: Callable[[Ref], str], partial: Collection[Expr]) -> None:
        super().__init__()
        self._write = Notation(lambda ref: mark(cast(Ref, origin.renumbered(ref, -1))), 0, partial)

    def __call__(self, x: Expr, binding: int = ANYTHING) -> Maths:
        return self._write(origin.renumbered(x, 1), binding)

    def raised(self, exponent: Expr) -> Maths:
        return self._write.raised(origin.renumbered(exponent, 1))

    def test(self, x: Expr) -> Maths:
        return self._write.test(origin.renumbered(x, 1))

    def range(self, loop: Loop) -> Maths:
        return self.rows(Domain((loop,)))

    def rows(self, domain: Domain) -> Maths:
        return self._write.rows(origin.passes(domain, 1))

    def operator(self, function: str, domain: Domain) -> Maths:
        return self._write.operator(function, origin.passes(domain, 1))
