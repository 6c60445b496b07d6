"""The summary as rows of text, and each array's worst figures."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gibbous.model.tables import Floats
from gibbous.results.coordinates import variable_name
from gibbous.results.diagnostics.convergence import R_HAT
from gibbous.results.diagnostics.scalars import drawn_variables, element_names, posterior_of
from gibbous.results.marginal_tables import COLUMNS

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

MAX_ROWS = 20_000
_LONG, _SAMPLES_OF_LONG = 20, 2  # Elements of an array.
_ESTIMATES = ["mean", "sd", "2.5%", "50%", "97.5%"]


class Cell(NamedTuple):
    """The text of one cell, which is flagged if it is a cause for concern."""

    text: str
    is_flagged: bool = False


@dataclass(frozen=True)
class ArrayRow:
    """The worst diagnostics among the elements of one array."""

    name: str
    size: int
    r_hat: Cell
    ess: Cell
    flagged: Cell


class SummaryTable:
    """The summary of a fit, as the report shows it.

    `rows` is the summary, with more columns for where each scalar is and how badly it mixes.
    """

    headings: Sequence[str] = (
        *("Parameter", "Mean", "SD", "2.5%", "Median", "97.5%"),
        *("MCSE", "Bulk ESS", "Tail ESS", "R-hat"),
    )

    def __init__(
        self, fit: xr.DataTree, summary: pd.DataFrame, ess: float, worst: Sequence[str]
    ) -> None:
        self._posterior, self._wanted = posterior_of(fit), ess
        self._variables = drawn_variables(self._posterior)
        rows = self._placed(summary)
        # It is 1 at either limit. A constant has none, though the verdict may name it as stuck.
        badness = np.fmax((rows["r_hat"] - 1) / (R_HAT - 1), ess / rows["ess"])
        is_named = rows.index.isin(worst)
        self.rows = rows.assign(
            badness=badness.fillna(0.0).mask(is_named, math.inf),
            is_flagged=(rows["r_hat"] >= R_HAT) | (rows["ess"] < ess) | is_named,
            is_long=rows.groupby("array")["array"].transform("size") > _LONG,
            relabelled=rows.get("relabelled", False),
        )

    def _placed(self, summary: pd.DataFrame) -> pd.DataFrame:
        places = {
            label: (name, position)
            for name in self._variables
            for position, label in enumerate(element_names(self._posterior, name))
        }
        return summary.assign(
            array=[places[label][0] for label in summary.index],
            position=[places[label][1] for label in summary.index],
            ess=np.minimum(summary["ess_bulk"], summary["ess_tail"]),
        )

    def draws(self, array: str, position: int) -> Floats:
        """Return the draws of one scalar, by chain."""
        variable = self._variables[array]
        index = np.unravel_index(position, variable.shape[2:])
        return np.asarray(variable[:, :, *index], float)

    def intervals(self) -> list[tuple[str, pd.DataFrame]]:
        """List the quantiles of each array, smallest first, but not those of whole numbers."""
        by_array = self.rows[_ESTIMATES[2:]].groupby(self.rows["array"], sort=False)
        worth = [(name, x) for name, x in by_array if len(x) > 1 and (x % 1 != 0).any(axis=None)]
        return sorted(worth, key=lambda item: len(item[1]))

    def arrays(self) -> Iterator[ArrayRow]:
        """Yield a row for each array, with the worst first."""
        by_array = self.rows.groupby("array", sort=False)
        worst = by_array.agg({"badness": "max", "r_hat": "max", "ess": "min", "is_flagged": "sum"})
        worst = worst.assign(count=by_array.size()).sort_values("badness", ascending=False)
        for name, _, r_hat, ess, flagged, count in worst.itertuples():
            cells = r_hat_cell(r_hat), self.ess_cell(ess), Cell(f"{flagged:,}", flagged > 0)
            yield ArrayRow(name, count, *cells)

    def listed(self) -> pd.DataFrame:
        """Choose the rows to list. Small arrays go first, or scalars would be on the last page."""
        rows = self.rows
        ranks = np.lexsort([rows.groupby("array").cumcount(), ~rows["is_flagged"], rows["is_long"]])
        return rows.iloc[np.sort(ranks[:MAX_ROWS])].sort_values("is_long", kind="stable")

    def cells(self, rows: pd.DataFrame) -> Iterator[tuple[str, list[Cell]]]:
        """Yield the label and the cells of each of some rows."""
        rows = rows[[*_ESTIMATES, "mcse_mean", "ess_bulk", "ess_tail", "r_hat", "relabelled"]]
        for label, *estimates, error, bulk, tail, r_hat, is_relabelled in rows.itertuples():
            spread = min(estimates[1], estimates[4] - estimates[2] or math.inf)
            cells = [Cell(rounded(x, spread)) for x in estimates] + [Cell(rounded(error, error, 2))]
            cells += self.ess_cell(bulk), self.ess_cell(tail), r_hat_cell(r_hat)
            yield label + " (relabelled)" * is_relabelled, cells

    def traced(self, count: int) -> pd.DataFrame:
        """Choose scalars to trace: the worst of each array, then the second worst, and so on."""
        rows = self.rows[(self.rows["sd"] != 0) | self.rows["is_flagged"]]
        rows = rows.reset_index(names="label").sort_values("badness", ascending=False)
        rows = rows.assign(turn=rows.groupby("array").cumcount())
        rows = rows[rows["is_flagged"] | ~rows["is_long"] | (rows["turn"] < _SAMPLES_OF_LONG)]
        chosen = rows.sort_values("turn", kind="stable").head(count).sort_index()
        return chosen.sort_values(["is_flagged", "is_long"], ascending=[False, True])

    def ess_cell(self, ess: float) -> Cell:
        """Write an effective sample size, flagged if it is under the one that was wanted."""
        return Cell(f"{ess:,.0f}" if math.isfinite(ess) else "–", ess < self._wanted)


class NetSummaryTable(SummaryTable):
    """The marginal tables of a Bayes net: a scalar is the indicator of one state of a node."""

    headings = "State", "Probability", "MCSE", "ESS", "R-hat"

    def _placed(self, summary: pd.DataFrame) -> pd.DataFrame:
        share = summary["probability"]
        rows = summary.assign(
            array=summary.index.get_level_values("node"),
            position=summary.groupby("node", sort=False).cumcount(),
            ess=summary["ess_bulk"],
            sd=np.sqrt(share * (1 - share)),
        )
        return rows.set_axis([f"{node} = {state}" for node, state in summary.index])

    def draws(self, array: str, position: int) -> Floats:
        return np.asarray(super().draws(variable_name(array), 0) == position, float)

    def intervals(self) -> list[tuple[str, pd.DataFrame]]:
        return []

    def cells(self, rows: pd.DataFrame) -> Iterator[tuple[str, list[Cell]]]:
        for label, share, error, ess, r_hat in rows[[*COLUMNS]].itertuples():
            estimate = Cell(rounded(share, min(share, 0.1))), Cell(rounded(error, error, 2))
            yield label, [*estimate, self.ess_cell(ess), r_hat_cell(r_hat)]


def r_hat_cell(r_hat: float) -> Cell:
    """Write an R-hat, flagged if it is at or over the limit."""
    return Cell(f"{r_hat:.3f}" if r_hat < 1000 else rounded(r_hat, 0), r_hat >= R_HAT)


def rounded(value: float, spread: float, digits: int = 3) -> str:
    """Round to the decimal place that gives the spread so many digits. Later ones are noise."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "-Infinity" if value < 0 else "Infinity"
    if not 0 < spread < math.inf:
        return f"{value:g}"
    place = math.floor(math.log10(spread)) - digits + 1
    if -7 <= place <= 4 and abs(value) < 1e9:
        return f"{value:z.{max(-place, 0)}f}"
    significant = math.floor(math.log10(abs(value) or spread)) - place + 1
    return f"{value:.{min(max(significant, digits), 16)}g}"
