"""The table of posterior summaries: a row for each element of each monitored array."""

from __future__ import annotations

import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from gibbous.errors import GibbousError, GibbousWarning, did_you_mean, listing
from gibbous.run.convergence import R_HAT
from gibbous.run.diagnostics import DIAGNOSTICS, describe
from gibbous.run.nets.tables import has_tables, marginal_tables, nodes_of
from gibbous.run.scalars import chunks, drawn_variables, labels_of, posterior_of
from gibbous.run.switching import Switching, switchings

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr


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

    If a run stopped short of convergence, it warns, and a column `unconverged` has the likely cause
    in the rows concerned.

    For a Bayes net it has the marginal tables instead, indexed by node and state.
    """
    import pandas as pd

    if not (isinstance(prob, Real) and 0 < prob < 1):
        cure = "For a 90% interval, pass prob=0.9."
        raise GibbousError(f"prob is {prob!r}, but must be between 0 and 1", cure=cure)
    if has_tables(fit):
        if fit.attrs.get("converged") == 0:
            warnings.warn(fit.attrs["verdict"], GibbousWarning, stacklevel=2)
        return marginal_tables(fit, chosen(nodes_of(fit), var_names))
    probabilities = [(1 - prob) / 2, 0.5, (1 + prob) / 2]
    columns = ["mean", "sd", *(f"{100 * p:.10g}%" for p in probabilities), *DIAGNOSTICS]
    posterior = posterior_of(fit)
    labels: list[str] = []
    tables = [np.empty((0, len(columns)))]
    variables, attributes = drawn_variables(posterior), getattr(fit, "attrs", {})
    switched = list(switchings(attributes, variables)) if relabel else []
    owners: list[str] = []
    for name in chosen(list(variables), var_names):
        variable, defined = variables[name], list[bool]()
        values = variable.to_numpy()
        for switching in switched:
            values = switching.undone(name, values)
        for draws in chunks(values):
            has_draws = ~np.isnan(draws).all(axis=(1, 2)) | (draws.size == 0)
            defined += has_draws.tolist()
            tables.append(describe(draws if has_draws.all() else draws[has_draws], probabilities))
        labels += compress(labels_of(posterior, name), defined)
        owners += [name] * sum(defined)
    table = pd.DataFrame(np.concatenate(tables), index=labels, columns=columns)
    _mark(table, owners, switched)
    if attributes.get("converged") == 0:
        _mark_unconverged(table, attributes)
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


def _mark_unconverged(table: pd.DataFrame, attributes: Mapping[str, Any]) -> None:
    """The rows that are behind the verdict get its cause."""
    ess = np.minimum(table["ess_bulk"], table["ess_tail"])
    misses = (table["r_hat"] >= R_HAT) | (ess < attributes["wanted_ess"])
    misses |= table.index.isin(json.loads(attributes["worst"]))
    table["unconverged"] = np.where(misses, attributes["likely_cause"], "")
    warnings.warn(attributes["verdict"], GibbousWarning, stacklevel=3)


def chosen(known: list[str], var_names: str | Iterable[str] | None) -> list[str]:
    if var_names is None:
        return known
    names = [var_names] if isinstance(var_names, str) else list(dict.fromkeys(var_names))
    for name in names:
        if name not in known:
            cure = f"{did_you_mean(str(name), known)}It has {listing(known) or 'none'}."
            raise GibbousError(f"the posterior has no variable {name}", cure=cure)
    return names
