"""Bounds on the posterior weight of the region that each chain is in, from a short walk.

The log weight of a region is the mean log likelihood there, less the Kullback-Leibler divergence of
its posterior from the prior. That divergence is a sum with a term for each node, and under a proper
prior no term is negative. A term is known from the node's spread and its mean log prior density.
Where the walk cannot tell the spread, the term's bound of 0 still holds.
"""

from __future__ import annotations

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from gibbous.distributions.declaration import Space
from gibbous.model.binding import Role
from gibbous.model.evaluation.batch import Batch
from gibbous.model.reads import writes
from gibbous.model.statements import Stochastic
from gibbous.model.tables import Floats
from gibbous.run.ensemble import Ensemble

NEGLIGIBLE = math.log(0.001)  # The log odds of a mode that may be left out, against another.
STOPS = 25  # At which a walk looks at the chains.
# The mean squared jump between stops, over the variance. It is 2 for independent draws, and about
# 0.25 for a random walk, whose spread says nothing of how far it could go.
_MIN_JUMP = 1.0
_NUDGE = 0.01  # In standard deviations.
_MAX_PAIRED, _GROUPS = 40, 8  # With more unknowns, each array is nudged in so many groups.


class _Nodes:
    """What a walk learns of the unknowns of one statement. Arrays have the chain last."""

    def __init__(self, chains: Ensemble, role: Role, piece: Stochastic) -> None:
        self._chains, self._piece = chains, piece
        store, law = chains.model.store, piece.law.distribution
        self.name, self.space = piece.name, law.space
        self._cap = 0.0 if law.draw and role is Role.UNKNOWN else math.inf
        lacking = np.isnan(store.values(piece.name))
        self._rows, self.positions = writes(piece.node, store.table(piece)).pairs(lacking)
        self._first = self._last = chains.read(self.name, self.positions)
        self._mean, self._square, self._jumps = np.zeros((3, *self._first.shape))
        self._log_prior = np.zeros((store.table(piece).size, chains.count))

    def observe(self) -> None:
        """Add the chains' present values to the averages."""
        chains, model = self._chains, self._chains.model
        values = chains.read(self.name, self.positions)
        self._mean += (values - self._first) / STOPS
        self._square += (values - self._first) ** 2 / STOPS
        self._jumps += (values - self._last) ** 2 / STOPS
        self._last, density = values, model.row_density(self._piece)
        states = {x: chains.read(x).T.reshape(-1, *model.store.shape(x)) for x in density.unknowns}
        batch = Batch(model.store, states, chains.count)
        self._log_prior += batch.evaluate(density, self._piece.domain).T / STOPS

    @property
    def variances(self) -> Floats:
        """The variance of each element over the walk."""
        return np.asarray((self._square - self._mean**2).clip(0))

    def upper_bound(self) -> Floats:
        """Bound their share of the log weight from above: a normal has the greatest entropy."""
        is_slow = self._jumps <= _MIN_JUMP * self.variances
        if self.space.is_discrete:  # A value that never changes is a part of what the region is.
            is_slow &= self._jumps > 0
        entropies = self._normal_entropies(self.variances + self.space.is_discrete / 12)
        terms = self._terms(np.where(is_slow, np.inf, entropies))
        return np.asarray(np.where(np.isnan(terms), self._cap, terms).sum(axis=0))

    def lower_bound(self) -> Floats:
        """Estimate their share from below, but for correlations. Counts get no entropy."""
        entropies = self._normal_entropies(self.variances)
        terms = self._terms(np.zeros_like(entropies) if self.space.is_discrete else entropies)
        return np.asarray(np.where(np.isnan(terms), -np.inf, terms).sum(axis=0))

    def _normal_entropies(self, variances: Floats) -> Floats:
        """Return the entropy of each element, as if it were normal.

        A constrained node has fewer dimensions than elements, so each element counts less.
        """
        size = np.bincount(self._rows)[self._rows, None]
        shares = {
            Space.SIMPLEX: 1 - 1 / size,
            Space.ZERO_SUM: 1 - 1 / size,
            Space.POSITIVE_DEFINITE: (1 + size**-0.5) / 2,
        }
        return np.asarray(shares.get(self.space, 1) * np.log(2 * math.pi * math.e * variances) / 2)

    def _terms(self, entropies: Floats) -> Floats:
        terms = self._log_prior.copy()
        np.add.at(terms, self._rows, entropies)
        return np.minimum(terms, self._cap)


