"""The joint density of a Bayes net, straight from its tables."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gibbous.model.nets.net import Assignment, BayesNet
from gibbous.model.tables import Floats
from gibbous.verify.joint import Joint, Unknowns

_NODE_WORK = 60.0


class NetJoint(Joint):
    """The joint density of a net's unobserved nodes, with one factor for each table."""

    has_prior = True

    def __init__(self, net: BayesNet, evidence: Assignment) -> None:
        self._net, self._evidence = net, evidence
        self._free = [v for v in range(len(net.nodes)) if v not in evidence]
        first, yes = np.zeros(1, int), np.ones(1, bool)
        self.unknowns = [Unknowns(net.names[v], (), first, first, yes) for v in self._free]
        self.factors, self.work = net.names, _NODE_WORK * len(net.nodes)

    def log_densities(self, states: Floats) -> Floats:
        limits = np.array([[len(self._net.nodes[v].states) - 1] for v in self._free])
        inside = states.clip(0, limits).astype(int)
        known = self._observed(states.shape[1]) | dict(zip(self._free, inside, strict=True))
        logs = np.array([self._log_probability(v, known) for v in range(len(self._net.nodes))])
        return np.where((inside == states).all(axis=0), logs, -np.inf)

    def weighted_prior(self, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        known = self._observed(count)
        for v in self._free:
            known[v] = self._net.draws(v, known, rng.random(count))
        weights = sum((self._log_probability(v, known) for v in self._evidence), np.zeros(count))
        return np.array([known[v] for v in self._free], float), weights

    def _observed(self, count: int) -> dict[int, NDArray[np.integer]]:
        return {v: np.full(count, k) for v, k in self._evidence.items()}

    @np.errstate(divide="ignore")
    def _log_probability(self, number: int, known: dict[int, NDArray[np.integer]]) -> Floats:
        family = tuple(known[v] for v in self._net.family(number))
        logs: Floats = np.log(self._net.nodes[number].table)[family]
        return logs
