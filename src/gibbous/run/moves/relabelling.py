"""Relabelling the components of a mixture after warm-up, where only the priors tell them apart.

Two components are swapped if that is far more probable. A swap keeps volumes, so the ratio of the
joint densities is about that of the weights of the two labellings.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from gibbous.model.mixtures import Components, components_of
from gibbous.model.tables import Floats
from gibbous.run.ensemble import ChainMove, Ensemble
from gibbous.run.moves.weights import NEGLIGIBLE
from gibbous.updates.swaps import swapped_with


class Relabelling(ChainMove):
    """Sorts each chain's components by greedy swaps of pairs."""

    def after_warm_up(self, chains: Ensemble, sweeps: int) -> NDArray[np.bool_]:
        is_moved = np.zeros(chains.count, bool)
        for components in components_of(chains.model):
            is_moved |= self._sort(chains, components)
        return is_moved

    def _sort(self, chains: Ensemble, components: Components) -> NDArray[np.bool_]:
        moved = swapped_with(components, self.unknowns, also=components.shares)
        is_moved = np.zeros(chains.count, bool)
        if components.ordered or not moved:
            return is_moved

        def swapped(arrays: Mapping[str, Floats], first: int, second: int) -> dict[str, Floats]:
            orders = np.tile(np.arange(components.count), (chains.count, 1))
            orders[:, first], orders[:, second] = second, first
            result = {name: values.copy() for name, values in arrays.items()}
            for x in moved:
                shaped = arrays[x.name].T.reshape(-1, *x.model.store.shape(x.name))
                values = components.renumbered(x.name, shaped, orders).reshape(len(shaped), -1)
                result[x.name][x.positions] = values.T[x.positions]
            return result

        log_density = chains.log_densities().joint
        # These are kept, since a second swap would not undo the first: 1 - (1 - p) may be 0.
        kept = {x.name: chains.read(x.name) for x in moved}
        for _ in range(components.count):  # As many passes as sorting takes.
            before = log_density
            for pair in itertools.combinations(range(components.count), 2):
                chains.place(tried := swapped(kept, *pair))
                proposed = chains.log_densities().joint
                is_better = proposed > log_density - NEGLIGIBLE
                kept = {name: np.where(is_better, tried[name], kept[name]) for name in kept}
                log_density = np.where(is_better, proposed, log_density)
                is_moved |= is_better
            if (log_density == before).all():
                break
        chains.place(kept)
        return is_moved
