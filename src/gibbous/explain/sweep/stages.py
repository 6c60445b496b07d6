"""The updates of a sweep, in order: with data, those of the sampler's plan."""

from __future__ import annotations

from dataclasses import dataclass

from gibbous.derive.conditional import FullConditional
from gibbous.distributions.declaration import Space
from gibbous.errors import GibbousError, located
from gibbous.explain.derivation.lookup import all_targets
from gibbous.explain.derivation.result import PrintedConditional
from gibbous.explain.formulae.tidying import Tidier
from gibbous.model.factors import BoundFactors, Factors
from gibbous.model.statements import Stochastic
from gibbous.plan import planner
from gibbous.plan.plan import Choice, Kind, Plan
from gibbous.plan.scan import RANDOM, Order, arranged
from gibbous.updates.update import Update


@dataclass(frozen=True)
class SweepOutline:
    """A sweep as it is printed or exported. An `Update` in it has no single conditional."""

    updates: list[PrintedConditional | Update]
    predicted: list[Stochastic]
    is_random: bool
    tidier: Tidier
    plan: Plan | None = None


def _follows_its_conditional(choice: Choice) -> bool:
    """Tell whether an update's full conditional describes it.

    That of a partly observed vector is for all its elements, and so does not.
    """
    unknown = choice.update.unknown
    is_cut = unknown.target.axes.loops and unknown.is_partly_observed
    return choice.kind is Kind.SINGLE and not is_cut


def stages(factors: Factors, order: Order, method: str = "textbook") -> SweepOutline:
    """Outline the sweep: from the plan if there are data, and otherwise from the statements."""
    tidier = Tidier(factors)
    if not (targets := all_targets(factors)):
        cure = "Leave a node without a value, or give it a prior."
        raise GibbousError("the model has no unknowns, so there is no sweep", cure=cure)
    if isinstance(factors, BoundFactors):
        chosen = planner.plan(factors, method, order)
        updates = [
            PrintedConditional(x.unknown.conditional, factors, tidier, x)
            if _follows_its_conditional(choice)
            else x
            for choice, x in zip(chosen.choices, chosen.updates, strict=True)
        ]
        return SweepOutline(updates, chosen.predicted, chosen.is_random_scan, tidier, chosen)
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
        updates.append(PrintedConditional(derived, factors, tidier))
    return SweepOutline(updates, [], order == RANDOM, tidier)
