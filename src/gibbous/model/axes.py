"""Passing the labels of the data's axes on to the arrays that share loop counters with them."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

from gibbous.algebra.expressions import Binder, Counter, Expr, Ref
from gibbous.model.dimensions import Dimensions
from gibbous.model.links import joined
from gibbous.model.statements import Statement
from gibbous.model.store import Store

Place: TypeAlias = tuple[str, int]  # An array, and one of its axes.
Labels: TypeAlias = tuple[str | None, Sequence[Hashable]]  # The axis's name, and its labels.


def declared_labels(dimensions: Dimensions, store: Store) -> dict[Place, Labels]:
    """Those of each plate, and otherwise positions from 0."""
    return {
        (name, k): (axis.name, axis.labels_for(size)) if axis else (None, range(size))
        for name, axes in dimensions.items()
        for k, (axis, size) in enumerate(zip(axes, store.shape(name), strict=True))
    }


def inherited_labels(
    statements: Iterable[Statement], store: Store, given: Mapping[Place, Labels]
) -> dict[Place, Labels]:
    """An axis that could take two different sets of labels takes neither."""
    tied: list[set[Place]] = []
    for statement in statements if given else ():
        shared: dict[Hashable, set[Place]] = {}
        for x in (statement.node, *statement.inputs):
            _note_counters(x, {}, shared, store)
        tied += shared.values()
    found = {x: own for x, own in given.items() if store.shape(x[0])[x[1] :][:1] == (len(own[1]),)}
    for group in joined(tied):
        if len(offered := {found[x] for x in group if x in found}) == 1:
            found |= dict.fromkeys(group, offered.pop())
    return found


def _note_counters(
    x: Expr, binders: Mapping[Counter, int], shared: dict[Hashable, set[Place]], store: Store
) -> None:
    if isinstance(x, Binder):
        binders = {**binders, **dict.fromkeys(x.domain.counters, id(x))}
    for axis, index in enumerate(x.indices if isinstance(x, Ref) else ()):
        if isinstance(index, Counter) and isinstance(x, Ref):
            key = index, binders.get(index), store.shape(x.name)[axis]
            shared.setdefault(key, set()).add((x.name, axis))
    for child in x.children:
        _note_counters(child, binders, shared, store)
