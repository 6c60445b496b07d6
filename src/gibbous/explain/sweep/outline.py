"""The updates of a sweep in order, and which of them may run at the same time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gibbous.algebra.expressions import Ref
from gibbous.algebra.rewrite import refs, separated, substituted
from gibbous.algebra.sums import Scope, decide_by_limits
from gibbous.derive.conditional import FullConditional
from gibbous.derive.target import TargetNode
from gibbous.distributions.declaration import Space
from gibbous.errors import GibbousError, located
from gibbous.explain.derivation.lookup import all_targets, place_of
from gibbous.explain.derivation.result import PrintedConditional
from gibbous.explain.formulae.tidying import Tidier
from gibbous.model.factors import BoundFactors, Factors
from gibbous.model.statements import Statement, Stochastic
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


def outline_of(factors: Factors, order: Order, method: str = "textbook") -> SweepOutline:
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


def targets_of(update: PrintedConditional | Update) -> list[TargetNode]:
    """List the targets that an update moves."""
    return (
        [update.target]
        if isinstance(update, PrintedConditional)
        else [x.target for x in getattr(update, "unknowns", [update.unknown])]
    )


def reads(result: PrintedConditional) -> list[Ref]:
    """List the other unknowns in a conditional. One that is read through a stored node is whole."""
    derived = result.derived
    parts = [*derived.kernel, *derived.kernel.values(), *derived.support.bounds]
    parts += [*derived.support.restrictions, result.nonsymbolic_log_density]
    direct = [ref for ref in refs(*parts) if not ref.is_known and "#" not in ref.name]
    return direct + [
        Ref(name) for name in sorted(result.factors.indirect_inputs([x.name for x in direct]))
    ]


def may_point_at(ref: Ref, scope: Scope, target: TargetNode | Statement) -> bool:
    """Tell whether a reference may be to an element of a target or of a statement."""
    if ref.name != target.element.name or len(ref.indices) != len(target.element.indices):
        return ref.name == target.element.name
    taken = ref.counters.union(*(domain.counters for domain in scope))
    domain, renaming = separated(target.domain, taken)
    element = substituted(target.element, renaming)
    _, rest = place_of(replace(target, domain=domain, element=element), ref.indices)
    return all(decide_by_limits(test, scope) is not False for test in rest.conditions)


def _reads_from(reader: PrintedConditional, writer: PrintedConditional) -> bool:
    return any(may_point_at(ref, reader.target.scope, writer.target) for ref in reads(reader))


def is_parallel(result: PrintedConditional) -> bool:
    """Tell whether the rows of one update are independent given the rest."""
    return not _reads_from(result, result)


def simultaneous(updates: Sequence[PrintedConditional | Update]) -> list[list[int]]:
    """Group the positions of the updates into runs, in which none reads what another writes."""
    groups: list[list[int]] = []
    for position, update in enumerate(updates):
        if groups and all(_are_apart(update, updates[k]) for k in groups[-1]):
            groups[-1].append(position)
        else:
            groups.append([position])
    return groups


def _are_apart(a: PrintedConditional | Update, b: PrintedConditional | Update) -> bool:
    if not (isinstance(a, PrintedConditional) and isinstance(b, PrintedConditional)):
        return False
    return not (_reads_from(a, b) or _reads_from(b, a))
