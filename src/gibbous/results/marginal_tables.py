"""The marginal tables that the fit of a Bayes net holds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

MARGINALS = "marginals"  # A group of a fit, with a row for each state of each monitored node.
COLUMNS = "probability", "mcse", "ess_bulk", "r_hat"


def has_tables(fit: Any) -> bool:
    """Say whether a fit is that of a Bayes net."""
    return MARGINALS in getattr(fit, "children", ())


def nodes_of(fit: Any) -> list[str]:
    """Return the nodes whose marginal tables a fit holds."""
    return list(dict.fromkeys(map(str, fit[MARGINALS]["node"].values)))


def marginal_tables(fit: Any, nodes: Sequence[str]) -> pd.DataFrame:
    """Return the tables of some nodes, indexed by node and state, with states in their order."""
    import pandas as pd

    group = fit[MARGINALS]
    owners = pd.Index(nodes).get_indexer(group["node"].values)
    rows = np.argsort(owners, kind="stable")[(owners < 0).sum() :]
    labels = [group[name].values[rows] for name in ("node", "state")]
    index = pd.MultiIndex.from_arrays(labels, names=["node", "state"])
    return pd.DataFrame({name: group[name].values[rows] for name in COLUMNS}, index)
