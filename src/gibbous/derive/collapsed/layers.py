"""Integrating out a conjugate layer, such as the rates of the pumps, node by node.

The joint density of a node and its children is the marginal times the node's full conditional. Both
have the same terms in the node, so the log marginal is the difference of the terms without it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from gibbous.algebra.expressions import INFINITY, ONE, ZERO, Expr, add, all_of, ifelse, operands
from gibbous.algebra.sums import spread
from gibbous.derive.collapsed.merged_sums import WeightedSum, merged_sums
from gibbous.derive.collect import Collector
from gibbous.derive.conditional import FullConditional
from gibbous.derive.families import DRAWN
from gibbous.derive.subject import Subject
from gibbous.distributions.continuous import BETA, EXPONENTIAL, GAMMA
from gibbous.distributions.law import Law
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Stochastic
from gibbous.model.tables import masks


@dataclass(frozen=True)
class Layer:
    subject: Subject
    law: Law  # The full conditional of a node.
    factors: list[Stochastic]  # The marginal takes the place of all their rows.
    log_marginal: Expr  # For one node, less a constant.

    def sums(self, model: BoundFactors) -> list[WeightedSum]:
        """The whole log marginal, with -inf wherever a parameter is out of its range."""
        found = merged_sums(self.log_marginal, model.store.root.under(self.subject.domain))
        for factor in self.factors:
            tests = model.density(factor)[1]
            holds = all_of(x for x in tests if self.subject.element.name not in x.unknowns)
            found += merged_sums(ifelse(holds, 0, -INFINITY), model.store.table(factor))
        return found


def layer_of(conditional: FullConditional, model: BoundFactors) -> Layer | None:
    """None unless its nodes are independent, given the rest, and each is gamma or beta.

    Normal layers are left to Gaussian blocks, which do not lose digits by expanding squares.
    """
    subject, match, facts = conditional.subject, conditional.match, model.facts
    if not match or match.value != DRAWN or match.lower.unknowns or match.upper.unknowns:
        return None
    if match.law.distribution not in (GAMMA, EXPONENTIAL, BETA):
        return None
    factors = model.readers([subject.element.name])
    if not all(_is_shared_out(factor, conditional, model) for factor in factors):
        return None
    law = replace(match.law, lower=match.lower, upper=match.upper)
    collector = Collector(subject, facts)
    whole = add(*(conditional.summed(term, term.log_density) for term in conditional.terms))
    joint = collector.collect(whole, subject.scope)
    given = collector.collect(law.log_density(subject.value()), subject.scope)
    if not joint.keys() <= {ONE, *given}:
        return None
    difference = spread(joint.get(ONE, ZERO)) + spread(given.get(ONE, ZERO), -1)
    varying = add(*(term for term in operands("add", difference) if term.unknowns))
    return Layer(subject, law, factors, varying)


def _is_shared_out(factor: Stochastic, conditional: FullConditional, model: BoundFactors) -> bool:
    """Whether each of its rows reads exactly one node of the layer, whatever the state."""
    subject = conditional.subject
    terms = [term for term in conditional.terms if term.factor is factor]
    for term in terms:
        parts = (term.log_density, *term.conditions)
        if masks(term.domain) or any(subject.element.name in x.unknowns for x in parts):
            return False
    rows = sum(model.store.root.under(subject.domain, term.domain).size for term in terms)
    return rows == model.store.table(factor).size
