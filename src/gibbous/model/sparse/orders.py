"""Orders in which to eliminate discrete variables, so that the tables stay small.

The best order is hard to find. See Kask, Gelfand, Otten and Dechter, "Pushing the power of
stochastic greedy ordering schemes for inference in graphical models" (2011).
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

_MAX_NEIGHBOURS = 62  # With more, a clique is too wide whatever their counts.
_MAX_TRIALS = 24
_ENTRIES_WORTH_A_TRIAL = 1500  # For each variable: summing over them takes as long as a trial.
_FREE_ENTRIES = 8  # For each value of each variable.
_HOPELESS = 60  # So many variables left over by one order will not all go in another.


class Order(NamedTuple):
    """An order of elimination, and what it costs."""

    variables: list[int]
    entries: int  # In all the cliques.
    messages: int  # Their entries.
    left_over: int  # How many variables are not in it.

    @property
    def is_whole(self) -> bool:
        """Say whether it eliminates every variable."""
        return not self.left_over


def greedy_order(
    counts: Mapping[int, int],
    scopes: Iterable[Iterable[int]],
    widest: int,
    *,
    bias: Mapping[int, float] | None = None,
    by_size: bool = False,
    conditioning: bool = False,
) -> Order:
    """Order variables greedily by weighted min-fill or, with `by_size`, by the smallest clique.

    Variables without a count are taken as given. When every clique left would have more than
    `widest` entries, the order ends; or with `conditioning`, the variable with most neighbours
    becomes given, and it goes on. `bias` multiplies both a variable's cost and its neighbours.
    """
    adjacent: dict[int, set[int]] = {variable: set() for variable in counts}
    for scope in scopes:
        for variable in (members := {v for v in scope if v in counts}):
            adjacent[variable] |= members - {variable}

    def size(variable: int) -> int:
        return math.prod(counts[v] for v in adjacent[variable]) * counts[variable]

    def cost(variable: int) -> tuple[bool, float, int]:
        others, factor = adjacent[variable], bias[variable] if bias else 1
        if len(others) < 2:
            return False, 0, variable
        if len(others) > _MAX_NEIGHBOURS or size(variable) > widest:
            return True, -len(others) * factor, variable
        joined = sum(counts[a] * counts[b] for a in others for b in others - adjacent[a] if a < b)
        return False, (size(variable) if by_size and joined else joined) * factor, variable

    costs = {variable: cost(variable) for variable in counts}
    waiting, order, entries, messages = sorted(costs.values()), [], 0, 0
    while waiting:
        is_too_wide, _, variable = entry = heapq.heappop(waiting)
        if entry != costs.get(variable):
            continue
        if is_too_wide and not conditioning:
            break
        if not is_too_wide:
            order.append(variable)
            entries += size(variable)
            messages += size(variable) // counts[variable]
        del costs[variable]
        others = adjacent[variable]
        for other in others:
            adjacent[other] |= set() if is_too_wide else others
            adjacent[other] -= {other, variable}
        for other in others:
            costs[other] = updated = cost(other)
            heapq.heappush(waiting, updated)
    return Order(order, entries, messages, len(counts) - len(order))


def best_order(counts: Mapping[int, int], scopes: Sequence[Collection[int]], widest: int) -> Order:
    """Return the best of some randomised greedy orders, trying more when there is more to save."""
    generator, best = np.random.default_rng(0), greedy_order(counts, scopes, widest)
    for trial in range(1, _MAX_TRIALS):
        is_cheap = best.is_whole and best.entries < trial * _ENTRIES_WORTH_A_TRIAL * len(counts)
        if is_cheap or (best.left_over > _HOPELESS and trial > 2):
            break
        noise = generator.uniform(1, 1 + (trial > 1) / 2, len(counts))
        bias = dict(zip(counts, noise.tolist(), strict=True))
        other = greedy_order(counts, scopes, widest, bias=bias, by_size=trial % 2 == 1)
        best = min(best, other, key=lambda order: (order.left_over, order.entries))
    return best


def overlapping_orders(
    counts: Mapping[int, int], scopes: Sequence[Collection[int]], widest: int, fewest: int
) -> list[list[int]]:
    """Cover the variables with blocks, each in an order within `widest` given the rest.

    A variable that one block leaves out is spared in the next, so that the seams move.
    """
    bias, uncovered, blocks = dict.fromkeys(counts, 1.0), set(counts), list[list[int]]()
    while uncovered or len(blocks) < fewest:
        candidates = counts if len(blocks) < fewest else {v: counts[v] for v in sorted(uncovered)}
        order = greedy_order(candidates, scopes, widest, bias=bias, conditioning=True)
        blocks.append(order.variables)
        if order.is_whole:
            break
        uncovered -= set(order.variables)
        for variable in counts.keys() - order.variables:
            bias[variable] /= 4
    return blocks


def group_orders(
    counts: Sequence[int],
    scopes: Iterable[Collection[int]],
    groups: Iterable[Sequence[int]],
    widest: int,
    spare_entries: int,
) -> tuple[list[list[int]], list[int]]:
    """Order each group that can be eliminated given the rest, and list the others' variables.

    Cliques may take a few times the entries of single draws, and share `spare_entries` past that.
    """
    mentions: dict[int, list[Collection[int]]] = defaultdict(list)
    for scope in scopes:
        for variable in scope:
            mentions[variable].append(scope)
    orders, too_wide = [], list[int]()
    for group in sorted(groups, key=len):
        members = {v: counts[v] for v in group}
        order = greedy_order(members, (scope for v in group for scope in mentions[v]), widest)
        extra = max(order.entries - _FREE_ENTRIES * sum(members.values()), 0)
        if order.is_whole and extra <= spare_entries:
            orders.append(order.variables)
            spare_entries -= extra
        else:
            too_wide += group
    return orders, too_wide
