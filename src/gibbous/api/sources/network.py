"""A model that is a discrete Bayes net."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from gibbous.api.model import Model
from gibbous.arguments import File, path_of
from gibbous.errors import GibbousError, Source
from gibbous.graph.structure import Named
from gibbous.model.nets.evidence import Posterior, conflict
from gibbous.model.nets.net import BayesNet
from gibbous.model.nets.zeros import Impossible
from gibbous.model.statements import Specification
from gibbous.plan.scan import Order
from gibbous.read.nets import read_net
from gibbous.read.nets.bif import bif_text
from gibbous.read.nets.objects import net_of
from gibbous.read.text import read_source
from gibbous.results.origin import Recipe
from gibbous.run.kernels.tables import TableKernel
from gibbous.run.stopping import until_tables_are_accurate
from gibbous.updates.nets.planner import NetPlan, plan_net

if TYPE_CHECKING:
    from gibbous.api.conditional import Conditional
    from gibbous.api.graph import Graph
    from gibbous.api.nets.prediction import NetworkPrediction
    from gibbous.explain.document import Printable
    from gibbous.verify.joint import Joint


def network_model(network: object, evidence: object) -> NetworkModel:
    """Names stay as they are written, so no sign is made plain."""
    if isinstance(network, str) and {*"\n{<"} & {*network} and not os.path.isfile(path_of(network)):
        network = Source(network)
    elif isinstance(network, str | os.PathLike):
        network = read_source(network)
    if isinstance(network, Source):
        return NetworkModel(read_net(network), network.text, evidence)
    return NetworkModel(net := net_of(network), bif_text(net), evidence)


class NetworkModel(Model):
    """Its nodes are held as tables, since a statement for each would compile far too slowly."""

    _rule = staticmethod(until_tables_are_accurate)

    def __init__(self, net: BayesNet, text: str, evidence: object) -> None:
        super().__init__(Specification(()), None)
        self._net = net
        self._evidence = net.assignment({} if evidence is None else evidence, "the evidence")
        self._recipe = Recipe("network", text, options={"evidence": self.evidence})
        with self._possible():
            self._posterior = Posterior(net, self._evidence)

    @cached_property
    def states(self) -> dict[str, tuple[str, ...]]:
        """Of each node, parents first. A draw is a position among them."""
        return {node.name: node.states for node in self._net.nodes}

    @property
    def evidence(self) -> dict[str, str]:
        return self._net.named(self._evidence)

    def with_evidence(self, evidence: Mapping[str, object] | None) -> NetworkModel:
        """The same network with this evidence in place of its own. It runs the same code."""
        return NetworkModel(self._net, self._recipe.text, evidence)

    def with_data(self, data: object) -> NetworkModel:
        """With some observations added or replaced."""
        return self.with_evidence(self.evidence | self._used(data))

    def _used(self, given: Any) -> Any:
        return self._net.named(self._net.assignment(given, "the evidence"))

    @property
    def unknowns(self) -> list[str]:
        return [name for v, name in enumerate(self._net.names) if v not in self._evidence]

    @cached_property
    def graph(self) -> Graph:
        from gibbous.api.graph import Graph

        names = self._net.names
        edges = [(names[v], node.name) for node in self._net.nodes for v in node.parents]
        return Graph._of(Named(names, edges, self.evidence, is_directed=True))

    def log_density(self, state: object) -> float:
        """The log probability of the evidence and a state for each other node."""
        return self._net.log_probability(self._net.state(state, self._evidence))

    def equations(self) -> Printable:
        from gibbous.explain.nets import net_equations

        return net_equations(self._net, self._evidence)

    def conditional(self, name: str) -> Conditional:
        from gibbous.api.nets.conditional import NetworkConditional

        return NetworkConditional(self._net, self._evidence, name)

    def pseudocode(self, order: Order = None, *, method: str = "textbook") -> Printable:
        from gibbous.explain.nets import net_pseudocode

        return net_pseudocode(self._plan(method, order))

    def _compiled(self, method: str, order: Order, updates: Source | None) -> TableKernel:
        if updates is not None:
            self._refuse("no update can be replaced")
        return TableKernel(self._plan(method, order))

    def _plan(self, method: str, order: Order) -> NetPlan:
        with self._possible():
            return plan_net(self._posterior, method, order)

    @contextmanager
    def _possible(self) -> Iterator[None]:
        try:
            yield
        except Impossible:
            raise conflict(self._net, self._evidence) from None

    @cached_property
    def _prediction(self) -> NetworkPrediction:  # type: ignore[override]
        from gibbous.api.nets.prediction import NetworkPrediction

        return NetworkPrediction(self._net, self._evidence)

    @cached_property
    def _joint(self) -> Joint:
        from gibbous.verify.nets import NetJoint

        return NetJoint(self._net, self._evidence)

    def _read(self, given: object) -> NoReturn:
        cure = "Add evidence with with_data, and draw cases with sample_prior_predictive."
        raise GibbousError("a Bayes net has no covariates or parameters to set", cure=cure)

    def check_conditional(self, answer: str) -> NoReturn:
        self._refuse("an answer cannot be marked")

    def export(self, path: File | None = None, order: Order = None) -> NoReturn:
        self._refuse("there is no script to export")

    @property
    def _factors(self) -> NoReturn:
        self._refuse("this does not apply to it")

    def _refuse(self, what: str) -> NoReturn:
        cure = "Write it in BUGS, with dcat, to have that. To simulate, sample it without evidence."
        raise GibbousError(f"a Bayes net is tables and has no formulae, so {what}", cure=cure)
