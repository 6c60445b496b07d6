"""What each statement defines and reads, counting every array that is not a constant."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from gibbous.algebra.expressions import Binder, Counter, Domain, Expr, Loop, Ref
from gibbous.algebra.origin import as_written
from gibbous.algebra.printing import text
from gibbous.algebra.rewrite import at, knowing_all_but, refs, renamed
from gibbous.graph.network import NodeKind
from gibbous.model.links import linked, reached
from gibbous.model.statements import Statement, Stochastic


@dataclass(frozen=True)
class Reading:
    """A reference to an array that varies, with the loops of the sums and slices around it."""

    ref: Ref
    inner: Mapping[Counter, Loop]

    @property
    def label(self) -> str:
        """Return the reference as a user would write it."""
        return label(self.ref, frozenset(self.inner))


@dataclass(frozen=True, eq=False)
class Relation:
    """A statement in which only constants are marked as known: observations are nodes too.

    A deterministic block is taken element by element. A multivariate draw stays whole.
    """

    statement: Statement
    inputs: tuple[Expr, ...]

    @property
    def is_random(self) -> bool:
        """Say whether the statement is stochastic."""
        return isinstance(self.statement, Stochastic)

    @property
    def kind(self) -> NodeKind:
        """Return the kind of the nodes that the statement defines."""
        if not isinstance(self.statement, Stochastic):
            return NodeKind.COMPUTED
        return NodeKind.FACTOR if self.statement.is_factor_only else NodeKind.RANDOM

    @property
    def is_joint(self) -> bool:
        """Say whether it draws a whole vector or matrix at once."""
        return self.is_random and bool(self.statement.axes.loops)

    @property
    def label(self) -> str:
        """Return the left side as a user would write it."""
        return label(self.statement.element, self.statement.axes.counters)

    @functools.cached_property
    def loops(self) -> dict[Counter, Loop]:
        """Return the loops around the statement and along its axes, by counter."""
        return _by_counter(self.statement.domain) | _by_counter(self.statement.axes)

    @functools.cached_property
    def readings(self) -> list[Reading]:
        """Return each reference in the inputs to an array that is not a constant."""

        def visit(x: Expr, inner: dict[Counter, Loop]) -> Iterator[Reading]:
            if isinstance(x, Binder):
                x = renamed(x, frozenset(self.loops))
                inner = inner | _by_counter(x.domain)
            if isinstance(x, Ref) and not x.is_known:
                yield Reading(x, inner)
            for child in x.children:
                if child.unknowns:
                    yield from visit(child, inner)

        return [reading for x in self.inputs for reading in visit(x, {})]


def relations_of(statements: Sequence[Statement]) -> list[Relation]:
    """Return a relation for each statement whose array is random, or depends on one that is."""
    readers = linked((ref.name, s.name) for s in statements for ref in refs(*_influences(s)))
    varying = reached((s.name for s in statements if isinstance(s, Stochastic)), readers)
    relations = []
    for statement in (s for s in statements if s.name in varying):
        inputs = _influences(statement)
        if not isinstance(statement, Stochastic):
            inputs = [at(x, *_by_counter(statement.axes)) for x in inputs]
        # Whatever the indices on the left read, the data have fixed which elements exist.
        element = statement.element.map(lambda x: knowing_all_but((), x))
        inputs = [knowing_all_but(varying, x) for x in inputs]
        relations.append(Relation(replace(statement, element=element), tuple(inputs)))
    return relations


def label(ref: Ref, slices: frozenset[Counter]) -> str:
    """Write a reference as a user would, with a blank for each index that runs over a slice."""
    indices = as_written(ref).indices
    outside = ["" if x.counters & slices else text(x).replace(" ", "") for x in indices]
    return f"{ref.name}[{','.join(outside)}]" if any(outside) else ref.name


def _influences(statement: Statement) -> list[Expr]:
    """Return the inputs, with the limits and left-hand indices, which may read observations too."""
    structure = (*statement.domain.parts, *statement.axes.parts, *statement.element.indices)
    return [*statement.inputs, *(x for x in structure if any(refs(x)))]


def _by_counter(domain: Domain) -> dict[Counter, Loop]:
    return {loop.counter: loop for loop in domain.loops}
