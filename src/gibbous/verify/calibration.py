"""Simulation-based calibration and Geweke's test, on data that are simulated from the model.

The parameters that made a data set are a draw of its posterior. So their rank among independent
chains is uniform (Talts and others, 2018), and sweeps that start from them stay in the posterior
(Geweke, 2004; Gandy and Scott, 2020). The latter needs no convergence.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError
from gibbous.model.tables import Floats
from gibbous.results.diagnostics.estimators import mixing
from gibbous.run.engine.driver import progress_bar
from gibbous.run.sampler import Sampler
from gibbous.verify.checks import Check
from gibbous.verify.invariance import SWEEPS, crossings
from gibbous.verify.joint import Joint

GEWEKE, CALIBRATION = "Geweke's test", "calibration"
CHAINS = 15  # So there are 16 ranks.
_WATCHED = 24
_DRAWS, _MAX_R_HAT = 100, 1.2  # Chains that differ by more are not ranked.
MIN_CASES = 10
# Priors are too vague if they give numbers beyond these so often.
_TINY, _HUGE, _MAX_EXTREME = 1e-100, 1e12, 0.02
_RANKS = {
    "in the lower half of": range(8),
    "in the lowest eighth of": range(2),
    "in the highest eighth of": range(14, 16),
    "in the middle half of": range(4, 12),
    "outside": (0, 15),
}

Ranks = dict[str, NDArray[np.int64]]  # For each scalar, by data set.


@dataclass(frozen=True)
class Cases:
    """Independent draws of the whole model. `truth` has arrays by case and their own axes."""

    truth: Mapping[str, Floats]
    data: Sequence[object]


class _Fit(NamedTuple):
    """The watched scalars, for one case."""

    truth: Floats
    swept: Floats  # From the truth.
    others: Floats  # By scalar and chain, from starts of their own.
    has_converged: bool


def check_not_vague(cases: Cases) -> None:
    """Refuse priors whose draws are often too extreme for a data set to be fitted."""
    for name, values in cases.truth.items():
        sizes = abs(values.reshape(len(values), -1))
        is_extreme = (sizes > _HUGE) | ((sizes > 0) & (sizes < _TINY))
        if is_extreme.any(axis=1).mean() > _MAX_EXTREME:
            example = sizes[is_extreme][0]
            raise GibbousError(f"they are so vague that {name} can be {example:.0e}")


def on_simulated_data(
    joint: Joint,
    sampler: Sampler,
    cases: Cases,
    warmup: int,
    rng: np.random.Generator,
    progress: bool,
    **start: Any,
) -> tuple[list[Check], Ranks]:
    """Fit each case, and return both checks and the ranks. `start` goes to `Sampler.start`."""
    watched, fits, errors = joint.watched(_WATCHED), [], []
    with progress_bar(len(cases.data), " data sets", progress) as bar:
        for k, data in enumerate(cases.data):
            truth = {name: values[k] for name, values in cases.truth.items()}
            options = start | {"seed": int(rng.integers(1 << 63))}
            task = functools.partial(_fit, joint, [*watched.values()], truth, warmup, options)
            try:
                fits.append(sampler.with_data(data).apply(task))
            except GibbousError as error:
                errors.append(error)
            if len(errors) > MIN_CASES + len(fits) / 4:
                cause = f"many of the data sets cannot be fitted, as {errors[0].cause}"
                raise GibbousError(cause, errors[0].span)
            bar.update()
    if len(fits) < MIN_CASES:
        raise GibbousError(f"fewer than {MIN_CASES} data sets were fitted")
    truths, ends, others, has_converged = map(np.array, zip(*fits, strict=True))
    how = f"{len(fits):,} simulated data sets, each swept {SWEEPS} times from its truth"
    how += f"; {len(errors)} more could not be fitted" * bool(errors)
    geweke = crossings(GEWEKE, how, [*watched], truths.T, ends.T, others.T)
    below = (others < truths[..., None]).sum(axis=-1)
    truth_ranks = rng.integers(
        below, below + (others == truths[..., None]).sum(axis=-1), endpoint=True
    )
    ranks = dict(zip(watched, truth_ranks[has_converged].T, strict=True))
    return [geweke, _uniformity(ranks, int(has_converged.sum()), len(fits))], ranks


def _fit(
    joint: Joint,
    rows: list[int],
    truth: Mapping[str, Floats],
    warmup: int,
    start: Mapping[str, Any],
    sampler: Sampler,
) -> _Fit:
    """Fit one case. The chains are shown the truth only when their tuning is over."""
    with sampler.start(chains=CHAINS, **start) as run:
        run.warm_up(warmup)
        run.extend(draws := run.draws(joint.names, max(warmup // (2 * _DRAWS), 1)), _DRAWS)
        run.place({name: np.broadcast_to(x, (CHAINS, *x.shape)) for name, x in truth.items()})
        run.extend(last := run.draws(joint.names, SWEEPS), 1)
    series = joint.states(draws.arrays())[rows].reshape(len(rows), CHAINS, _DRAWS)
    has_converged = not (mixing(series)[:, -1] > _MAX_R_HAT).any()
    first, end = (joint.states(x)[rows, 0] for x in (truth, last.arrays()))
    return _Fit(first, end, series[..., -1], has_converged)


def _uniformity(ranks: Ranks, count: int, fitted: int) -> Check:
    """Test how often the truth falls in each set of ranks, against the binomial distribution."""
    from scipy.special import bdtr

    unranked = f"the chains had not converged on {fitted - count} of {fitted} data sets"
    if count < max(MIN_CASES, fitted / 2):
        return Check(CALIBRATION, f"{unranked}. Try a longer warm-up, or firmer priors.")
    p_values, wordings = [], []
    for label, observed in ranks.items():
        for words, some in _RANKS.items():
            hits, share = int(np.isin(observed, some).sum()), len(some) / (CHAINS + 1)
            tails = bdtr(hits, count, share), bdtr(count - hits, count, 1 - share)
            p_values.append(2 * min(tails))
            wordings.append(
                f"the true {label} was {words} the chains {hits} times, "
                f"where {share * count:.0f} are expected"
            )
    how = f"the rank of the truth among {CHAINS} chains, in {count:,} data sets"
    return Check.of(CALIBRATION, how + f"; {unranked}" * (count < fitted), p_values, wordings)