class Weights:
    """The log weights of the chains' regions, up to one constant.

    Making it takes the chains through `STOPS` stops, which are `stride` sweeps apart.
    `upper` bounds each weight from above, and `uncorrelated` estimates it but for correlations.
    """

    def __init__(self, chains: Ensemble, stride: int) -> None:
        self._chains, pieces = chains, chains.model.pieces
        self._nodes = [_Nodes(chains, *x) for x in pieces if x[0] is not Role.OBSERVED]
        likelihoods = []
        for _ in range(STOPS):
            chains.sample(None, 1, stride, None)
            chains.redraw()
            likelihoods.append(chains.log_densities().likelihood)
            for nodes in self._nodes:
                nodes.observe()
        self.likelihoods = np.array(likelihoods)  # By stop and chain.
        self.upper: Floats = self.likelihoods.mean(axis=0) + sum(
            x.upper_bound() for x in self._nodes
        )
        self.uncorrelated: Floats = self.likelihoods.mean(axis=0) + sum(
            x.lower_bound() for x in self._nodes
        )

    def lower(self, chain: int) -> float:
        """Return a lower bound on the log weight of one chain's region."""
        return float(self.uncorrelated[chain]) - self._narrowing(chain)

    def _narrowing(self, chain: int) -> float:
        """Return how far a chain's spreads may overstate its log volume.

        A thin ridge fills little of its box, and the curvature of the log density tells how little.
        For many unknowns the diagonal of the curvature must do, which errs high.
        """
        chains, rng = self._chains, np.random.default_rng(0)
        real = [x for x in self._nodes if not x.space.is_discrete]
        is_few = sum(len(x.positions) for x in real) <= _MAX_PAIRED
        point = {x.name: chains.read(x.name) for x in real}
        here, nudges, is_free = chains.log_densities().joint[chain], [], []
        for x in real:
            size = len(x.positions)
            steps = _NUDGE * np.sqrt(x.variances[:, chain]) * rng.choice([-1, 1], size)
            count = size if is_few else min(size, _GROUPS)
            nudges += [(x.name, x.positions[k::count], steps[k::count]) for k in range(count)]
            is_free += [x.space in (Space.REAL, Space.VECTOR)] * count

        def curvature(*together: tuple[str, NDArray[np.integer], Floats]) -> float:
            fall = 2 * here
            for sign in (1, -1):
                moved = {name: point[name].copy() for name, _, _ in together}
                for name, positions, steps in together:
                    moved[name][positions, chain] += sign * steps
                chains.place(moved)
                fall -= chains.log_densities().joint[chain]
            chains.place({name: point[name] for name in moved})
            return float(fall / _NUDGE**2)

        counts, curvatures = (
            np.array([len(x[1]) for x in nudges]),
            np.array([*map(curvature, nudges)]),
        )
        usable = np.flatnonzero(np.isfinite(curvatures))
        # Where a nudge breaks a bound, the region may be no wider than the nudge. But any nudge
        # breaks the constraint of a simplex or a symmetric matrix.
        walled = -math.log(_NUDGE) * float(
            counts[~np.isfinite(curvatures) & np.array(is_free, bool)].sum()
        )
        if not is_few:
            return walled + float(
                (counts * np.log((curvatures / counts).clip(1)))[usable].sum() / 2
            )
        hessian = np.diag(curvatures[usable])
        for (j, a), (k, b) in itertools.combinations(enumerate(usable), 2):
            hessian[k, j] = (curvature(nudges[a], nudges[b]) - curvatures[a] - curvatures[b]) / 2
        values = np.linalg.eigvalsh(np.nan_to_num(hessian, posinf=0))
        return walled + float(np.log(values.clip(1)).sum() / 2)
