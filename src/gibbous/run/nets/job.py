"""How long a Bayes net runs, when nobody says: until its marginal tables are good to 0.01."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from gibbous.results.diagnostics.verdict import Verdict, store_verdict
from gibbous.results.marginal_tables import MARGINALS
from gibbous.run.job import Job
from gibbous.run.kernels.tables import NetRun
from gibbous.run.nets.draws import NetDraws
from gibbous.run.stopping import most_sweeps

if TYPE_CHECKING:
    import xarray as xr

# In all the chains. If they are independent, 0.01 is over five standard errors of any frequency.
_DRAWS = 80_000
_PLENTY, _FEWEST_DRAWS = 400_000_000, 8_000  # Numbers, past which fewer draws are kept.
# The error allowed, times the root of the number of draws. Independent ones may give 0.5.
_SPREAD = 0.6
_RARE = 0.01  # A state rarer than this needs no effective size: its error is what matters.
_MOST_GROWTH = 8


class NetJob(Job):
    def _reach_goal(self) -> xr.DataTree:
        """A run that is too short becomes warm-up for one that is thinned more."""
        run, draws, goal = self._run, self._draws, self._goal
        assert isinstance(run, NetRun) and isinstance(draws, NetDraws)
        if goal.ess is None:
            return super()._reach_goal()
        total = max(min(_DRAWS, _PLENTY // draws.scalars), _FEWEST_DRAWS)
        if not goal.is_fixed:
            wanted = math.ceil(min(total / run.chains, most_sweeps(run, goal)))
            goal.draws = max(goal.draws, wanted)
        allowed = _SPREAD / math.sqrt(max(total, goal.draws * run.chains))
        while True:
            run.extend(draws, goal.draws - draws.count)
            found = draws.marginals()
            variance = found["probability"] * (1 - found["probability"])
            by_size = np.sqrt(np.maximum(variance, _RARE) / goal.ess)
            excess = found["mcse"] / np.minimum(allowed, by_size)
            is_accurate = run.plan.is_independent or bool(excess.max() <= 1)
            room = (most_sweeps(run, goal) - run.swept) // (goal.draws * draws.thin)
            if is_accurate or goal.is_fixed or room < 2:
                break
            draws.clear()
            draws.thin *= math.ceil(min(1.3 * excess.max() ** 2, _MOST_GROWTH, room))
        fit = run.fit(draws, self._snapshot())
        verdict = _verdict(fit, run, int(excess.argmax()), is_accurate, not goal.is_fixed)
        store_verdict(fit, verdict, goal.ess)
        return fit


def _verdict(
    fit: xr.DataTree, run: NetRun, worst: int, is_accurate: bool, is_capped: bool
) -> Verdict:
    tables = fit[MARGINALS].to_dataset()
    errors = tables["mcse"]
    if is_accurate:
        opening = "The draws are independent" if run.plan.is_independent else "Converged"
        return Verdict(True, f"{opening}: no Monte Carlo error is over {errors.values.max():.2g}.")
    node, state = (tables[name].values[worst] for name in ("node", "state"))
    cure = 'method="auto" draws more nodes jointly. ' * (run.sweep == "textbook")
    text = (
        f"Not converged{' at the cap on work' * is_capped}: the Monte Carlo error of {node} = "
        f"{state} is {errors.values[worst]:.2g}. Probabilities near zero make a chain slow. {cure}"
    )
    text += "A higher effort raises the cap, also when the fit is resumed." * is_capped
    return Verdict(False, text.strip(), "slow mixing", (node,))
