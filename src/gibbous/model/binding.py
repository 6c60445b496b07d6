"""A model meets its data: shapes, checks, constants, and the role of every stochastic node."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Binder, Expr, Extent, Ref, equal
from gibbous.algebra.printing import text
from gibbous.algebra.rewrite import at, refs, tabulate, transform, walk
from gibbous.distributions.law import Law
from gibbous.errors import GibbousError, Problems
from gibbous.model import checks, constants
from gibbous.model.reads import mark_known
from gibbous.model.schedule import Step, schedule
from gibbous.model.statements import (
    Declaration,
    Deterministic,
    Specification,
    Statement,
    Stochastic,
)
from gibbous.model.store import Store, located

Values: TypeAlias = Mapping[str, NDArray[np.float64]]
S = TypeVar("S", bound=Statement)


class Role(enum.IntEnum):
    OBSERVED = 0
    PARTLY_OBSERVED = 1  # A vector with some elements missing.
    UNKNOWN = 2
    PREDICTED = 3  # Nothing observed depends on it, so it is drawn forward, outside the sweep.


ROLE_SUFFIX = "#role"


def has_role(statement: Statement, role: Role) -> Expr:
    first = at(statement.node, *[1] * len(statement.axes.loops))
    assert isinstance(first, Ref)
    return equal(Ref(first.name + ROLE_SUFFIX, first.indices, is_known=True), int(role))


@dataclass(frozen=True)
class Binding:
    """`steps` hold every statement with an unknown in it, with its known references marked."""

    store: Store
    steps: list[Step]
    # Stochastic statements, split so that all the rows of a piece have one role.
    pieces: dict[Stochastic, dict[Role, Stochastic]]
    # The statements with a row on which something observed depends, or that is observed.
    informative: frozenset[Statement]

    def at_state(self, state: Values) -> Store:
        """All the arrays, given flat values for some of the unknowns."""
        values = {name: self.store.values(name).copy() for name in self.store.definitions}
        for name, given in state.items():
            values[name] = np.where(np.isnan(values[name]), given, values[name])
        store = self.store.with_values(values)
        constants.compute(self.steps, store)
        return store


def bind(specification: Specification, data: Values) -> Binding:
    declarations = specification.declarations
    for statement in specification.preparations:
        if isinstance(statement, Stochastic):
            cure = "Draw it in Python, and give it as data."
            raise GibbousError("a data block cannot draw at random", statement.span, cure)
    data = _with_computed(specification.preparations, declarations, data)
    store, steps = _settled(
        [_as_function(s, data) for s in specification.statements], declarations, data
    )
    is_known = functools.cache(lambda name: ~np.isnan(store.values(name)))
    informative = _assign_roles(steps, store)
    kept, pieces, problems = [], {}, Problems()
    for step in steps:
        statements = tuple(_marked(s, store, is_known) for s in step.statements)
        informative |= {
            new for old, new in zip(step.statements, statements, strict=True) if old in informative
        }
        if any(isinstance(s, Stochastic) or not s.element.is_known for s in statements):
            kept.append(replace(step, statements=statements))
        for statement in statements:
            if isinstance(statement, Stochastic):
                with problems.noted():
                    pieces[statement] = _split(statement, store, is_known)
    problems.raise_any()
    in_written_order = dict(sorted(pieces.items(), key=lambda item: item[0].span.start))
    return Binding(store, kept, in_written_order, frozenset(informative))


def _as_function(statement: Statement, data: Values) -> Statement:
    if isinstance(statement, Stochastic) and statement.law.distribution.is_certain:
        if statement.name not in data:
            law, s = statement.law, statement
            value = tabulate((), lambda: law.distribution.typical(*law.arguments))
            return Deterministic(s.span, s.domain, s.element, s.axes, s.requirements, value=value)
    return statement


def _with_computed(
    statements: Sequence[Statement], declarations: Mapping[str, Declaration], data: Values
) -> Values:
    """The data, and all that some deterministic statements make of them."""
    if not statements:
        return data
    store, _ = _settled(statements, declarations, data)
    return {**store.data, **{n: store.values(n).reshape(store.shape(n)) for n in store.definitions}}


def _settled(
    statements: Sequence[Statement], declarations: Mapping[str, Declaration], data: Values
) -> tuple[Store, list[Step]]:
    """Check and order some statements, and compute their constants."""
    early = _structural_constants(statements, declarations, data)
    if 0 < len(early) < len(statements):
        data = _with_computed(early, declarations, data)
        statements = [statement for statement in statements if statement not in early]
    statements = [_with_fixed_structure(statement, data) for statement in statements]
    store, problems = Store(statements, declarations, data), Problems()
    for statement in statements:
        with problems.noted(), located(statement.span):
            for ref in refs(*statement.domain.parts, statement.node, *statement.inputs):
                checks.check_rank(ref, store)
    problems.raise_any()

    @functools.cache
    def is_given(name: str) -> NDArray[np.bool_]:
        # Whatever no statement defines counts as data, so that a missing index is reported.
        return ~np.isnan(store.values(name)) | (name not in store.definitions)

    statements = [_marked(statement, store, is_given) for statement in statements]
    checks.check_references(statements, store)
    statements = [statement for statement in statements if store.table(statement).size]
    steps = schedule(statements, store)
    constants.compute(steps, store)
    return store, steps


def _names(expressions: Iterable[Expr]) -> set[str]:
    return {x.name for root in expressions for x in walk(root) if isinstance(x, Ref | Extent)}


def _mentioned(statement: Statement) -> tuple[Expr, ...]:
    return (*statement.domain.parts, statement.node, *statement.inputs)


def _structural_constants(
    statements: Sequence[Statement], declarations: Mapping[str, Declaration], data: Values
) -> list[Statement]:
    """The statements that compute limits and indices from data, which must be run first."""
    wanted = _names(length for declared in declarations.values() for length in declared.shape)
    parents: dict[str, set[str]] = {}
    for statement in statements:
        wanted |= _names(statement.domain.parts)
        for x in (x for root in _mentioned(statement) for x in walk(root)):
            if isinstance(x, Ref | Binder):
                wanted |= _names(x.indices if isinstance(x, Ref) else x.domain.parts)
        if isinstance(statement, Deterministic):
            parents.setdefault(statement.name, set()).update(_names(_mentioned(statement)))
    stochastic = {s.name for s in statements if isinstance(s, Stochastic)}
    random = {n for n in stochastic if n in parents or n not in data or np.isnan(data[n]).any()}
    while more := {name for name in parents.keys() - random if parents[name] & random}:
        random |= more
    early = (wanted & parents.keys()) - random
    while more := {p for name in early for p in parents[name] if p in parents} - early:
        early |= more
    return [statement for statement in statements if statement.name in early]


def _with_fixed_structure(statement: S, data: Values) -> S:
    """Limits, and indices on the left, may read only data: mark them so."""

    def fixed(x: Expr) -> Expr:
        if not isinstance(x, Ref):
            return x
        if x.name not in data:
            cause = (
                f"{text(x)} is not fixed by the data, but a limit or an index on the left uses it"
            )
            cure = "Run over the largest range, and switch terms off with step() or ifelse()."
            raise GibbousError(cause, x.span or statement.span, cure)
        return replace(x, is_known=True)

    def in_limits(x: Expr) -> Expr:
        if isinstance(x, Binder):
            return x.with_children([*(transform(p, fixed) for p in x.domain.parts), x.body])
        return x

    domain, axes = (
        d.with_parts([transform(x, fixed) for x in d.parts])
        for d in (statement.domain, statement.axes)
    )
    element = statement.element.with_children(
        [transform(x, fixed) for x in statement.element.indices]
    )
    statement = replace(statement, domain=domain, axes=axes, element=element)
    return statement.map_inputs(lambda x: transform(x, in_limits))


def _marked(statement: S, store: Store, is_known: Callable[[str], NDArray[np.bool_]]) -> S:
    table = store.table(statement)
    with located(statement.span):
        element = mark_known(statement.element, store.elements(statement), is_known)
        assert isinstance(element, Ref)
        return replace(statement, element=element).map_inputs(
            lambda x: mark_known(x, table, is_known)
        )


def _assign_roles(steps: Sequence[Step], store: Store) -> set[Statement]:
    """Walk back from the observations. Returns the statements that the walk meets."""
    informative: set[Statement] = set()
    is_read = {name: np.zeros(len(store.values(name)), bool) for name in store.definitions}
    for step in reversed(steps):
        observed, met = [], []
        for statement, written in zip(step.statements, step.writes, strict=True):
            lacking = np.isnan(store.values(statement.name))
            observed.append(written.rows_reading(~lacking) & isinstance(statement, Stochastic))
            met.append(observed[-1] | written.rows_reading(is_read[statement.name] & lacking))
        met = step.split(step.spread(np.concatenate(met), backwards=True))
        for statement, reads, written, seen, rows in zip(
            step.statements, step.reads, step.writes, observed, met, strict=True
        ):
            name = statement.name
            if rows.any():
                informative.add(statement)
            for read in reads:
                is_read[read.name][read.read_by(rows)] = True
            if isinstance(statement, Stochastic):
                lacks = written.rows_reading(np.isnan(store.values(name)))
                roles = np.where(seen, lacks, np.where(rows, Role.UNKNOWN, Role.PREDICTED))
                table = store.under_name(name + ROLE_SUFFIX, like=name)
                for role in np.flatnonzero(np.bincount(roles)):
                    table[written.read_by(roles == role)] = role
    return informative


def _split(
    statement: Stochastic, store: Store, is_known: Callable[[str], NDArray[np.bool_]]
) -> dict[Role, Stochastic]:
    positions = store.elements(statement).positions(statement.element)
    codes = store.values(statement.name + ROLE_SUFFIX)[positions]
    roles = [role for role in Role if (codes == role).any()]
    pieces = {}
    for role in roles:
        piece = statement
        if len(roles) > 1:
            piece = _marked(statement.where(has_role(statement, role)), store, is_known)
        if role is Role.OBSERVED and piece.law.is_censored:
            piece = replace(piece, law=Law(piece.law.distribution, piece.law.arguments))
        checks.check_conditions(piece, store)
        pieces[role] = piece
    return pieces
