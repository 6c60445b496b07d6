"""The table of posterior summaries: a row for each element of each monitored array."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, product
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError, GibbousWarning, did_you_mean, listing
from gibbous.run.diagnostics import DIAGNOSTICS, Array, describe
from gibbous.run.switching import Switching, switchings

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

# Draws handled at a time: this bounds the memory, and the working arrays stay in the cache.
_CHUNK_DRAWS = 1 << 16


def summary(
    fit: xr.DataTree,
    var_names: str | Iterable[str] | None = None,
    *,
    prob: float = 0.95,
    relabel: bool = True,
) -> pd.DataFrame:
    """The mean, sd, median, central interval of probability `prob`, and convergence diagnostics.

    `var_names` picks arrays of the posterior. Elements that are NaN in every draw, which the
    model does not define, are left out.

    Where the labels of a mixture's exchangeable components have switched, it warns, and describes
    the draws with the components matched up, in rows marked in a column `relabelled`. With
    `relabel=False` it describes the draws as they are.
    """
    import pandas as pd

    if not (isinstance(prob, Real) and 0 < prob < 1):
        cure = "For a 90% interval, pass prob=0.9."
        raise GibbousError(f"prob is {prob!r}, but must be between 0 and 1", cure=cure)
    probabilities = [(1 - prob) / 2, 0.5, (1 + prob) / 2]
    columns = ["mean", "sd", *(f"{100 * p:.10g}%" for p in probabilities), *DIAGNOSTICS]
    posterior = _posterior(fit)
    # Once glibc has freed a large block, it keeps that much memory instead of giving it back
    # after each chunk. That saves a third of the time, which would go on page faults.
    np.empty(32 * _CHUNK_DRAWS)
    labels: list[str] = []
    tables = [np.empty((0, len(columns)))]
    variables = {
        name: posterior.variables[name].transpose("chain", "draw", ...)
        for name in _chosen(posterior, None)
    }
    switched = list(switchings(getattr(fit, "attrs", {}), variables)) if relabel else []
    owners: list[str] = []
    for name in _chosen(posterior, var_names):
        variable, defined = variables[name], list[bool]()
        values = variable.to_numpy()
        for switching in switched:
            values = switching.undone(name, values)
        for draws in _chunks(values):
            has_draws = ~np.isnan(draws).all(axis=(1, 2)) | (draws.size == 0)
            defined += has_draws.tolist()
            tables.append(describe(draws if has_draws.all() else draws[has_draws], probabilities))
        labels += compress(_labels(posterior, name, variable.dims[2:]), defined)
        owners += [name] * sum(defined)
    table = pd.DataFrame(np.concatenate(tables), index=labels, columns=columns)
    _mark(table, owners, switched)
    return table


def _mark(table: pd.DataFrame, owners: list[str], switched: Sequence[Switching]) -> None:
    """`owners` has the array of each row."""
    shown = [x for x in switched if {*x.components.names, *x.tied} & {*owners}]
    if shown:
        worst = table["r_hat"].groupby(np.array(owners), sort=False).max().to_dict()
        moved = [name for x in shown for name in x.components.names]
        table["relabelled"] = np.isin(owners, moved)
        for switching in shown:
            warnings.warn(switching.note(worst), GibbousWarning, stacklevel=3)


def _posterior(fit: Any) -> Any:
    try:
        return fit["posterior"].to_dataset()
    except (KeyError, TypeError, IndexError, AttributeError):
        cause = f"this {type(fit).__name__} has no posterior group of draws"
        raise GibbousError(cause, cure="Pass the result of sample().") from None


def _chosen(posterior: Any, var_names: str | Iterable[str] | None) -> list[str]:
    known = [n for n in posterior.data_vars if {"chain", "draw"} <= {*posterior.variables[n].dims}]
    if var_names is None:
        return known
    names = [var_names] if isinstance(var_names, str) else list(dict.fromkeys(var_names))
    for name in names:
        if name not in known:
            cure = f"{did_you_mean(str(name), known)}It has {listing(known) or 'none'}."
            raise GibbousError(f"the posterior has no variable {name}", cure=cure)
    return names


def _chunks(draws: NDArray[Any]) -> Iterator[Array]:
    """A few elements at a time, in row-major order, as (element, chain, draw)."""
    chains, length, *shape = draws.shape
    by_element = np.moveaxis(np.atleast_3d(draws), (0, 1), (-2, -1))
    count, step = math.prod(shape), max(1, _CHUNK_DRAWS // max(1, chains * length))
    for start in range(0, count, step):
        # Indexing copies only the chunk, where reshaping a transposed view would copy it all.
        indices = np.unravel_index(np.arange(start, min(start + step, count)), shape or [1])
        yield np.ascontiguousarray(by_element[indices], dtype=np.float64)


def _labels(posterior: Any, name: str, dims: Sequence[str]) -> Iterable[str]:
    if not dims:
        return [name]
    axes = [map(str, posterior.get_index(dim)) for dim in dims]
    return (f"{name}[{','.join(index)}]" for index in product(*axes))
