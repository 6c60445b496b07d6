"""Simulated outcomes as a study would see them, with the real data's gaps and censoring."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from gibbous.algebra.expressions import Ref
from gibbous.distributions.constraints import INTERVAL
from gibbous.model.observations import Observations
from gibbous.model.statements import Stochastic
from gibbous.model.tables import Floats


def as_observed(drawn: Mapping[str, Floats], observations: Observations) -> dict[str, Floats]:
    """Blank the simulated values that the real study would have missed or censored.

    The first axis of each array counts the data sets. An array with nothing seen is left out.
    """
    store, observed = observations.model.store, {}
    flat = {name: values.reshape(len(values), -1) for name, values in drawn.items()}
    for name, values in flat.items():
        is_missing = np.isnan(store.values(name)) & bool(observations.seen | observations.hidden)
        is_hidden = np.tile(is_missing, (len(values), 1))
        for rows, is_censored in _censoring(name, flat, observations):
            is_hidden[:, rows] = is_censored
        if not is_missing.all() or not is_hidden.all():
            observed[name] = np.where(is_hidden, np.nan, values).reshape(drawn[name].shape)
    return observed


def _censoring(
    name: str, flat: Mapping[str, Floats], observations: Observations
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return positions in an array, each with whether each data set is censored there."""
    store, censored = observations.model.store, []

    def positions(statement: Stochastic, ref: Ref) -> np.ndarray:
        return store.table(statement).flat_positions(ref)

    for term, (first, *bounded) in observations.censored_terms.items():
        if term.name != name:
            continue
        if not bounded and not any(x.unknowns for x in (first.law.lower, first.law.upper)):
            # The bounds of `C(, )` are known only for the rows that were censored.
            rows, table = positions(first, first.element), store.table(first)
            lower, upper = (table.flat(table.evaluate(x)) for x in first.law.bounds)
            censored.append((rows, (lower <= flat[name][:, rows]) & (flat[name][:, rows] <= upper)))
        elif first.law.distribution is INTERVAL and first.name in flat:
            # A value is seen in the intervals in which the real data have one.
            rows, indicators = positions(first, term.element), positions(first, first.element)
            is_seen = ~np.isnan(store.values(name)[rows])
            open_intervals = store.values(first.name)[indicators[is_seen]]
            censored.append((rows, ~np.isin(flat[first.name][:, indicators], open_intervals)))
    return censored
