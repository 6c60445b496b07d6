"""The updates of a sweep, in order: with data, those of the sampler's own plan."""

from __future__ import annotations

from dataclasses import dataclass

from gibbous.derive.conditional import FullConditional
from gibbous.distributions.declaration import Space
from gibbous.errors import GibbousError, located
from gibbous.explain.derivation.lookup import all_targets
from gibbous.explain.derivation.result import Result
from gibbous.explain.formulae.tidying import Tidier
from gibbous.model.factors import BoundFactors, Factors
from gibbous.model.statements import Stochastic
from gibbous.plan import planner
from gibbous.plan.plan import Choice, Kind, Plan
from gibbous.plan.scan import RANDOM, Order, arranged
from gibbous.updates.update import Update


@dataclass(frozen=True)
class Stages:
    """An `Update` among them moves several unknowns at once."""

    updates: list[Result | Update]
    predicted: list[Stochastic]
    is_random: bool
    tidier: Tidier
    plan: Plan | None = None


def _follows_its_conditional(choice: Choice) -> bool:
    """That of a partly observed vector is for all its elements."""
    unknown = choice.update.unknown
    is_cut = unknown.target.axes.loops and unknown.is_partly_observed
    return choice.kind is Kind.SINGLE and not is_cut


def stages(factors: Factors, order: Order, method: str = "textbook") -> Stages:
    tidier = Tidier(factors)
    if not (targets := all_targets(factors)):
        cure = "Leave a node without a value, or give it a prior."
        raise GibbousError("the model has no unknowns, so there is no sweep", cure=cure)
    if isinstance(factors, BoundFactors):
        chosen = planner.plan(factors, method, order)
        updates = [
            Result(x.unknown.conditional, factors, tidier, x)
            if _follows_its_conditional(choice)
            else x
            for choice, x in zip(chosen.choices, chosen.updates, strict=True)
        ]
        return Stages(updates, chosen.predicted, chosen.is_random_scan, tidier, chosen)
    if method != "textbook":
        cause = "the blocks that a sampler uses depend on the data, and this model has none"
        raise GibbousError(cause, cure='Make it again with data=, or ask for method="textbook".')
    names = arranged([target.element.name for target in targets], order)
    updates = []
    for target in sorted(targets, key=lambda target: names.index(target.element.name)):
        with located(target.span):
            derived = FullConditional(target, factors, factors.stochastic, is_swept=True)
            if target.space is Space.VECTOR and not derived.match:
                derived = FullConditional(target.by_element(), factors, factors.stochastic)
        updates.append(Result(derived, factors, tidier))
    return Stages(updates, [], order == RANDOM, tidier)
