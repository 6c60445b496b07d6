"""The model of a seed, with the exact share of each checked node that lies below five points."""

import contextlib
import itertools
from dataclasses import dataclass

import numpy as np

from random_models.exact import categories, counts, lifetimes, measurements
from random_models.exact.problem import Problem
from random_models.exact.quadrature import Unsuitable, integrate

FAMILIES = (*categories.FAMILIES, *counts.FAMILIES, *lifetimes.FAMILIES, *measurements.FAMILIES)
LEVELS = np.array([0.01, 0.05, 0.5, 0.95, 0.99])


@dataclass(frozen=True)
class Exact:
    """By node, points and the shares at or below them, as accurate as `size` independent draws."""

    points: dict
    shares: dict
    size: float
    log_evidence: float


def _representable(points):
    """Move in from 0, 1 and infinity, where a stored draw cannot be told from its neighbours."""
    points = np.where(abs(points) < 1e-290, 1e-290, points.clip(-1e290, 1e290))
    return np.where(abs(points - 1) < 1e-12, 1 - 1e-12, points)


def _solved(problem, refinement, points):
    found = integrate(problem.log_density, problem.start, refinement)
    with np.errstate(all="ignore"):
        values = {name: node(found.coordinates).ravel() for name, node in problem.nodes.items()}
    if any(np.isnan(x).any() for x in values.values()):
        raise Unsuitable("a node is not a number")
    points = points or {
        name: _representable(np.quantile(x, LEVELS, weights=found.weights, method="inverted_cdf"))
        for name, x in values.items()
    }
    shares = {name: (x <= points[name][:, None]) @ found.weights for name, x in values.items()}
    shares = {name: x.clip(0, 1) for name, x in shares.items()}
    return Exact(points, shares, found.effective_size, found.log_evidence)


def refined(problem, coarse, refinement):
    """The shares at the same points from a finer quadrature, which must bear out the coarse one."""
    fine = _solved(problem, refinement, coarse.points)
    for name, shares in fine.shares.items():
        error = np.sqrt((shares * (1 - shares) + 1e-3) / coarse.size)
        if (abs(shares - coarse.shares[name]) > 5 * error).any():
            raise Unsuitable(f"refining changes the quantiles of {name}")
    if abs(fine.log_evidence - coarse.log_evidence) > 0.02:
        raise Unsuitable("refining changes the evidence")
    return fine


def solved(problem):
    return refined(problem, _solved(problem, 0, None), 1)


def problem_of(seed):
    """The first suitable model of a seed's family, and its posterior."""
    family = FAMILIES[seed % len(FAMILIES)]
    for attempt in itertools.count():
        problem = Problem(np.random.default_rng([seed, attempt]))
        with np.errstate(all="ignore"):
            family(problem)
        with contextlib.suppress(Unsuitable):
            return family.__name__, problem, solved(problem)
