"""Draws, as the kernel writes them and as the user gets them."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError
from gibbous.lanes.program import aligned_zeros
from gibbous.model.axes import Labels, Place
from gibbous.model.store import Store

if TYPE_CHECKING:
    import xarray as xr


class Draws:
    """One buffer, laid out by draw, element and lane, of which the result's arrays are views."""

    def __init__(
        self,
        names: Sequence[str],
        store: Store,
        draws: int,
        lanes: int,
        statistics: Sequence[str] = (),
        labels: Mapping[Place, Labels] | None = None,
    ) -> None:
        self._labels = labels or {}
        self._shapes = {name: store.shape(name) for name in names}
        self._statistics = statistics
        self.findings: Callable[[], Mapping[str, str]] = dict  # Attributes known after a run.
        shape = draws, sum(map(math.prod, self._shapes.values())) + len(statistics), lanes
        needed = 8 * math.prod(shape)
        try:
            if needed > _physical_memory():
                raise MemoryError
            self.buffer = aligned_zeros(shape)
        except MemoryError:
            largest = max(names, key=lambda name: math.prod(self._shapes[name]))
            cause = f"the draws would take {needed / 1e9:,.1f} GB, more memory than there is"
            cure = f"Monitor less ({largest} is the largest), or keep fewer draws with thin."
            raise GibbousError(cause, cure=cure) from None

    def _axes(self, name: str, taken: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """With the data's labels, or else numbered from 1."""
        axes: dict[str, NDArray[Any]] = {}
        for k, length in enumerate(self._shapes[name]):
            wanted, given = self._labels.get((name, k), (None, ()))
            labels = np.array(given if all(type(x) is int for x in given) else [*map(str, given)])
            if len(set(labels)) != length:
                wanted, labels = None, np.arange(1, length + 1)
            is_free = wanted not in (None, "chain", "draw", *axes, *self._shapes)
            is_free &= np.array_equal(taken.get(str(wanted), labels), labels) and "/" not in str(
                wanted
            )
            axes[str(wanted) if is_free else f"{name}_dim_{k}"] = labels
        return axes

    def tree(self, chains: int, draws: int, attributes: Mapping[str, Any]) -> xr.DataTree:
        """In ArviZ's layout."""
        import xarray as xr

        variables, start = {}, 0
        coordinates = {"chain": np.arange(chains), "draw": np.arange(draws)}
        for name, shape in self._shapes.items():
            own = self.buffer[:draws, start : start + math.prod(shape), :chains]
            start += math.prod(shape)
            coordinates |= (axes := self._axes(name, coordinates))
            label = name + "_" * (name in ("chain", "draw"))
            variables[label] = (
                ("chain", "draw", *axes),
                np.moveaxis(own.reshape(draws, *shape, chains), -1, 0),
            )
        groups = {"posterior": xr.DataTree(xr.Dataset(variables, coordinates))}
        if self._statistics and attributes["sweep"] != "textbook":
            columns = self.buffer[:draws, start:, :chains].transpose(1, 2, 0)
            statistics = {
                name: (("chain", "draw"), x > 0 if name == "diverging" else x)
                for name, x in zip(self._statistics, columns, strict=True)
            }
            labels = {name: coordinates[name] for name in ("chain", "draw")}
            groups["sample_stats"] = xr.DataTree(xr.Dataset(statistics, labels))
        findings = self.findings() if draws else {}
        return xr.DataTree(xr.Dataset(attrs={**attributes, **findings}), groups)


def _physical_memory() -> float:
    if not hasattr(os, "sysconf"):
        return math.inf
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def check_writable(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Before a long run, so that its draws are not lost for a typing error."""
    folder = path.resolve().parent
    if path.resolve() in map(Path.resolve, inputs):
        raise GibbousError(f"{path} is an input of this run", cure="Name another file to write.")
    if path.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
        cause = (
            f"{path} is a directory" if path.is_dir() else f"cannot write in the folder {folder}"
        )
        raise GibbousError(cause, cure="Name a file in a folder that exists.")


def save(fit: xr.DataTree, path: Path) -> None:
    """As netCDF. An existing file is replaced only by a complete one."""
    path = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".gibbous-") as folder:
            fit.to_netcdf(Path(folder, "fit.nc"), engine="h5netcdf")
            Path(folder, "fit.nc").replace(path)
    except OSError as error:
        raise GibbousError(f"cannot write {path}: {error.strerror or error}") from None
