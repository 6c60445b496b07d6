"""What new data mean for a fitted model: which units are other units, and which summaries stay.

Two axes count the same *units* if one loop runs along both, as `i` does in `y[i] ~ dpois(x[i])`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence

import numpy as np

from gibbous.algebra.expressions import Binder, Counter, Expr, Ref
from gibbous.errors import GibbousError
from gibbous.model.axes import Place
from gibbous.model.links import joined
from gibbous.model.statements import Statement, Values
from gibbous.model.store import Store


def uses(x: Expr, counters: Collection[Counter]) -> Iterator[tuple[Counter, Place]]:
    """Each axis that is subscripted by one of some counters."""
    if isinstance(x, Ref):
        yield from ((k, (x.name, axis)) for axis, k in enumerate(x.indices) if k in counters)  # type: ignore[misc]
    inside = x.counters.intersection(counters) if isinstance(x, Binder) else counters
    for child in x.children:
        yield from uses(child, inside)


def overlap(first: Sequence[int], second: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(min(a, b)) for a, b in zip(first, second, strict=True))


class Units:
    """The kinds of unit in a fitted model. `outcomes` names the arrays that will be predicted."""

    def __init__(
        self, statements: Sequence[Statement], store: Store, outcomes: Collection[str]
    ) -> None:
        self._store, tied = store, list[set[Place]]()
        for s in statements:
            shared: dict[tuple[Counter, int], set[Place]] = {}
            for x in (s.element, *s.inputs_by_element):
                for counter, place in uses(x, s.domain.counters | s.axes.counters):
                    shared.setdefault((counter, self._length(place)), set()).add(place)
            tied += shared.values()
        self._kinds = {place: kind for kind in map(frozenset, joined(tied)) for place in kind}
        self.observed = {x for name in outcomes for kind in self._of(name) for x in kind}

    def _length(self, place: Place) -> int:
        return self._store.shape(place[0])[place[1]]

    def _of(self, name: str) -> set[frozenset[Place]]:
        return {kind for place, kind in self._kinds.items() if place[0] == name}

    def summarised(self, names: Collection[str], drawn: Collection[str]) -> set[Place]:
        """The axes of some arrays along which a sum describes the fitted sample."""
        return {
            place
            for place, kind in self._kinds.items()
            if place[0] in names
            and any(name in drawn for name, _ in kind)
            and (place in self.observed or len(self._store.shape(place[0])) == 1)
        }

    def renewed(self, latent: Collection[str], data: Values) -> set[str]:
        """The latent arrays whose units the new data replace, and do not just extend."""
        found = set()
        for name, values in data.items():
            kinds = self._of(name)
            kinds = {kind for kind in kinds if kind <= self.observed} or kinds
            if kinds and name in self._store.data and not self.continues(name, values, gaps=True):
                found |= {other for other in latent if kinds <= self._of(other)}
        return found

    def continues(self, name: str, values: np.ndarray, gaps: bool = False) -> bool:
        """Whether new values agree with the old wherever both reach, perhaps but for new gaps."""
        old = self._store.array(name)
        new = values.reshape(values.shape + (1,) * (old.ndim - values.ndim))
        if new.ndim != old.ndim:
            return False
        old, new = (x[overlap(old.shape, new.shape)] for x in (old, new))
        return bool(((old == new) | np.isnan(new) & (np.isnan(old) | gaps)).all())

    def shape_after(self, name: str, data: Values) -> tuple[int, ...]:
        """Of an array that follows the lengths of the new data."""
        lengths = list(self._store.shape(name))
        for axis in range(len(lengths)):
            for other, k in self._kinds.get((name, axis), ()):
                if other in data:
                    lengths[axis] = (*data[other].shape, *[1] * (k + 1))[k]
        return tuple(lengths)

    def check_lengths(self, store: Store, names: Collection[str]) -> None:
        """Axes that counted the same units must still agree, or old values would be mixed in."""
        for kind in set(self._kinds.values()):
            lengths = {store.shape(x)[k]: x for x, k in sorted(kind) if x in names}
            if len(lengths) > 1:
                (n, first), (m, second), *_ = lengths.items()
                cause = f"{first} and {second} ran over the same units, "
                cause += f"but now {first} has {n} and {second} has {m}"
                cure = "Give new values for every array along that axis, and for its count."
                raise GibbousError(cause, cure=cure)
