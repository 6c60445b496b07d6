"""Variable elimination on discrete elements, planned once as tables for generated code to follow.

Eliminating a variable adds up the log tables that mention it, over a *clique* of it and its
neighbours, and sums it out. That leaves a *message*: one more table, over the neighbours alone.
See Dechter, "Bucket elimination: a unifying framework for reasoning" (1999).
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Integers: TypeAlias = NDArray[np.int64]
# Where a table starts, and for each of its variables, the step from one value to the next.
Source: TypeAlias = tuple[int, dict[int, int]]


class TooWide(Exception):
    """Some clique would have more entries than are allowed."""


@dataclass(frozen=True)
class Elimination:
    """A bucket for each variable, in the order of elimination.

    Entry e of a bucket's clique is value e % K of its variable, and entry e // K of its message.
    It is the sum, over the bucket's sources s, of the tables at bases[s] + steps[patterns[s] + e].
    """

    variables: Integers
    counts: Integers  # K.
    cliques: Integers  # Where each starts among all the cliques' entries, and where the last ends.
    messages: Integers  # The same, among the tables, where they follow the given ones.
    sources: Integers  # The same, among the sources.
    bases: Integers
    patterns: Integers
    steps: Integers
    neighbours: Integers  # The same, among these two:
    neighbour_variables: Integers
    neighbour_steps: Integers
    # The tables of no variable, whose sum is the log of the whole sum: given ones, then messages.
    totals: Integers


def eliminate(
    counts: Sequence[int], tables: Iterable[Source], size: int, widest: int
) -> Elimination:
    """For variables with some counts of values, and tables that take up `size` entries."""
    tables = list(tables)
    order = _order(counts, [steps for _, steps in tables], widest)
    place = {variable: k for k, variable in enumerate(order)}
    buckets: list[list[Source]] = [[] for _ in order]
    totals: list[int] = []

    def file(source: Source) -> None:
        if source[1]:
            buckets[min(map(place.__getitem__, source[1]))].append(source)
        else:
            totals.append(source[0])

    for table in tables:
        file(table)
    cliques, messages, bases, patterns = [0], [size], [], []
    neighbours: list[dict[int, int]] = []
    pattern_starts: dict[tuple[tuple[int, ...], tuple[int, ...]], int] = {}
    steps_end = 0
    for variable, sources in zip(order, buckets, strict=True):
        others = sorted(
            {v for _, steps in sources for v in steps} - {variable}, key=place.__getitem__
        )
        clique = (*others, variable)
        shape = tuple(counts[v] for v in clique)
        for base, steps in sources:
            key = shape, tuple(steps.get(v, 0) for v in clique)
            if key not in pattern_starts:
                pattern_starts[key], steps_end = steps_end, steps_end + math.prod(shape)
            bases.append(base)
            patterns.append(pattern_starts[key])
        neighbours.append({v: math.prod(shape[k + 1 : -1]) for k, v in enumerate(others)})
        file((messages[-1], neighbours[-1]))
        cliques.append(cliques[-1] + math.prod(shape))
        messages.append(messages[-1] + math.prod(shape[:-1]))
    offsets = [np.tensordot(steps, np.indices(shape), 1).ravel() for shape, steps in pattern_starts]
    columns = (
        order,
        [counts[v] for v in order],
        cliques,
        messages,
        np.cumsum([0, *map(len, buckets)]),
        bases,
        patterns,
        np.concatenate([[], *offsets]),
        np.cumsum([0, *map(len, neighbours)]),
        [v for steps in neighbours for v in steps],
        [step for steps in neighbours for step in steps.values()],
        totals,
    )
    return Elimination(*(np.asarray(column, np.int64) for column in columns))


def _order(counts: Sequence[int], scopes: Iterable[Iterable[int]], widest: int) -> list[int]:
    """Greedily, the variable whose elimination joins the least that was apart."""
    adjacent: list[set[int]] = [set() for _ in counts]
    for scope in scopes:
        for variable in scope:
            adjacent[variable].update(scope)
    for variable, others in enumerate(adjacent):
        others.discard(variable)

    def cost(variable: int) -> tuple[float, int]:
        others = adjacent[variable]
        if len(others) < 2:
            return 0, variable
        if math.prod(counts[v] for v in others) * counts[variable] > widest:
            return math.inf, variable
        return sum(
            counts[a] * counts[b] for a in others for b in others - adjacent[a] if a < b
        ), variable

    costs: list[tuple[float, int] | None] = [cost(variable) for variable in range(len(counts))]
    waiting, order = sorted(filter(None, costs)), []
    while waiting:
        _, variable = entry = heapq.heappop(waiting)
        if entry != costs[variable]:
            continue
        if entry[0] == math.inf:
            raise TooWide
        order.append(variable)
        costs[variable], others = None, adjacent[variable]
        for other in others:
            adjacent[other] |= others
            adjacent[other] -= {other, variable}
        for other in others:
            costs[other] = found = cost(other)
            heapq.heappush(waiting, found)
    return order
