"""Choosing the sweep of a Bayes net: what is summed out, what is drawn jointly, and what alone.

No table of a network changes while it is sampled, so nodes are summed out just once, in NumPy. The
chain runs on the nodes that are left, if any are, and the others are drawn back from their buckets.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gibbous.errors import some_of
from gibbous.model.nets.evidence import Posterior
from gibbous.model.nets.potentials import PotentialTable, sum_out
from gibbous.model.nets.zeros import Zeros
from gibbous.model.sparse.orders import best_order, greedy_order, group_orders, overlapping_orders
from gibbous.plan.plan import plan_table
from gibbous.plan.scan import RANDOM, Order, arranged, check_method
from gibbous.updates.joint import doubt

_MAX_NAMED = 8
_MIN_CHANCE = 0.001  # A way around zeros that is less likely is as good as none.


class Bounds(NamedTuple):
    """On the entries of cliques."""

    whole: int = 1 << 29  # Of all, where every node can be summed out: several seconds' work.
    messages: int = 1 << 26  # Of what that leaves, which is held twice: 1 GB.
    part: int = 1 << 12  # Of one, where only some can. The chain reads what they leave.
    tied: int = 1 << 14  # Of one in a block that zeros call for, which is worked out in each sweep.
    all_tied: int = 1 << 18
    block: int = 16  # Of one in a block that is only there for mixing. Larger ones seldom pay.
    textbook_tied: int = 1 << 13  # Past this in all, summing out once is far quicker.


BOUNDS = Bounds()


class Draw(NamedTuple):
    """Of one variable, in proportion to a product, with the other variables at their values."""

    variable: int
    potentials: Sequence[PotentialTable]


@dataclass(frozen=True, repr=False)
class NetPlan:
    """A sweep is the blocks and then the single draws. A draw that is kept adds the `rest`."""

    posterior: Posterior
    potentials: Sequence[PotentialTable]  # Of the variables that the chain runs on.
    zeros: Zeros  # Of those potentials.
    summed: Sequence[Draw]  # The last to be summed out comes first.
    singles: Sequence[Draw]
    tied: Sequence[Sequence[int]] = ()  # Blocks, each in its order of elimination.
    overlapping: Sequence[Sequence[int]] = ()  # Likewise.
    unproved: Sequence[int] = ()  # Variables that are tied, and that no block holds together.
    is_random_scan: bool = False

    @property
    def is_independent(self) -> bool:
        return not self.singles

    @property
    def rest(self) -> list[Draw]:
        own = self.posterior
        forward = (Draw(v, [own.table(v)]) for v in own.predicted)
        return [*self.summed, *(Draw(v, []) for v in (*own.evidence, *own.settled)), *forward]

    @property
    def doubt(self) -> str:
        """Why the chains may be wrong, if they may."""
        return doubt(self._named(self.unproved)) if self.unproved else ""

    def _named(self, variables: Sequence[int]) -> str:
        return some_of([self.posterior.net.names[v] for v in sorted(variables)], _MAX_NAMED)

    def _rows(self) -> Iterator[tuple[Sequence[int], str, str]]:
        joint = "joint exact draw"
        yield self.posterior.settled, "none", "the evidence and the zeros leave one state"
        for block in self.tied:
            yield block, joint, "zeros tie them together, so one at a time they might never move"
        yield (
            list({v for block in self.overlapping for v in block}),
            f"{joint}s of {len(self.overlapping)} block{'s' * (len(self.overlapping) > 1)}",
            self.doubt or "blocks mix faster than single nodes",
        )
        yield [x.variable for x in self.singles], "enumeration", "each has a few states"
        why = "the draws are independent" if self.is_independent else "the chain leaves them out"
        yield [x.variable for x in self.summed], joint, f"they are summed out once, so {why}"
        yield self.posterior.predicted, "drawn forward", "nothing observed depends on them"

    def __str__(self) -> str:
        return plan_table((self._named(own), *rest) for own, *rest in self._rows() if own)

    __repr__ = __str__


def plan_net(
    posterior: Posterior, method: str = "auto", order: Order = None, bounds: Bounds = BOUNDS
) -> NetPlan:
    """It raises `Impossible` if it finds that the evidence is."""
    check_method(method)
    names = posterior.net.names
    unobserved = [name for v, name in enumerate(names) if v not in posterior.evidence]
    turns = {name: k for k, name in enumerate(arranged(unobserved, order))}
    plan = None
    if method == "textbook" or order is not None:
        # If nothing observed depends on any unknown, the textbook's chain still runs on them.
        swept = (
            posterior
            if posterior.unknown
            else Posterior(posterior.net, posterior.evidence, predicts=False)
        )
        plan = _with_ties(_without(swept, []), bounds.tied, bounds.textbook_tied, _MIN_CHANCE)
    if plan is None or plan.unproved:
        plan = _collapsed(posterior, bounds)
    singles = sorted(plan.singles, key=lambda draw: turns[names[draw.variable]])
    return replace(plan, singles=singles, is_random_scan=order == RANDOM)


def _collapsed(posterior: Posterior, bounds: Bounds) -> NetPlan:
    counts = {v: posterior.counts[v] for v in posterior.unknown}
    scopes = [potential.scope for potential in posterior.potentials]
    order = best_order(counts, scopes, bounds.whole // 2)
    if order.is_whole and order.entries <= bounds.whole and order.messages <= bounds.messages:
        return _without(posterior, order.variables)
    plan = _without(posterior, greedy_order(counts, scopes, bounds.part).variables)
    plan = _with_ties(plan, bounds.tied, bounds.all_tied, _MIN_CHANCE)
    if plan.unproved:
        plan = _with_ties(plan, bounds.tied, bounds.all_tied, least_chance=0)
    counts = {x.variable: counts[x.variable] for x in plan.singles}
    scopes = [potential.scope for potential in plan.potentials]
    # Where zeros may trap a chain, a block should at least hold a whole table.
    largest = max((x.table.size for x in plan.potentials if x.table.min() == -math.inf), default=0)
    widest = max(8 * bounds.block, min(largest, bounds.part)) if plan.unproved else bounds.block
    fewest = 4 if plan.unproved else 2
    return replace(plan, overlapping=overlapping_orders(counts, scopes, widest, fewest))


def _without(posterior: Posterior, order: Sequence[int]) -> NetPlan:
    """Single draws of all but some variables, which are summed out in that order."""
    buckets, left = sum_out(posterior.potentials, order, posterior.counts)
    own: dict[int, list[PotentialTable]] = {v: [] for v in sorted({*posterior.unknown} - {*order})}
    for potential in left:
        for variable in potential.scope:
            own[variable].append(potential)
    summed, singles = [*map(Draw, order, buckets)][::-1], [*map(Draw._make, own.items())]
    return NetPlan(posterior, left, Zeros(posterior.counts, left), summed, singles)


def _with_ties(plan: NetPlan, widest: int, spare_entries: int, least_chance: float) -> NetPlan:
    scopes, groups = (x.scope for x in plan.potentials), plan.zeros.tied_groups(least_chance)
    tied, unproved = group_orders(plan.posterior.counts, scopes, groups, widest, spare_entries)
    return replace(plan, tied=tied, unproved=unproved)
