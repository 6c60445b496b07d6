"""Choosing the sweep of a Bayes net: what is summed out, what is drawn jointly, and what alone.

No table of a network changes while it is sampled, so nodes are summed out just once, in NumPy. The
chain runs on the nodes that are left, if any are, and the others are drawn back from their buckets.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gibbous.errors import some_of
from gibbous.heuristics import Heuristics
from gibbous.model.nets.evidence import Posterior
from gibbous.model.nets.potentials import PotentialTable, sum_out
from gibbous.model.nets.zeros import Zeros
from gibbous.model.sparse.orders import best_order, greedy_order, group_orders, overlapping_orders
from gibbous.plan.plan import plan_table
from gibbous.plan.scan import RANDOM, Order, arranged, check_method
from gibbous.updates.joint import doubt
from gibbous.updates.tables import Layout, TableDraw

_MAX_NAMED = 8


@dataclass(frozen=True, repr=False)
class NetPlan:
    """The sweep of a network, which is its blocks and then its single draws."""

    posterior: Posterior
    potentials: Sequence[PotentialTable]  # Of the variables that the chain runs on.
    zeros: Zeros  # Of those potentials.
    summed: Sequence[TableDraw]  # The last to be summed out comes first.
    singles: Sequence[TableDraw]
    tied: Sequence[Sequence[int]] = ()  # Blocks, each in its order of elimination.
    overlapping: Sequence[Sequence[int]] = ()  # Likewise.
    unproved: Sequence[int] = ()  # Variables that are tied, and that no block holds together.
    is_random_scan: bool = False

    @property
    def is_independent(self) -> bool:
        """Say whether every node is summed out, so that the draws need no Markov chain."""
        return not self.singles

    def layout(self) -> Layout:
        """Lay the sweep out in arrays, with the draws that complete a state when it is kept."""
        posterior, orders = self.posterior, [*self.tied, *self.overlapping]
        fixed = (TableDraw(v, []) for v in (*posterior.evidence, *posterior.determined))
        forward = (TableDraw(v, [posterior.table(v)]) for v in posterior.predicted)
        rest = [*self.summed, *fixed, *forward]
        return Layout(posterior, orders, self.potentials, self.singles, rest, self.is_random_scan)

    @property
    def doubt(self) -> str:
        """The reason why the chains may miss some states, or else an empty text."""
        return doubt(self._named(self.unproved)) if self.unproved else ""

    def _named(self, variables: Sequence[int]) -> str:
        return some_of([self.posterior.net.names[v] for v in sorted(variables)], _MAX_NAMED)

    def _rows(self) -> Iterator[tuple[Sequence[int], str, str]]:
        joint = "joint exact draw"
        yield self.posterior.determined, "none", "the evidence and the zeros leave one state"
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
        return plan_table((self._named(nodes), *rest) for nodes, *rest in self._rows() if nodes)

    __repr__ = __str__


def plan_net(posterior: Posterior, method: str, order: Order, heuristics: Heuristics) -> NetPlan:
    """Plan the sweep of a method. Raise `Impossible` if the evidence proves to be."""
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
        plan = _with_ties(_without(swept, []), heuristics, heuristics.max_net_textbook_entries)
    if plan is None or plan.unproved:
        plan = _collapsed(posterior, heuristics)
    singles = sorted(plan.singles, key=lambda draw: turns[names[draw.variable]])
    return replace(plan, singles=singles, is_random_scan=order == RANDOM)


def summed_order(posterior: Posterior, heuristics: Heuristics) -> list[int]:
    """Return an order in which to sum out every node if that fits, and else the cheap ones."""
    counts = {v: posterior.counts[v] for v in posterior.unknown}
    scopes = [potential.scope for potential in posterior.potentials]
    max_entries, max_clique = heuristics.max_net_entries, heuristics.max_net_summed_clique
    order = best_order(counts, scopes, max_entries // 2)
    fits = order.entries <= max_entries and order.messages <= heuristics.max_net_message_entries
    if order.is_whole and fits:
        return order.variables
    return greedy_order(counts, scopes, max_clique).variables


def _collapsed(posterior: Posterior, heuristics: Heuristics) -> NetPlan:
    """Sum out what fits, and put the other nodes in blocks."""
    plan = _without(posterior, summed_order(posterior, heuristics))
    if plan.is_independent:
        return plan
    plan = _with_ties(plan, heuristics, heuristics.max_net_tied_entries)
    if plan.unproved:
        any_way = replace(heuristics, min_net_escape_probability=0)
        plan = _with_ties(plan, any_way, heuristics.max_net_tied_entries)
    counts = {x.variable: posterior.counts[x.variable] for x in plan.singles}
    scopes = [potential.scope for potential in plan.potentials]
    # Where zeros may trap a chain, a block should at least hold a whole table.
    largest = max((x.table.size for x in plan.potentials if x.table.min() == -math.inf), default=0)
    block, max_clique = heuristics.max_net_block_clique, heuristics.max_net_summed_clique
    widest = max(8 * block, min(largest, max_clique)) if plan.unproved else block
    min_size = 4 if plan.unproved else 2
    return replace(plan, overlapping=overlapping_orders(counts, scopes, widest, min_size))


def _without(posterior: Posterior, order: Sequence[int]) -> NetPlan:
    """Plan single draws of all but some variables, which are summed out in that order."""
    buckets, left = sum_out(posterior.potentials, order, posterior.counts)
    tables: dict[int, list[PotentialTable]] = {
        v: [] for v in sorted({*posterior.unknown} - {*order})
    }
    for potential in left:
        for variable in potential.scope:
            tables[variable].append(potential)
    summed, singles = (
        [*map(TableDraw, order, buckets)][::-1],
        [*map(TableDraw._make, tables.items())],
    )
    return NetPlan(posterior, left, Zeros(posterior.counts, left), summed, singles)


def _with_ties(plan: NetPlan, heuristics: Heuristics, spare_entries: int) -> NetPlan:
    """Add a block for each group of nodes that zeros tie together, as far as they fit."""
    groups = plan.zeros.tied_groups(heuristics.min_net_escape_probability)
    scopes, widest = (x.scope for x in plan.potentials), heuristics.max_net_tied_clique
    tied, unproved = group_orders(plan.posterior.counts, scopes, groups, widest, spare_entries)
    return replace(plan, tied=tied, unproved=unproved)
