"""The copies of a mode under the numberings of a mixture's exchangeable components.

Copies are no new modes. But where there are several modes, each must have all its copies in the
reference, or those that have more would get more than their weight.
"""

from __future__ import annotations

import itertools
import math

import numpy as np

from gibbous.model.mixtures import symmetries
from gibbous.model.tables import Floats
from gibbous.run.engine.chains import ChainState
from gibbous.run.tempering.code import LadderCode
from gibbous.run.tempering.components import Component

_MAX_LISTED = 5040  # Numberings. Those of seven components take some milliseconds to try.
_MAX_SQUARED_DISTANCE = 20.0  # Of any feature of a state from its mode, in standard deviations.


class Copies:
    """The renumberings of the tempered states, of which there are `count`."""

    def __init__(self, code: LadderCode, chains: ChainState) -> None:
        self._code, names = code, {x.name for x in code.arrays}
        found = symmetries(code.model.untempered, lambda name: chains.read(name)[:, 0])
        self._groups = [x.components for x in found if names.intersection(x.components.names)]
        self.count = math.prod(math.factorial(x.count) for x in self._groups)

    def _arrays(self, state: Floats) -> dict[str, Floats]:
        """Return each copy of a state, by array, element and copy. Stored nodes may be stale."""
        fields, store = self._code.arrays, self._code.model.store
        parts = np.split(state, np.cumsum([x.size for x in fields])[:-1])
        arrays = {
            x.name: np.broadcast_to(
                y.reshape(store.shape(x.name)), (self.count, *store.shape(x.name))
            )
            for x, y in zip(fields, parts, strict=True)
        }
        orders = itertools.product(*(itertools.permutations(range(x.count)) for x in self._groups))
        for group, order in zip(self._groups, zip(*orders, strict=True), strict=True):
            arrays = group.renumber(arrays, np.array(order))
        return {name: x.reshape(self.count, -1).T for name, x in arrays.items()}

    def of(self, state: Floats) -> Floats:
        """Return the copies of a state, by element and copy."""
        arrays = self._arrays(state)
        return np.vstack([arrays[x.name] for x in self._code.arrays])

    def is_known(self, state: Floats, components: list[Component]) -> bool:
        """Say whether some copy of a state is typical of one of some components."""
        if not 1 < self.count <= _MAX_LISTED:
            return False
        arrays = self._arrays(state)
        features = {
            k: x.features(arrays[x.name][x.positions])
            for k, x in enumerate(self._code.references)
            if not x.piece.law.distribution.space.is_discrete
        }

        def is_typical(component: Component) -> bool:
            is_near = np.ones(self.count, bool)
            for k, values in features.items():
                mean, variance = (x[:, None] for x in component.moments[k])
                is_near &= ((values - mean) ** 2 <= _MAX_SQUARED_DISTANCE * variance).all(axis=0)
            return bool(is_near.any())

        return bool(features) and any(map(is_typical, components))
