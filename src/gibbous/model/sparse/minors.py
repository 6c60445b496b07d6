"""A small graph that is no wider than a large one, to find quickly that elimination is hopeless.

Ordering the sites of an image one by one would take a minute, only to fail at the end.
"""

from __future__ import annotations

import numpy as np

from gibbous.model.tables import Integers

_MIN_EDGES = 1.3  # For each node. With fewer, as in a tree, ordering is quick anyway.


def minor(size: int, first: Integers, second: Integers, regions: int) -> Integers:
    """Contract a graph to a minor of at most `regions` nodes, and return its edges as two rows.

    There are none if the graph is small or sparse enough to be tried as it is. Merging neighbours
    never widens a graph: Bodlaender and Koster, "Treewidth computations II" (2011).
    """
    nothing = np.zeros((2, 0), np.int64)
    if size < 2 * regions:
        return nothing
    keys = np.sort((np.minimum(first, second) * size + np.maximum(first, second))[first != second])
    ends = np.array(np.divmod(keys[np.diff(keys, prepend=-1) > 0], size), np.int32)
    is_hub = np.bincount(ends.ravel(), minlength=size) > size**0.5  # It would swallow the rest.
    tails, heads = ends = ends[:, ~is_hub[ends].any(axis=0)]
    if len(tails) < _MIN_EDGES * size:
        return nothing
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    centres = np.unique(np.random.default_rng(0).choice(tails, regions))
    matrix = csr_array((np.ones(len(tails)), (tails, heads)), shape=(size, size))
    *_, nearest = dijkstra(matrix, False, centres, return_predecessors=True, min_only=True)
    joined = nearest[ends]
    return np.unique(centres.searchsorted(joined[:, joined[0] != joined[1]]), axis=1)
