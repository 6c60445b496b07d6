"""Counting every numbering of a mixture's components, though the chains may have seen just one.

Give each of K exchangeable components a score, which goes with it when they are renumbered. Every
state has a renumbering whose scores are in order, and one for each way to order any ties. So

    ∫ q(x) dx = ∫ q(x) w(x) dx,  where  w(x) = K! / Π (size of a tie)!  in order, and 0 elsewhere.

Sorted draws follow q w, whichever numberings the chains visited. Any score gives the right answer,
and one that tells the components apart leaves a single mode for the proposal to fit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gibbous.evidence.bridge import LostIntegral
from gibbous.evidence.integrand import Integrand
from gibbous.model.mixtures import Components
from gibbous.model.tables import Floats

_LOOKS = 400  # The draws from which a score is chosen.
_MAX_FEATURES = 200
_DIRECTIONS = 30  # Random sums of features that are tried as the score, beside each one alone.


class Numbering:
    """The score for one of a model's `symmetries`, which none of the others changes.

    A *feature* is an element, or the test that a whole number has some value. One belongs to the
    first component if no renumbering of the rest changes it.
    """

    def __init__(
        self,
        components: Components,
        symmetries: Sequence[Components],
        integrand: Integrand,
        values: Floats,
        generator: np.random.Generator,
    ) -> None:
        self._components, self._integrand, self._generator = components, integrand, generator
        self.count = components.count
        values = values[generator.choice(len(values), _LOOKS)]
        for each in symmetries:
            values = self._renumbered(values, self._shuffles(each.count), each)
        if np.isnan(values).any():
            raise LostIntegral("renumbering the components moves an unknown that is integrated out")
        self._choose_features(values, [x for x in symmetries if x is not components])
        self._choose_score(values)

    def _shuffles(self, count: int) -> NDArray[np.int64]:
        return self._generator.random((_LOOKS, count)).argsort()

    def _renumbered(
        self, values: Floats, order: NDArray[np.int64], components: Components | None = None
    ) -> Floats:
        components = components or self._components
        arrays = self._integrand.arrays_of(values)
        for names in components.partners:  # Those that are taken out have no values.
            for name in arrays.keys() & names:
                arrays = dict.fromkeys(names, arrays[name] * np.nan) | arrays
        order = np.broadcast_to(order, (len(values), components.count))
        return self._integrand.values_in(components.renumber(arrays, order))

    def _features(self, values: Floats) -> Floats:
        picked = values[:, self._columns]
        return np.where(np.isnan(self._levels), np.arcsinh(picked), picked == self._levels)

    def _choose_features(self, values: Floats, others: Sequence[Components]) -> None:
        anew = self._renumbered(values, self._shuffles(self.count))
        is_discrete, pairs = self._integrand.is_discrete, []
        for column in np.flatnonzero((anew != values).any(axis=0)):
            levels = np.unique(values[:, column]) if is_discrete[column] else [np.nan]
            pairs += [(column, level) for level in levels]
        self._columns = np.array([column for column, _ in pairs], int)
        self._levels = np.array([level for _, level in pairs], float)

        but_first = np.c_[np.zeros(_LOOKS, int), 1 + self._shuffles(self.count - 1)]
        moved = [self._renumbered(values, self._shuffles(x.count), x) for x in others]
        is_kept, features = np.ones(len(pairs), bool), self._features(values)
        for there in (self._renumbered(values, but_first), *moved):
            is_kept &= (self._features(there) == features).all(axis=0)
        kept = np.flatnonzero(is_kept)
        kept = kept[np.argsort(~np.isnan(self._levels[kept]), kind="stable")][:_MAX_FEATURES]
        self._columns, self._levels = self._columns[kept], self._levels[kept]

    def _by_component(self, values: Floats) -> Floats:
        """Return the features of each component, by draw, component and feature."""
        swaps = np.tile(np.arange(self.count), (self.count, 1))
        swaps[:, 0], swaps[np.arange(1, self.count), np.arange(1, self.count)] = swaps[0], 0
        return np.stack([self._features(self._renumbered(values, x)) for x in swaps], axis=1)

    def _choose_score(self, values: Floats) -> None:
        """Take the score whose sorted values vary least, beside the gaps between them."""
        features = self._by_component(values)
        size, spreads = features.shape[2], features.std(axis=(0, 1))
        directions = np.c_[np.eye(size), self._generator.normal(size=(size, _DIRECTIONS))]
        directions /= np.where(spreads > 0, spreads, 1)[:, None]
        gaps = np.diff(np.sort(features @ directions, axis=1), axis=1)
        clearness = (gaps.mean(axis=0) / (gaps.std(axis=0) + 1e-9)).min(axis=0)
        self._direction = directions[:, clearness.argmax()]

    def _scores(self, values: Floats) -> Floats:
        # A product of matrices might round two equal rows differently.
        return np.asarray((self._by_component(values) * self._direction).sum(axis=2))

    def sorted(self, values: Floats) -> Floats:
        """Renumber each draw so that its scores are in order, with ties in a random order."""
        scores = self._scores(values)
        return self._renumbered(values, np.lexsort((self._generator.random(scores.shape), scores)))

    def log_weight(self, values: Floats) -> Floats:
        """Return log w."""
        gaps = np.diff(self._scores(values), axis=1)
        total, tied = np.full(len(values), math.lgamma(self.count + 1)), np.ones(len(values))
        for gap in gaps.T:
            tied = np.where(gap == 0, tied + 1, 1)
            total -= np.log(tied)
        return np.where((gaps >= 0).all(axis=1), total, -np.inf)
