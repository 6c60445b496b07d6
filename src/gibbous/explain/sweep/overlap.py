"""Which updates read what others write, and so which may run at the same time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gibbous.algebra.expressions import Ref
from gibbous.algebra.rewrite import refs, separated, substituted
from gibbous.algebra.sums import Scope, decide_by_limits
from gibbous.derive.target import TargetNode
from gibbous.explain.derivation.lookup import place_of
from gibbous.explain.derivation.result import PrintedConditional
from gibbous.updates.update import Update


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


def may_point_at(ref: Ref, scope: Scope, target: TargetNode) -> bool:
    """Tell whether a reference may be to an element of a target."""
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
