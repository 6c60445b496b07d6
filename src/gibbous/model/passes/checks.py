"""What can be wrong between a model and its data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Binder, Expr, Ref
from gibbous.algebra.printing import text
from gibbous.algebra.rewrite import walk
from gibbous.distributions.declaration import WHOLE
from gibbous.distributions.law import Condition
from gibbous.errors import GibbousError, Problems, Span, located, number
from gibbous.model.describing import describe_element, describe_pass, describe_shape, violation
from gibbous.model.reads import Occurrence, occurrences
from gibbous.model.statements import Deterministic, Statement, Stochastic
from gibbous.model.store import Store
from gibbous.model.tables import Table


def check_rank(ref: Ref, store: Store) -> None:
    """Check that a reference has a subscript for each axis of its array."""
    if len(ref.indices) != len(shape := store.shape(ref.name)):
        raise wrong_rank(ref.name, len(ref.indices), ref.span, shape, ref.name in store.data)


def wrong_rank(
    name: str, count: int, span: Span | None, shape: Sequence[int], is_data: bool
) -> GibbousError:
    """Make the error for a reference with the wrong number of subscripts."""
    return GibbousError(
        f"{name} has {count} subscript{'s' * (count != 1)} here, "
        f"but it is {describe_shape(shape)}{' in the data' * is_data}",
        span,
        f"Give it {len(shape)}, one for each axis, or give {name} another shape.",
    )


def check_requirements(statement: Statement, store: Store) -> None:
    """Check the tests of sizes that reading a statement left for the data."""
    table = store.table(statement)
    for needed in statement.requirements if table.size else ():
        with located(needed.span):
            if not (holds := table.evaluate(needed.test)).all():
                row = table.first_where(holds == 0)
                shown = (number(row.evaluate(x).item()) for x in needed.shown)
                place = describe_pass(row) if store.first_index else ""  # Python has no loops.
                raise GibbousError(needed.cause.format(*shown) + place, cure=needed.cure)


def check_indices(occurrence: Occurrence, store: Store) -> None:
    """Check that subscripts are in range. One that reads an unknown is checked in sampling."""
    ref, table, shape = occurrence.ref, occurrence.table, store.shape(occurrence.ref.name)
    for index, length in zip(ref.indices, shape, strict=True):
        if table.size and not index.unknowns:
            values = table.evaluate_index(index)
            valid = (values >= 1) & (values <= length) & (values == np.floor(values))
            if not valid.all():
                raise index_error(ref, index, table.first_where(~valid), store)


def index_error(ref: Ref, index: Expr, row: Table, store: Store) -> GibbousError:
    """Make the error for a subscript that is out of range in one row."""
    index -= 1 - store.first_index
    value = row.evaluate(index).item()
    origin = describe_element(index, row) if isinstance(index, Ref) else text(index)
    cause = f"there is no {describe_element(ref, row)}"
    if origin != number(value) and (store.first_index or isinstance(index, Ref)):
        cause += f": {origin} is {number(value)}"
    if not float(value).is_integer():
        cure = "An index must be a whole number."
    elif not store.first_index:
        shape = describe_shape(store.shape(ref.name))
        cure = f"{ref.name} is {shape}, and indices start at 0. In data, none may be negative."
    elif value < 1:
        cure = "Indices start at 1. If these were numbered from 0, add 1 to them."
        if not isinstance(index, Ref):
            cure = "Indices start at 1. Check the ranges: JAGS reads 1:n-1 as (1:n)-1, not 1:(n-1)."
    else:
        shape = describe_shape(store.shape(ref.name))
        cure = f"{ref.name} is {shape}. Check its size against the loop's limits and the index."
    return GibbousError(cause, ref.span, cure)


def check_defined(occurrence: Occurrence, defined: NDArray[np.bool_], store: Store) -> None:
    """Check that each element that a reference reads is given or defined."""
    ref = occurrence.ref
    if any(index.unknowns for index in ref.indices) or defined.all():
        return
    positions = occurrence.positions()
    if (faults := positions[~defined[positions]]).size:
        missing = store.element_at(ref.name, faults[0])
        if ref.name in store.data:
            cause = f"{missing} is NA in the data, and no statement defines it"
            cure = "Give it a value, leave its row out, or give it a distribution to impute it."
        else:
            cause, cure = f"{missing} is used but never defined", "Check the limits of the loops."
        raise GibbousError(cause, ref.span, cure)


def defined_elements(name: str, store: Store, is_forward: bool) -> NDArray[np.bool_]:
    """Return a mask of the defined elements. None may be defined twice, or computed and given."""
    statements = store.definitions[name]
    owner = np.full(math.prod(store.shape(name)), -1, np.int32)
    for k, statement in enumerate(statements):
        positions = store.positions(statement)
        if (taken := positions[owner[positions] >= 0]).size:
            line = statements[owner[taken[0]]].span.line
            cause = f"{store.element_at(name, taken[0])} is already defined, on line {line}"
            raise GibbousError(cause, statement.span, "Define each element once.")
        owner[positions] = k
        if np.count_nonzero(owner == k) < len(positions):
            repeated = store.element_at(name, int(np.bincount(positions).argmax()))
            cause = f"{repeated} is defined more than once by this loop"
            cure = (
                "Each pass must define its own element: give it the loop's counter as a subscript."
            )
            raise GibbousError(cause, statement.span, cure)
        if is_forward or isinstance(statement, Deterministic):
            values = store.values(name)
            for given in positions[~np.isnan(values[positions])][:1]:
                cause = f"the model computes {store.element_at(name, given)}, but the data set it"
                cure = (
                    f"Remove {name} from the data, or give it a distribution in the model, with ~."
                )
                raise GibbousError(f"{cause} to {number(values[given])}", statement.span, cure)
    return owner >= 0


def check_references(statements: Sequence[Statement], store: Store, is_forward: bool) -> None:
    """Check that every element is defined once, and that everything that is read exists.

    Statements that are run forward define values, even with `~`, so none of those may be given.
    """
    problems = Problems()
    for statement in statements:
        with problems.noted():
            check_requirements(statement, store)
            for occurrence in occurrences(statement.node, store.table(statement)):
                check_indices(occurrence, store)
    problems.raise_any()
    defined = {}
    for name in store.definitions:
        with problems.noted():
            is_given = ~np.isnan(store.values(name))
            defined[name] = defined_elements(name, store, is_forward) | is_given
    problems.raise_any()
    for statement in statements:
        with problems.noted(), located(statement.span):
            for x in (*statement.inputs, *statement.element.indices):
                in_block = x in statement.element.indices
                table = store.elements(statement) if in_block else store.table(statement)
                for occurrence in occurrences(x, table):
                    name = occurrence.ref.name
                    if name not in defined:
                        defined[name] = ~np.isnan(store.values(name))
                    check_indices(occurrence, store)
                    check_defined(occurrence, defined[name], store)
    problems.raise_any()


def check_holds(statement: Stochastic, conditions: Iterable[Condition], table: Table) -> None:
    """Check some conditions of a statement's law in every row of a table."""
    for condition in conditions if table.size else ():
        if not (holds := table.evaluate(condition.test)).all():
            cause = violation(statement, condition, table.first_where(holds == 0))
            cure = "Correct the data or the arguments, or choose a distribution that allows them."
            in_bugs = statement.span.first_index and statement.law.distribution.takes_fractions
            if condition.asks == WHOLE.description and in_bugs:
                cure = (
                    'Correct the data. If fractions are meant, as BUGS allows, pass dialect="bugs".'
                )
            raise GibbousError(cause, statement.span, cure)


def check_conditions(statement: Stochastic, store: Store, allows_fractions: bool = False) -> None:
    """Check those conditions of a statement's law that depend on data alone."""
    law, table = statement.law, store.table(statement)
    may_be_fractional = allows_fractions and law.distribution.takes_fractions
    conditions = law.conditions(statement.node, whole_numbers=not may_be_fractional)
    check_holds(statement, (c for c in conditions if not c.test.unknowns), table)
    if law.is_bounded and not law.is_censored:
        sums = (x for x in walk(law.log_mass()) if isinstance(x, Binder))
        if any(limit.unknowns for x in sums for limit in x.domain.parts):
            cause = f"{law.distribution.name} can be truncated only if the data fix its size"
            raise GibbousError(
                cause, statement.span, "Give the size as data, or remove the bounds."
            )
