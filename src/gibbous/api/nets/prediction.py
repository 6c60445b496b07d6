"""Forward draws of a Bayes net, straight from its tables."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from gibbous import memory
from gibbous.api.prediction import draws_in, extended, filled_posterior
from gibbous.arguments import Names, check_whole, checked_seed, name_list
from gibbous.errors import GibbousError
from gibbous.model.nets.net import Assignment, BayesNet
from gibbous.results.coordinates import BY_DRAW, labelled, tree_of

if TYPE_CHECKING:
    import xarray as xr

States = dict[int, NDArray[Any]]  # For some nodes: positions among their states, by chain and draw.


class NetworkPrediction:
    """The evidence is the data, and the other nodes are the unknowns."""

    def __init__(self, net: BayesNet, evidence: Assignment) -> None:
        self._net, self._evidence = net, evidence

    def prior(self, draws: int, var_names: Names, seed: int | None) -> xr.DataTree:
        check_whole(1, draws=draws)
        wanted = self._numbers(var_names) or range(len(self._net.nodes))
        states = self._drawn({}, self._net.with_ancestors(wanted), (1, draws), seed)
        groups = {
            "prior": self._group(states, [v for v in wanted if v not in self._evidence]),
            "prior_predictive": self._group(states, [v for v in wanted if v in self._evidence]),
            "observed_data": self._observed,
        }
        return tree_of({name: x for name, x in groups.items() if x.variables}, {})

    def posterior(
        self, fit: xr.DataTree, var_names: Names, fresh: Names, seed: int | None
    ) -> xr.DataTree:
        net, posterior = self._net, filled_posterior(fit)
        if not (wanted := self._numbers(var_names) or list(self._evidence)):
            raise GibbousError("there is no evidence to replicate", cure="Give the net evidence.")
        redrawn = {*self._numbers(fresh), *(v for v in wanted if v in self._evidence)}
        for v, node in enumerate(net.nodes):
            if v not in self._evidence and redrawn.intersection(node.parents):
                redrawn.add(v)
        order = [v for v in net.with_ancestors(wanted) if v in redrawn]
        given = {*wanted, *(parent for v in order for parent in net.nodes[v].parents)} - redrawn
        shape = posterior.sizes["chain"], posterior.sizes["draw"]
        found = draws_in(posterior, {net.names[v]: () for v in given - self._evidence.keys()})
        states: States = {v: np.full(shape, k, np.int16) for v, k in self._evidence.items()}
        for name, values in found.items():
            if not np.isin(values, range(len(net.nodes[net.number(name)].states))).all():
                cause = f"the fit has draws of {name} that are not its states"
                raise GibbousError(cause, cure="Use a fit of this network.")
            states[net.number(name)] = values.astype(np.int16)
        replicates = self._group(self._drawn(states, order, shape, seed), wanted)
        return extended(fit, {"posterior_predictive": replicates, "observed_data": self._observed})

    def cases(self, count: int, seed: int) -> tuple[dict[str, NDArray[Any]], list[Any]]:
        net = self._net
        if not self._evidence:
            raise GibbousError("there is no evidence to simulate")
        states = self._drawn({}, [*range(len(net.nodes))], (1, count), seed)
        evidence = [net.named({v: states[v][0, k] for v in self._evidence}) for k in range(count)]
        return {net.names[v]: x[0] for v, x in states.items()}, evidence

    def log_likelihood(self, fit: xr.DataTree, kind: bool | str) -> NoReturn:
        cure = "model.log_density gives the probability of any one state."
        raise GibbousError("a Bayes net has no parameters, so no log likelihood", cure=cure)

    def _numbers(self, names: Names) -> list[int]:
        return [*map(self._net.number, name_list(names))]

    def _drawn(
        self, states: States, order: list[int], shape: tuple[int, int], seed: int | None
    ) -> States:
        generator, count = np.random.default_rng(checked_seed(seed)), math.prod(shape)
        widest = max((len(self._net.nodes[v].states) for v in order), default=0)
        needed = count * (2 * len(order) + 8 * widest)  # The states, and one node's probabilities.
        memory.require(f"{count:,} draws of {len(order):,} nodes", needed, "Ask for fewer draws.")
        for v in order:
            states[v] = self._net.draws(v, states, generator.random(shape))
        return states

    def _group(self, states: States, numbers: Collection[int]) -> xr.Dataset:
        return labelled({self._net.names[v]: states[v] for v in numbers}, {}, BY_DRAW)

    @property
    def _observed(self) -> xr.Dataset:
        return labelled({self._net.names[v]: np.array(k) for v, k in self._evidence.items()}, {})
