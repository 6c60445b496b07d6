"""The draws of a fit, scalar by scalar: in chunks, and with their names."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError
from gibbous.run.coordinates import BY_DRAW
from gibbous.run.diagnostics import Array

if TYPE_CHECKING:
    import xarray as xr

# Draws handled at a time: this bounds the memory, and the working arrays stay in the cache.
_CHUNK_DRAWS = 1 << 16


def posterior_of(fit: Any) -> xr.Dataset:
    try:
        return fit["posterior"].to_dataset()  # type: ignore[no-any-return]
    except (KeyError, TypeError, IndexError, AttributeError):
        cause = f"this {type(fit).__name__} has no posterior group of draws"
        raise GibbousError(cause, cure="Pass the result of sample().") from None


def drawn_variables(posterior: xr.Dataset) -> dict[str, xr.Variable]:
    """Those with chains and draws, which become their first axes."""
    variables = ((str(name), posterior.variables[name]) for name in posterior.data_vars)
    return {name: x.transpose(*BY_DRAW, ...) for name, x in variables if {*BY_DRAW} <= {*x.dims}}


def chunks(draws: NDArray[Any]) -> Iterator[Array]:
    """A few elements at a time, in row-major order, as (element, chain, draw)."""
    # Once glibc has freed a large block, it keeps that much memory instead of giving it back
    # after each chunk. That saves a third of the time, which would go on page faults.
    np.empty(32 * _CHUNK_DRAWS)
    chains, length, *shape = draws.shape
    by_element = np.moveaxis(np.atleast_3d(draws), (0, 1), (-2, -1))
    count, step = math.prod(shape), max(1, _CHUNK_DRAWS // max(1, chains * length))
    for start in range(0, count, step):
        # Indexing copies only the chunk, where reshaping a transposed view would copy it all.
        indices = np.unravel_index(np.arange(start, min(start + step, count)), shape or [1])
        yield np.ascontiguousarray(by_element[indices], dtype=np.float64)


def _ticks(posterior: xr.Dataset, name: str) -> list[Any]:
    return [posterior.get_index(dim) for dim in posterior[name].dims if dim not in BY_DRAW]


def _written(name: str, index: Any) -> str:
    return f"{name}[{','.join(index)}]" if index else name


def labels_of(posterior: xr.Dataset, name: str) -> Iterator[str]:
    """Of an array's elements, in row-major order."""
    return (_written(name, x) for x in product(*(map(str, x) for x in _ticks(posterior, name))))


def label_at(posterior: xr.Dataset, name: str, position: int) -> str:
    ticks = _ticks(posterior, name)
    index = np.unravel_index(position, [len(x) for x in ticks])
    return _written(name, [str(x[k]) for x, k in zip(ticks, index, strict=True)])
