"""Finding the units of a model, such as its sites or its animals, and those that are duplicates.

A *unit* is a connected component of the factor graph of some latent variables: a set of them that
factors connect, with all the rows that mention them. Once those are summed out, the marginal is a
product over the units. Units with the same data and parameters, such as equal capture histories,
give the same term, which is then computed once and raised to a power.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gibbous.derive.discrete.labels import LabelGraph
from gibbous.model import duplicates
from gibbous.model.tables import Integers


class ConnectedUnits(NamedTuple):
    """The number of the unit of each variable, and of each row of each factor."""

    size: int
    of_variables: Integers  # It is -1 for a variable that no row mentions.
    of_rows: list[Integers]


def connected_units(
    variables: int, rows: Sequence[int], mentions: Sequence[Integers]
) -> ConnectedUnits:
    """Find the units among so many variables, and factors with so many rows each.

    The `mentions` of a factor are two rows: one of its rows, and a variable that this mentions.
    Units are in the order of their first variables. Each row that mentions none is one more.
    """
    from scipy.sparse import coo_array, csgraph

    ends = np.cumsum([variables, *rows])
    edges = np.hstack([x + np.c_[[start, 0]] for x, start in zip(mentions, ends, strict=False)])
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), (ends[-1], ends[-1]))
    count, components = csgraph.connected_components(graph, directed=False)
    has_rows = np.bincount(components[variables:], minlength=count) > 0
    numbers = np.where(has_rows, np.cumsum(has_rows) - 1, -1)
    of_variables, *of_rows = np.split(numbers[components], ends[:-1])
    return ConnectedUnits(int(has_rows.sum()), of_variables, of_rows)


def merged_units(labels: LabelGraph) -> tuple[LabelGraph, int, int]:
    """Return the graph with one unit of each kind, and the numbers of units and of kinds.

    The graph is returned as it is if merging would save little.
    """
    scopes = [labels.scopes(potential) for potential in labels.potentials]
    mentions = [np.stack([np.nonzero(x >= 0)[1], x[x >= 0]]) for x in scopes]
    units = connected_units(len(labels.counts), [x.shape[1] for x in scopes], mentions)
    by_unit = np.argsort(units.of_variables, kind="stable")
    rank = np.empty_like(by_unit)  # Of each label, within its unit.
    in_order = units.of_variables[by_unit]
    rank[by_unit] = np.arange(len(rank)) - in_order.searchsorted(in_order)
    row_kinds = []
    for k, (potential, scope) in enumerate(zip(labels.potentials, scopes, strict=True)):
        table = labels.rows(potential)
        columns = itertools.chain(
            np.append(rank, -1)[scope],
            *labels.given(potential),
            duplicates.identifying_columns(potential.compared, table),
        )
        row_kinds.append(duplicates.distinct(columns, table.size)[1] * len(scopes) + k)
    weights = _weights(np.concatenate(units.of_rows), np.concatenate(row_kinds), units.size)
    if (
        kinds := int(np.count_nonzero(weights))
    ) <= labels.model.heuristics.max_unique_share * units.size:
        labels = labels.weighted(weights[units.of_variables], [weights[x] for x in units.of_rows])
    return labels, units.size, kinds


def _weights(row_units: Integers, row_kinds: Integers, units: int) -> Integers:
    """Count the units of each kind at the first of them, and give the others 0."""
    order = np.lexsort((row_kinds, row_units))
    ends, listed = row_units[order].searchsorted(np.arange(units + 1)), row_kinds[order]
    first_of: dict[bytes, int] = {}
    firsts = [
        first_of.setdefault(listed[a:b].tobytes(), unit)
        for unit, (a, b) in enumerate(itertools.pairwise(ends.tolist()))
    ]
    return np.bincount(firsts, minlength=units)
