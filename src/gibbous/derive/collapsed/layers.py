"""Integrating out a conjugate layer, such as the rates of the pumps, node by node.

The joint density of a node and its children is the marginal times the node's full conditional. Both
have the same terms in the node, so the log marginal is the difference of the terms without it.
Those terms cancel as the prior's concentration grows, so an unknown one gets rising factorials.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from gibbous.algebra.expressions import (
    INFINITY,
    ONE,
    ZERO,
    Expr,
    add,
    all_of,
    call,
    ifelse,
    log,
    log_rising,
    operands,
)
from gibbous.algebra.rewrite import at, shape_of, substitute, total
from gibbous.algebra.sums import spread
from gibbous.derive.collapsed.merged_sums import WeightedSum, merged_sums
from gibbous.derive.collect import Collector, Terms
from gibbous.derive.conditional import FullConditional
from gibbous.derive.families import DRAWN
from gibbous.derive.target import A, TargetNode
from gibbous.distributions.continuous import BETA, EXPONENTIAL, GAMMA
from gibbous.distributions.law import Law
from gibbous.distributions.multivariate import DIRICHLET
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Stochastic
from gibbous.model.tables import masks


@dataclass(frozen=True)
class Layer:
    target: TargetNode
    law: Law  # The full conditional of a node.
    factors: list[Stochastic]  # The marginal takes the place of all their rows.
    log_marginal: Expr  # For one node, less a constant.

    def sums(self, model: BoundFactors) -> list[WeightedSum]:
        """The whole log marginal, with -inf wherever a parameter is out of its range."""
        found = merged_sums(self.log_marginal, model.store.root.under(self.target.domain))
        for factor in self.factors:
            tests = model.swept_density(factor)[1]
            holds = all_of(x for x in tests if self.target.element.name not in x.unknowns)
            found += merged_sums(ifelse(holds, 0, -INFINITY), model.store.table(factor))
        return [replace(x, body=model.stable(x.body)) for x in found]


def layer_of(conditional: FullConditional, model: BoundFactors) -> Layer | None:
    """None unless its nodes are independent, given the rest, and each is gamma, beta or Dirichlet.

    Normal layers are left to Gaussian blocks, which do not lose digits by expanding squares.
    """
    target, match = conditional.target, conditional.match
    if not match or match.value != DRAWN or match.lower.unknowns or match.upper.unknowns:
        return None
    if match.law.distribution not in (GAMMA, EXPONENTIAL, BETA, DIRICHLET):
        return None
    factors = model.readers([target.element.name])
    if not all(_is_shared_out(factor, conditional, model) for factor in factors):
        return None
    law = replace(match.law, lower=match.lower, upper=match.upper)
    found = _by_rising_factorials(conditional, factors, model)
    found = _by_difference(conditional, law, model) if found is None else found
    if found is None:
        return None
    return Layer(target, law, factors, add(*(x for x in operands("add", found) if x.unknowns)))


def _collected(conditional: FullConditional, model: BoundFactors) -> Terms:
    """Its kernel, and under `ONE` the terms without the node."""
    whole = add(*(conditional.summed(term, term.log_density) for term in conditional.terms))
    return Collector(conditional.target, model.facts).collect(whole, conditional.target.scope)


def _by_difference(conditional: FullConditional, law: Law, model: BoundFactors) -> Expr | None:
    target = conditional.target
    if target.axes.loops:
        return None
    joint = _collected(conditional, model)
    given = Collector(target, model.facts).collect(law.log_density(target.value()), target.scope)
    if not joint.keys() <= {ONE, *given}:
        return None
    return spread(joint.get(ONE, ZERO)) + spread(given.get(ONE, ZERO), -1)


def _by_rising_factorials(
    conditional: FullConditional, factors: list[Stochastic], model: BoundFactors
) -> Expr | None:
    """From the prior's own parameters, and the counts that the children add to them."""
    target, prior = conditional.target, conditional.target.law
    shapes = prior.arguments[: 1 if prior.distribution is GAMMA else None]
    assert conditional.match
    if prior.distribution is not conditional.match.law.distribution or prior.is_bounded:
        return None
    if conditional.match.is_truncated or not any(x.unknowns for x in shapes):
        return None
    children = [x for x in factors if x is not target.statement]
    terms = _collected(FullConditional(target, model, children, is_swept=True), model)
    rest, value = spread(terms.pop(ONE, ZERO)), target.value(*[A] * len(target.axes.loops))
    count = spread(terms.pop(log(value), ZERO))
    if prior.distribution is DIRICHLET and not terms:
        (weights,), shape = prior.arguments, shape_of(prior.arguments[0])
        cells = total(shape, lambda k: log_rising(at(weights, k), substitute(count, {A: k})))
        sums = (
            total(shape, lambda k: at(weights, k)),
            total(shape, lambda k: substitute(count, {A: k})),
        )
        return rest + cells - log_rising(*sums)
    if prior.distribution is GAMMA and terms.keys() <= {value}:
        (a, b), duration = prior.arguments, spread(terms.get(value, ZERO), -1)
        return (
            rest
            + log_rising(a, count)
            - a * call("log1p", duration / b)
            - count * log(b + duration)
        )
    if prior.distribution is BETA and len(terms) <= 1:  # The match says that it is log(1 - value).
        (a, b), failures = prior.arguments, spread(add(*terms.values()))
        whole = log_rising(a + b, spread(count + failures))
        return rest + log_rising(a, count) + log_rising(b, failures) - whole
    return None


def _is_shared_out(factor: Stochastic, conditional: FullConditional, model: BoundFactors) -> bool:
    """Whether each of its rows reads exactly one node of the layer, whatever the state."""
    target = conditional.target
    terms = [term for term in conditional.terms if term.factor is factor]
    for term in terms:
        parts = (term.log_density, *term.conditions)
        if masks(term.domain) or any(target.element.name in x.unknowns for x in parts):
            return False
    rows = sum(model.store.root.under(target.domain, term.domain).size for term in terms)
    return rows == model.store.table(factor).size
