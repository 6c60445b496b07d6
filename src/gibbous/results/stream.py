"""Draws that pass through a small buffer, on their way to a shelf or into running moments."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gibbous.errors import GibbousError
from gibbous.results.draws import Draws
from gibbous.results.moments import Moments
from gibbous.results.trees import Contents

if TYPE_CHECKING:
    import xarray as xr


class DrawStream:
    """It empties the buffer of `draws`, which calls its methods in place of those of one name.

    The `shelf` takes the arrays that are kept, in memory or on disk. The others are `reduced`.
    """

    def __init__(self, draws: Draws, shelf: Draws, reduced: Sequence[str]) -> None:
        self._draws, self._shelf, self.reduced = draws, shelf, reduced
        self._moments = self._no_moments()  # Of the draws before the buffer's.

    def _no_moments(self) -> Moments:
        return Moments.unknown({x: self._draws.shapes[x] for x in self.reduced}, self._draws.chains)

    def reserve(self, total: int) -> None:
        self._shelf.reserve(total)

    def make_room(self, count: int) -> None:
        """For some of so many more draws. A buffer ends where a chunk on disk does."""
        draws = self._draws
        self._empty()
        draws.start_at(draws.count, min(count, draws.batch - draws.count % draws.batch))

    def _passed_on(self) -> Moments:
        """Shelve what is in the buffer. It stays there, since the kernel may be adding to it."""
        draws = self._draws
        if draws.count == draws.first:
            return self._moments
        try:
            self._shelf.put(draws.first, draws.held())
        except GibbousError:  # The draws before these can still make a fit.
            draws.count = self._shelf.count = draws.first
            raise
        return self._moments.joined(draws.first, draws.arrays())

    def _empty(self) -> None:
        self._moments = self._passed_on()
        self._draws.start_at(self._draws.count, 0)

    def halve(self) -> None:
        """The moments stay, and count for half as many draws, which each stand for more sweeps."""
        self._empty()
        self._shelf.halve()

    def clear(self) -> None:
        self._shelf.clear()
        self._moments = self._no_moments()

    def groups(self, with_statistics: bool) -> dict[str, Contents | xr.Dataset]:
        draws, moments = self._draws, self._passed_on()
        numbers = {"chain": np.arange(draws.chains), "draw": np.arange(draws.count)}
        groups = {"posterior": Contents({}, numbers), **self._shelf.groups(with_statistics)}
        return {**groups, **moments.groups(draws.count, draws.labels)}

    def refill(self, fit: xr.DataTree, count: int, total: int) -> None:
        self._moments = self._moments.taken_from(fit)
        self._shelf.refill(fit, count, total)
