"""What must be computed from the data before a model's shapes and roles can be found."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from gibbous.algebra.expressions import Binder, Expr, Ref
from gibbous.algebra.printing import text
from gibbous.algebra.rewrite import knowing_all_but, names_in, refs, transform, walk
from gibbous.errors import GibbousError, listing, located
from gibbous.model.links import linked, reached
from gibbous.model.passes import checks
from gibbous.model.reads import occurrences
from gibbous.model.statements import (
    Declaration,
    Derived,
    Deterministic,
    Statement,
    Stochastic,
    Values,
)
from gibbous.model.store import Store

S = TypeVar("S", bound=Statement)


def _parents(statements: Iterable[Statement]) -> dict[str, set[str]]:
    parents: dict[str, set[str]] = {}
    for statement in statements:
        if isinstance(statement, Deterministic):
            parents.setdefault(statement.name, set()).update(names_in(statement.expressions))
    return parents


def structural_constants(
    statements: Sequence[Statement],
    declarations: Mapping[str, Declaration],
    derived: Sequence[Derived],
    data: Values,
) -> list[Statement]:
    """Return the statements that compute limits, indices and maps from data, to be run first."""
    structure = [length for declared in declarations.values() for length in declared.shape]
    structure += [x for array in derived for x in array.arguments]
    for statement in statements:
        structure += statement.domain.parts
        for x in (x for root in statement.expressions for x in walk(root)):
            if isinstance(x, Ref | Binder):
                structure += x.indices if isinstance(x, Ref) else x.domain.parts
    wanted, parents = {ref.name for ref in refs(*structure)}, _parents(statements)
    if not wanted & parents.keys():
        return []
    children = linked((parent, name) for name, above in parents.items() for parent in above)
    stochastic = {s.name for s in statements if isinstance(s, Stochastic)}
    unknown = [n for n in stochastic if n in parents or n not in data or np.isnan(data[n]).any()]
    random = reached([*unknown, *(array.name for array in derived)], children)
    early = reached((wanted & parents.keys()) - random, parents) & parents.keys()
    return [statement for statement in statements if statement.name in early]


def with_fixed_structure(statement: S, data: Values) -> S:
    """Mark limits and left-hand indices as known, and refuse any that read more than data."""

    def fixed(x: Expr) -> Expr:
        if not isinstance(x, Ref):
            return x
        if x.name not in data:
            cause = "is not fixed by the data, but a limit or an index on the left uses it"
            cure = "Run over the largest range, and switch terms off with step() or ifelse()."
            raise GibbousError(f"{text(x)} {cause}", x.span or statement.span, cure)
        return replace(x, is_known=True)

    def in_limits(x: Expr) -> Expr:
        if isinstance(x, Binder):
            return x.with_children([*(transform(p, fixed) for p in x.domain.parts), x.body])
        return x

    statement = statement.map_structure(lambda x: transform(x, fixed))
    return statement.map_inputs(lambda x: transform(x, in_limits))


def derived_values(array: Derived, store: Store) -> Values:
    """Check the arguments of a derived array, which must be data, and compute it."""
    with located(array.span):
        for ref in refs(*array.arguments):
            checks.check_rank(ref, store)
        for x in array.arguments:
            for use in occurrences(knowing_all_but((), x), store.root):
                if use.ref.name not in store.data:
                    cure = "Give it in the data, or compute it from the data alone."
                    raise GibbousError(f"{use.ref.name} must be fixed", use.ref.span, cure)
                checks.check_indices(use, store)
                checks.check_defined(use, ~np.isnan(store.values(use.ref.name)), store)
        return {array.name: array.compute(*map(store.root.evaluate, array.arguments))}


def observed_transforms(statements: Sequence[Statement], store: Store) -> list[Statement]:
    """Return the statements that compute what `~` then observes, with all that they need."""
    transforms = [s for name in store.definitions for s in _computed_and_drawn(name, store)]
    if not transforms or not store.first_index:  # In Python, that is an element defined twice.
        return []
    transformed = {statement.name for statement in transforms}
    others = [s for s in statements if s.name not in transformed]
    parents, needed = _parents([*transforms, *others]), set()
    drawn = {s.name for s in others if isinstance(s, Stochastic)} - store.data.keys()
    for statement in transforms:
        needed |= (above := reached([statement.name], parents))
        if unknown := sorted(above & drawn):
            raise GibbousError(
                f"{statement.name} has a distribution and is also computed, "
                f"from the unknown {listing(unknown)}",
                statement.span,
                "Define each element once. Only a function of data alone may also stand left of ~.",
            )
    return transforms + [s for s in others if s.name in needed and isinstance(s, Deterministic)]


def _computed_and_drawn(name: str, store: Store) -> list[Statement]:
    statements = store.definitions[name]
    if len({type(statement) for statement in statements}) < 2:
        return []
    is_drawn, positions = np.zeros(len(store.values(name)), bool), {}
    for statement in statements:
        checks.check_rank(statement.element, store)
        for occurrence in occurrences(statement.node, store.table(statement)):
            checks.check_indices(occurrence, store)
        positions[statement] = store.positions(statement)
        is_drawn[positions[statement]] |= isinstance(statement, Stochastic)
    return [s for s in statements if isinstance(s, Deterministic) and is_drawn[positions[s]].any()]
