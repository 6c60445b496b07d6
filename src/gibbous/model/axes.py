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
    """Label the axes of a Python model: by their plates, and otherwise by position from 0."""
    return {
        (name, k): (axis.name, axis.labels_for(size)) if axis else (None, range(size))
        for name, axes in dimensions.items()
        for k, (axis, size) in enumerate(zip(axes, store.shape(name), strict=True))
    }


def inherited_labels(
    statements: Iterable[Statement], store: Store, given: Mapping[Place, Labels]
) -> dict[Place, Labels]:
    """Pass the given labels on to each axis that shares a loop counter with a labelled one.

    An axis that could take two different sets of labels takes neither.
    """
    tied: list[set[Place]] = []
    for statement in statements if given else ():
        shared: dict[Hashable, set[Place]] = {}
        for x in (statement.node, *statement.inputs):
            _note_counters(x, {}, shared, store)
        tied += shared.values()
    labels = {x: y for x, y in given.items() if store.shape(x[0])[x[1] :][:1] == (len(y[1]),)}
    for group in joined(tied):
        offered = {labels[x]: x[0] for x in sorted(group) if x in labels}
        for (first, name), (second, other) in itertools.combinations(offered.items(), 2):
            check_order(other, second, name, first)
        if len(offered) == 1:
            labels |= dict.fromkeys(group, next(iter(offered)))
    return labels


def check_order(name: str, labels: Labels, other: str, expected: Labels | None) -> None:
    """Refuse an axis that has the labels of another, in a different order.

    Labels that only overlap may be meant to be out of step, as in a series and its lag.
    """
    ours, theirs = labels[1], expected[1] if expected else ()
    if len(ours) == len(theirs) and tuple(ours) != tuple(theirs) and set(ours) == set(theirs):
        cause = f"{name} lists the labels of {other} in another order"
        raise GibbousError(cause, cure="Values are matched by position, so reindex them first.")


def check_units(name: str, fitted: Labels | None, new: Labels | None) -> None:
    """Refuse new data whose labels differ from those of a fitted unknown that goes with them."""
    if fitted and new and not isinstance(fitted[1], range) and not isinstance(new[1], range):
        for old, given in ((a, b) for a, b in zip(fitted[1], new[1], strict=False) if a != b):
            cause = f"the new data have {given!r} where the fitted {name} has {old!r}"
            cure = "Draws are matched by position. List the fitted units first and in their order, "
            raise GibbousError(cause, cure=cure + f'or pass fresh="{name}" for other units.')


def numbered(text: str, labels: Mapping[Place, Labels], names: Collection[str], first: int) -> str:
    """Replace each label in a subscript, as in `rate[east]`, by its number from `first`."""

    def number(word: str, place: Place) -> str:
        axis, known = labels.get(place, (None, ()))
        if word in (*names, axis) or not re.match(r"[^\W\d]", word) or isinstance(known, range):
            return word
        if word in known:
            return str(known.index(word) + first)
        if len(word) > 2 and (hint := did_you_mean(word, [x for x in known if isinstance(x, str)])):
            raise GibbousError(f"{place[0]} has no label {word}", cure=hint.strip())
        return word

    def element(match: re.Match[str]) -> str:
        words = [x.strip() for x in match[2].split(",")]
        numbers = [number(x, (match[1], k)) for k, x in enumerate(words)]
        return match[0] if numbers == words else f"{match[1]}[{','.join(numbers)}]"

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
