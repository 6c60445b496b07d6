"""Putting groups of arrays into a tree, quickly enough for thousands of small fits.

xarray checks and copies a tree for longer than a small model takes to sample. So a tree is made
once for each layout, and the next ones are unpickled from it, with their own arrays in place.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

if TYPE_CHECKING:
    import xarray as xr

_LAYOUTS_KEPT = 8
_pickled: dict[Hashable, bytes] = {}


class Contents(NamedTuple):
    """Of a dataset. Each variable has the names of its axes."""

    variables: dict[str, tuple[tuple[str, ...], NDArray[Any]]]
    coordinates: dict[str, NDArray[Any]]
    attributes: Mapping[str, Any] = {}

    def dataset(self) -> xr.Dataset:
        import xarray as xr

        return xr.Dataset(self.variables, self.coordinates, self.attributes)

    @property
    def layout(self) -> Hashable:
        shapes = ((name, axes, x.shape, x.dtype) for name, (axes, x) in self.variables.items())
        return *shapes, *((name, x.dtype, x.tobytes()) for name, x in self.coordinates.items())


def tree_of(
    groups: Mapping[str, Contents | xr.Dataset], attributes: Mapping[str, Any]
) -> xr.DataTree:
    """It holds the arrays themselves, and no copies."""
    plain = {name: group for name, group in groups.items() if isinstance(group, Contents)}
    arrays = [x for group in plain.values() for _, x in group.variables.values()]
    layout = tuple((name, group.layout) for name, group in plain.items())
    if (skeleton := _pickled.get(layout)) is None:
        if len(_pickled) >= _LAYOUTS_KEPT:
            _pickled.clear()
        skeleton = _pickled[layout] = _skeleton(plain)
    tree: xr.DataTree = _Filler(skeleton, arrays).load()
    tree.attrs = attributes
    for name, group in groups.items():
        if not isinstance(group, Contents):
            tree[name] = group
        else:
            tree.children[name].attrs = group.attributes
    return tree


def _skeleton(groups: Mapping[str, Contents]) -> bytes:
    import xarray as xr

    tree, held = xr.DataTree.from_dict({name: x.dataset() for name, x in groups.items()}), []
    for name, group in groups.items():
        for variable in map(tree[name].variables.__getitem__, group.variables):
            variable.data = variable.data.view()  # One array may be given twice.
            held.append(variable.data)
    _Emptier(file := io.BytesIO(), held).dump(tree)
    return file.getvalue()


class _Emptier(pickle.Pickler):
    """It writes each of some arrays as its place among them."""

    def __init__(self, file: io.BytesIO, arrays: Sequence[object]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._places = {id(array): k for k, array in enumerate(arrays)}

    def persistent_id(self, obj: object) -> int | None:
        return self._places.get(id(obj))


class _Filler(pickle.Unpickler):
    def __init__(self, skeleton: bytes, arrays: Sequence[object]) -> None:
        super().__init__(io.BytesIO(skeleton))
        self._arrays = arrays

    def persistent_load(self, pid: int) -> object:
        return self._arrays[pid]
