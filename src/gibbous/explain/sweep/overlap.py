"""Which updates read what others write, and so which may run at the same time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gibbous.algebra.expressions import Ref
from gibbous.algebra.rewrite import refs, separated, substituted
from gibbous.algebra.sums import Scope, decide_by_limits
from gibbous.derive.target import TargetNode
from gibbous.explain.derivation.lookup import place_of
from gibbous.explain.derivation.result import Result
from gibbous.updates.update import Update


def targets_of(update: Result | Update) -> list[TargetNode]:
    return (
        [update.target]
        if isinstance(update, Result)
        else [x.target for x in getattr(update, "unknowns", [update.unknown])]
    )


def reads(result: Result) -> list[Ref]:
    """The unknowns in a conditional but its own node. One read through a stored node is whole."""
    derived = result.derived
    parts = [*derived.kernel, *derived.kernel.values(), *derived.support.bounds]
    parts += [*derived.support.restrictions, result.nonsymbolic_log_density]
    found = [ref for ref in refs(*parts) if not ref.is_known and "#" not in ref.name]
    return found + [
        Ref(name) for name in sorted(result.factors.indirect_inputs([x.name for x in found]))
    ]


def may_point_at(ref: Ref, scope: Scope, target: TargetNode) -> bool:
    if ref.name != target.element.name or len(ref.indices) != len(target.element.indices):
        return ref.name == target.element.name
    taken = ref.counters.union(*(domain.counters for domain in scope))
    domain, renaming = separated(target.domain, taken)
    element = substituted(target.element, renaming)
    _, rest = place_of(replace(target, domain=domain, element=element), ref.indices)
    return all(decide_by_limits(test, scope) is not False for test in rest.conditions)


def _reads_from(reader: Result, writer: Result) -> bool:
    return any(may_point_at(ref, reader.target.scope, writer.target) for ref in reads(reader))


def is_parallel(result: Result) -> bool:
    """Whether the rows of one update are independent given the rest."""
    return not _reads_from(result, result)


def simultaneous(updates: Sequence[Result | Update]) -> list[list[int]]:
    """The positions of the updates, in runs of which no member reads what another writes."""
    groups: list[list[int]] = []
    for position, update in enumerate(updates):
        if groups and all(_are_apart(update, updates[k]) for k in groups[-1]):
            groups[-1].append(position)
        else:
            groups.append([position])
    return groups


def _are_apart(a: Result | Update, b: Result | Update) -> bool:
    if not (isinstance(a, Result) and isinstance(b, Result)):
        return False
    return not (_reads_from(a, b) or _reads_from(b, a))
