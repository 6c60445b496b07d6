"""Which arrays are made from which, by name alone."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from gibbous.algebra.expressions import Binder, Expr
from gibbous.algebra.rewrite import names_in, refs, walk
from gibbous.model.links import linked, reached
from gibbous.model.statements import Specification, Statement, Stochastic


class Lineage:
    def __init__(self, specification: Specification) -> None:
        self.statements = (*specification.preparations, *specification.statements)
        self.drawn = {s.name for s in specification.statements if isinstance(s, Stochastic)}
        self._parents: dict[str, set[str]] = {}
        self._children = linked(
            (ref.name, s.name) for s in self.statements for ref in refs(*s.inputs)
        )
        links = [(s.name, s.expressions) for s in self.statements]
        links += [(s.name, (x.test, *x.shown)) for s in self.statements for x in s.requirements]
        links += [(x.name, x.arguments) for x in specification.derived]
        links += [(name, x.shape) for name, x in specification.declarations.items()]
        for name, expressions in links:
            self._parents.setdefault(name, set()).update(names_in(expressions))

    def above(self, names: Iterable[str]) -> set[str]:
        """These, and all that their values or sizes depend on."""
        return reached(names, self._parents)

    def below(self, names: Iterable[str], held: Collection[str] = ()) -> set[str]:
        """These, and all that their values affect, other than through some that are held."""
        return reached(names, {x: own.difference(held) for x, own in self._children.items()})

    @property
    def read(self) -> set[str]:
        """The arrays of which some statement reads values, and not just a size."""
        return {ref.name for s in self.statements for ref in refs(*s.inputs, *_structure(s))}

    @property
    def structural(self) -> set[str]:
        """The arrays whose values say how many nodes there are, or which."""
        return {ref.name for s in self.statements for ref in refs(*_structure(s))}


def _structure(statement: Statement) -> Sequence[Expr]:
    binders = (x for root in statement.expressions for x in walk(root) if isinstance(x, Binder))
    limits = (part for x in binders for part in x.domain.parts)
    return (*statement.domain.parts, *statement.element.indices, *limits)
