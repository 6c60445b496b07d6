"""Draws, as the kernel writes them and as the user gets them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError
from gibbous.lanes.program import aligned_zeros
from gibbous.model.axes import Labels, Place
from gibbous.run import memory
from gibbous.run.coordinates import BY_DRAW, labelled, variable_name
from gibbous.run.trees import Contents

if TYPE_CHECKING:
    import xarray as xr


LOG_LIKELIHOOD = "log_likelihood"  # The group of the arrays whose names have a suffix after #.


class Draws:
    """One buffer, laid out by draw, element and lane, of which a fit's arrays are views.

    The first `count` draws are filled, one from every `thin` sweeps.
    """

    log_likelihood: bool | str = False  # The kind that is recorded.
    dtype: type = np.float64

    def __init__(
        self,
        shapes: Mapping[str, tuple[int, ...]],
        chains: int,
        lanes: int,
        thin: int,
        statistics: Sequence[str] = (),
        labels: Mapping[Place, Labels] | None = None,
    ) -> None:
        self.shapes, self.chains, self.thin, self.count = shapes, chains, thin, 0
        self._statistics, self._labels = statistics, labels or {}
        self.scalars = sum(map(math.prod, shapes.values()))
        self.buffer: NDArray[np.float64] = np.empty((0, self.scalars + len(statistics), lanes))

    @property
    def monitored(self) -> list[str]:
        return [name for name in self.shapes if "#" not in name]

    def reserve(self, total: int) -> None:
        """Make room for so many draws in all, or say why there is none."""
        if total > len(self.buffer):
            self.buffer = self._copy(slice(self.count), total)

    def halve(self) -> None:
        """Keep what twice the thinning would have kept."""
        buffer = self._copy(slice(1 + self.count % 2, self.count, 2), len(self.buffer))
        self.buffer, self.count, self.thin = buffer, self.count // 2, 2 * self.thin

    def clear(self) -> None:
        """Forget the draws. A fit that was made of them keeps them."""
        self.buffer, self.count = self._copy(slice(0), 0), 0

    def _copy(self, kept: slice, total: int) -> NDArray[np.float64]:
        shape = total, *self.buffer.shape[1:]
        if memory.fits(needed := np.dtype(self.dtype).itemsize * math.prod(shape)):
            with contextlib.suppress(MemoryError):
                buffer, old = aligned_zeros(shape, self.dtype), self.buffer[kept]
                buffer[: len(old)] = old
                return buffer
        largest = max(self.shapes, key=lambda name: math.prod(self.shapes[name]))
        what = f"{total:,} draws of {self.scalars:,} numbers in {self.chains:,} chains"
        cure = (
            f"Monitor less ({_described(largest)} is the largest, "
            f"with {math.prod(self.shapes[largest]):,}), "
            "keep fewer draws and raise thin, or run fewer chains."
        )
        raise memory.too_large(what, needed, cure)

    def arrays(self) -> dict[str, NDArray[np.float64]]:
        """Views of the monitored arrays, by chain, draw and their own axes."""
        found, start = {}, 0
        for name, shape in self.shapes.items():
            own = self.buffer[: self.count, start : start + math.prod(shape), : self.chains]
            found[name] = np.moveaxis(own.reshape(self.count, *shape, self.chains), -1, 0)
            start += math.prod(shape)
        return found

    def _statistics_by_name(self) -> dict[str, NDArray[np.float64]]:
        columns = self.buffer[: self.count, self.scalars :, : self.chains].transpose(1, 2, 0)
        return dict(zip(self._statistics, columns, strict=True))

    def _by_group(self) -> dict[str, dict[str, NDArray[np.float64]]]:
        groups: dict[str, dict[str, NDArray[np.float64]]] = {}
        for name, values in self.arrays().items():
            group = LOG_LIKELIHOOD if "#" in name else "posterior"
            groups.setdefault(group, {})[_stem(name)] = values
        return groups

    def groups(self, with_statistics: bool) -> dict[str, Contents | xr.Dataset]:
        """In ArviZ's layout."""
        groups: dict[str, Contents | xr.Dataset] = {}
        for group, arrays in self._by_group().items():
            is_suffixed = group == LOG_LIKELIHOOD
            labels = {
                (_stem(x), k): y for (x, k), y in self._labels.items() if ("#" in x) == is_suffixed
            }
            groups[group] = labelled(arrays, labels, BY_DRAW)
        if with_statistics and self._statistics:
            statistics: dict[str, NDArray[Any]] = {
                name: x > 0 if name == "diverging" else x
                for name, x in self._statistics_by_name().items()
            }
            groups["sample_stats"] = labelled(statistics, {}, BY_DRAW)
        return groups

    def refill(self, fit: xr.DataTree, count: int, total: int) -> None:
        """Take the `count` draws of a fit that `groups` made, with room for so many in all."""
        self.reserve(total)
        self.count = count
        views = self._by_group()
        if "sample_stats" in fit.children:
            views["sample_stats"] = self._statistics_by_name()
        for group, arrays in views.items():
            for name, view in arrays.items():
                found = fit[group].get(variable_name(name)) if group in fit.children else None
                if found is None or found.shape != view.shape:
                    cause = f"this fit cannot be resumed: draws of {name} have been cut out of it"
                    raise GibbousError(cause, cure="Resume it as it came from sample().")
                view[...] = np.asarray(found)


def _stem(name: str) -> str:
    return name.partition("#")[0]


def _described(name: str) -> str:
    return f"the log likelihood of {_stem(name)}" if "#" in name else name
