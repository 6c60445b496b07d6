"""The full conditional of a node of a Bayes net."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

from gibbous.api.conditional import Conditional
from gibbous.errors import GibbousError, listing
from gibbous.explain.derivation.ratio import Ratio
from gibbous.explain.derivation.steps import Step
from gibbous.explain.document import Block, Printable
from gibbous.explain.maths import Maths
from gibbous.explain.nets import NodeConditional
from gibbous.model.nets.net import Assignment, BayesNet


class NetworkConditional(Conditional):
    """A state gives nodes their states by name, or by position as draws do."""

    def __init__(self, net: BayesNet, evidence: Assignment, name: str) -> None:
        self._net, self._evidence, self._number = net, evidence, net.number(name)
        self._own, self.name = self._given(None), str(name)
        if self._number in evidence:
            cure = "Ask about a node that is not in the evidence."
            raise GibbousError(f"{name} is observed, so it has no full conditional", cure=cure)

    def _given(self, state: object) -> NodeConditional:
        return NodeConditional(self._net, self._number, self._net.state(state, self._evidence))

    @property
    def family(self) -> str:
        return "Categorical"

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """`weights` is a `Lambda` of the node's state: a product with a function for each table."""
        import sympy

        net, own = self._net, self._own
        nodes = {v: sympy.Symbol(net.names[v]) for v in (*own.blanket, self._number)}
        entries = (
            sympy.Function(f"p_{net.names[k]}")(*(nodes[v] for v in net.family(k)))
            for k in own.tables
        )
        return {"weights": sympy.Lambda(nodes[self._number], sympy.Mul(*entries))}

    @property
    def support(self) -> str:
        return listing(self._own.node.states, "or")

    @cached_property
    def steps(self) -> list[Step]:
        return self._own.steps()

    def derivation(self, state: object = None) -> Printable:
        """The working, with the entries that are multiplied: at a state, if one is given."""
        return self._given(state).derivation()

    def blocks(self) -> list[Block]:
        return [self._own.result()]

    def at(self, state: object = None) -> Any:
        """A frozen SciPy distribution of the position of its state, given the blanket."""
        from scipy import stats

        probabilities = self._given(state).probabilities()
        return stats.rv_discrete(values=(range(len(probabilities)), probabilities))()

    def _ratio(self, state: object, proposal: object) -> Printable:
        law = Maths("Categorical(g)", r"\operatorname{Categorical}(g)")
        logs = None if state is None else self._log_ratios(state, proposal)
        return Ratio(self._own.symbol, law, (), self._own.factors(), logs)

    def _log_ratios(self, state: object, proposal: object) -> tuple[float, float]:
        net, v, law = self._net, self._number, self.at(state)
        old = net.state(state, self._evidence)
        new = old | net.state(
            {self.name: law.rvs(random_state=0) if proposal is None else proposal}
        )
        before, after = net.log_probability(old), net.log_probability(new)
        if not math.isfinite(before + after):
            cause = "the joint density is 0 at this state, or at the proposal"
            raise GibbousError(cause, cure="Give states that the tables allow.")
        return after - before, float(law.logpmf(old[v]) - law.logpmf(new[v]))
