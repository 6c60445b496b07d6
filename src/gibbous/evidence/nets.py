"""The probability of a Bayes net's evidence, which is the sum of the product of its tables.

It is exact, by variable elimination, where the cliques fit in memory. Elsewhere the nodes that fit
are summed out, and bridge sampling estimates the sum over the others.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gibbous.errors import some_of
from gibbous.evidence.bridge import Estimate, bridge_sampling
from gibbous.evidence.lengthening import ConvergedRun, Request
from gibbous.heuristics import Heuristics
from gibbous.model.nets.evidence import Posterior, conflict
from gibbous.model.nets.potentials import sum_out
from gibbous.model.tables import Floats
from gibbous.plan.networks import summed_order
from gibbous.run.sampler import Sampler


def net_evidence(
    posterior: Posterior, sampler: Callable[[], Sampler], request: Request, limits: Heuristics
) -> tuple[Estimate, str]:
    """Return the log probability of the evidence, and the method in words."""
    order = summed_order(posterior, limits)
    potentials = sum_out(posterior.potentials, order, counts := posterior.counts)[1]
    if not (left := sorted(set(posterior.unknown).difference(order))):
        if (value := float(sum(x.table for x in potentials))) < -1e300:
            raise conflict(posterior.net, posterior.evidence)
        return Estimate(value, 0.0), "It is exact, by variable elimination."
    names, generator = [posterior.net.names[v] for v in left], request.generator()
    chains = ConvergedRun(sampler(), names, request)

    def log_density(points: Floats) -> Floats:
        ends = np.array([counts[v] - 1 for v in left])
        states = dict(zip(left, points.clip(0, ends).astype(int).T, strict=True))
        total = sum(x.table[tuple(states[v] for v in x.scope)] for x in potentials)
        return np.where(((points >= 0) & (points <= ends)).all(axis=1), total, -np.inf)

    def estimate() -> Estimate:
        pairs = zip(left, chains.arrays().values(), strict=True)
        places = np.stack([posterior.values[v].searchsorted(x) for v, x in pairs], -1, dtype=float)
        points, is_discrete = places.reshape(*chains.shape, -1), np.ones(len(left), bool)
        return bridge_sampling(
            log_density, points, is_discrete, limits.max_bridge_components, generator
        )

    words = f"It is by bridge sampling over {some_of(names)}, with the other nodes summed out."
    return chains.lengthened(estimate, len(left), limits), words
