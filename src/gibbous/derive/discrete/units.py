"""Merging units that have the same data and parameters, such as equal capture histories.

A *unit* is a set of labels that factors connect, with all the rows that mention them. Once the
labels are summed out, units that are alike give the same term, which is then computed once.
"""

from __future__ import annotations

import itertools

import numpy as np

from gibbous.algebra.expressions import Ref
from gibbous.derive.discrete.labels import Labels
from gibbous.model import duplicates
from gibbous.model.tables import Integers


def merged_units(labels: Labels) -> tuple[Labels, int, int]:
    """Labels with one unit of each kind, and the numbers of units and of kinds."""
    store = labels.model.store
    scopes = [labels.scopes(potential) for potential in labels.potentials]
    unit_of_label = _connected(sum(map(len, labels.positions.values())), scopes)
    by_unit = np.argsort(unit_of_label, kind="stable")
    rank = np.empty_like(by_unit)  # Of each label, within its unit.
    in_order = unit_of_label[by_unit]
    rank[by_unit] = np.arange(len(rank)) - in_order.searchsorted(in_order)
    units, row_units, row_kinds = int(unit_of_label.max(initial=-1)) + 1, [], []
    for k, (potential, scope) in enumerate(zip(labels.potentials, scopes, strict=True)):
        table = store.table(potential.factor)
        own = np.append(unit_of_label, -1)[scope].max(0, initial=-1)
        alone = own < 0  # A row with no label is a unit by itself.
        own[alone], units = units + np.arange(alone.sum()), units + int(alone.sum())
        columns = itertools.chain(
            np.append(rank, -1)[scope],
            *labels.given(potential),
            duplicates.identifying_columns(potential.compared, table),
        )
        row_units.append(own)
        row_kinds.append(duplicates.distinct(columns, table.size)[1] * len(scopes) + k)
    weights = _weights(np.concatenate(row_units), np.concatenate(row_kinds), units)
    if (kinds := int(np.count_nonzero(weights))) > duplicates.MAX_UNIQUE_SHARE * units:
        return labels, units, kinds
    factors, kept = [], []
    for potential, own in zip(labels.potentials, row_units, strict=True):
        factor = potential.factor
        first = factor.first_element
        name, table = f"{first.name}#kept", store.table(factor)
        store.under_name(name, like=first.name)[table.flat_positions(first)] = weights[own]
        if weights[own].any():
            factors.append(factor.where(Ref(name, first.indices, is_known=True) > 0))
            kept.append(weights[own][weights[own] > 0])
    return labels.restricted(factors, weights[unit_of_label], kept), units, kinds


def _connected(count: int, scopes: list[Integers]) -> Integers:
    """For each label, the number of its unit."""
    from scipy.sparse import coo_array, csgraph

    pairs = [np.stack([own, scope.max(axis=0)])[:, own >= 0] for scope in scopes for own in scope]
    first, second = np.hstack(pairs)
    graph = coo_array((np.ones(len(first)), (first, second)), (count, count))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.int64)


def _weights(row_units: Integers, row_kinds: Integers, units: int) -> Integers:
    """For the first unit of each kind, how many there are; 0 for the others."""
    order = np.lexsort((row_kinds, row_units))
    ends, listed = row_units[order].searchsorted(np.arange(units + 1)), row_kinds[order]
    first_of: dict[bytes, int] = {}
    firsts = [
        first_of.setdefault(listed[a:b].tobytes(), unit)
        for unit, (a, b) in enumerate(itertools.pairwise(ends.tolist()))
    ]
    return np.bincount(firsts, minlength=units)
