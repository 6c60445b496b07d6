"""The statements that every front end produces. A loop stays one statement."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import ONE, Array, Domain, Expr, Ref
from gibbous.algebra.rewrite import at, shape_of, substituted
from gibbous.distributions.constraints import LOG_LIKELIHOOD
from gibbous.distributions.law import Law
from gibbous.errors import Span
from gibbous.model.dimensions import Dimensions

Values: TypeAlias = Mapping[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Requirement:
    """A test of sizes that only the data can settle. `shown` fills the `{}`s of `cause`."""

    test: Expr
    cause: str
    shown: tuple[Expr, ...]
    span: Span
    cure: str = ""


class Defines(Protocol):
    """A statement, or some of its rows."""

    @property
    def span(self) -> Span: ...
    @property
    def element(self) -> Ref: ...
    @property
    def axes(self) -> Domain: ...


@dataclass(frozen=True, eq=False)
class Statement:
    """Defines one node, an element or a block of an array, for each pass through its domain.

    Such a pass is called a row. A block's `element` has the counters of its `axes` in its indices.
    """

    span: Span
    domain: Domain
    element: Ref
    axes: Domain = Domain()
    requirements: tuple[Requirement, ...] = ()

    @property
    def name(self) -> str:
        return self.element.name

    @property
    def node(self) -> Expr:
        return Array(self.axes, self.element) if self.axes.loops else self.element

    @property
    def first_element(self) -> Ref:
        """That by which a vector or a matrix is known, in an array with an entry for each node."""
        return substituted(self.element, dict.fromkeys(self.axes.indices, ONE))

    @property
    def inputs(self) -> tuple[Expr, ...]:
        """The right-hand side, with no free counters but those of the domain."""
        raise NotImplementedError

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (*self.domain.parts, self.node, *self.inputs)

    def map_inputs(self, change: Callable[[Expr], Expr]) -> Self:
        raise NotImplementedError

    def map_structure(self, change: Callable[[Expr], Expr]) -> Self:
        """Of what settles which nodes there are: the limits, and the subscripts on the left."""
        domain, axes = self.domain.map(change), self.axes.map(change)
        return replace(self, domain=domain, axes=axes, element=self.element.map(change))

    @property
    def inputs_by_element(self) -> list[Expr]:
        """Each input that has as many axes as the node, at the same place as `element`."""
        own = self.axes.indices
        return [at(x, *own) if len(shape_of(x)) == len(own) else x for x in self.inputs]

    @cached_property
    def unknowns(self) -> frozenset[str]:
        """The arrays with unknown elements that it defines or reads."""
        return self.node.unknowns.union(*(x.unknowns for x in self.inputs))

    def where(self, *conditions: Expr) -> Self:
        return replace(self, domain=self.domain.where(*conditions))


@dataclass(frozen=True, eq=False)
class Deterministic(Statement):
    """`node <- value`"""

    value: Expr = field(kw_only=True)

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return (self.value,)

    def map_inputs(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, value=change(self.value))


@dataclass(frozen=True, eq=False)
class Stochastic(Statement):
    """`node ~ law`: an unknown or an observation, and a factor of the joint density."""

    law: Law = field(kw_only=True)

    @property
    def is_factor_only(self) -> bool:
        """Whether it is a bare term of the log density, which defines no variable."""
        return self.law.distribution.name == LOG_LIKELIHOOD.name

    @property
    def inputs(self) -> tuple[Expr, ...]:
        return self.law.expressions

    def map_inputs(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, law=self.law.map(change))


@dataclass(frozen=True)
class Declaration:
    """A shape that the user has stated."""

    span: Span
    shape: tuple[Expr, ...]


@dataclass(frozen=True)
class Derived:
    """An array that a NumPy function makes from data, such as the islands of a map."""

    name: str
    compute: Callable[..., Any]
    arguments: tuple[Expr, ...]
    span: Span


@dataclass(frozen=True)
class Specification:
    """A model before it meets its data. `preparations` compute more data from the user's."""

    statements: tuple[Statement, ...]
    declarations: dict[str, Declaration] = field(default_factory=dict)
    preparations: tuple[Statement, ...] = ()
    derived: tuple[Derived, ...] = ()
    allows_fractional_counts: bool = False
    dimensions: Dimensions = field(default_factory=dict)  # Of a model that is written in Python.
