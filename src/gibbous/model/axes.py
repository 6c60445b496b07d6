"""The labels of the data's axes, which pass to the arrays that share loop counters with them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import TypeAlias

from gibbous.algebra.expressions import Binder, Counter, Expr, Ref
from gibbous.errors import GibbousError, did_you_mean
from gibbous.model.dimensions import Dimensions
from gibbous.model.links import joined
from gibbous.model.statements import Statement
from gibbous.model.store import Store

Place: TypeAlias = tuple[str, int]  # An array, and one of its axes.
Labels: TypeAlias = tuple[str | None, Sequence[Hashable]]  # The axis's name, and its labels.
_ELEMENT = re.compile(r"(?<![\w.])([\w.]+)\s*\[([^\[\]]*)\]")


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
        offered = {found[x]: x[0] for x in sorted(group) if x in found}
        for (first, name), (second, other) in itertools.combinations(offered.items(), 2):
            check_order(other, second, name, first)
        if len(offered) == 1:
            found |= dict.fromkeys(group, next(iter(offered)))
    return found


def check_order(name: str, labels: Labels, other: str, expected: Labels | None) -> None:
    """Labels that only overlap may be meant to be out of step, as in a series and its lag."""
    own, theirs = labels[1], expected[1] if expected else ()
    if len(own) == len(theirs) and tuple(own) != tuple(theirs) and set(own) == set(theirs):
        cause = f"{name} lists the labels of {other} in another order"
        raise GibbousError(cause, cure="Values are matched by position, so reindex them first.")


def check_units(name: str, fitted: Labels | None, new: Labels | None) -> None:
    """For an axis of an unknown whose draws go with new data."""
    if fitted and new and not isinstance(fitted[1], range) and not isinstance(new[1], range):
        for old, own in ((a, b) for a, b in zip(fitted[1], new[1], strict=False) if a != b):
            cause = f"the new data have {own!r} where the fitted {name} has {old!r}"
            cure = "Draws are matched by position. List the fitted units first and in their order, "
            raise GibbousError(cause, cure=cure + f'or pass fresh="{name}" for other units.')


def numbered(text: str, labels: Mapping[Place, Labels], names: Collection[str], first: int) -> str:
    """With numbers, from `first`, for subscripts such as that of `rate[east]`."""

    def number(word: str, place: Place) -> str:
        axis, own = labels.get(place, (None, ()))
        if word in (*names, axis) or not re.match(r"[^\W\d]", word) or isinstance(own, range):
            return word
        if word in own:
            return str(own.index(word) + first)
        if len(word) > 2 and (hint := did_you_mean(word, [x for x in own if isinstance(x, str)])):
            raise GibbousError(f"{place[0]} has no label {word}", cure=hint.strip())
        return word

    def element(found: re.Match[str]) -> str:
        words = [x.strip() for x in found[2].split(",")]
        numbers = [number(x, (found[1], k)) for k, x in enumerate(words)]
        return found[0] if numbers == words else f"{found[1]}[{','.join(numbers)}]"

    return _ELEMENT.sub(element, text) if labels and isinstance(text, str) else text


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
