"""Which coordinates share a factor, and how few gradients it takes to find the whole Hessian.

Coordinates with no neighbour in common can be nudged together: Curtis, Powell and Reid, "On the
estimation of sparse Jacobian matrices" (1974). Couplings left out cost efficiency, never exactness.
"""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from gibbous.model.reach import Runs
from gibbous.model.reads import writes
from gibbous.model.sparse.elimination import TooWide
from gibbous.model.sparse.sparsity import MAX_PRODUCTS, hubs_of, refuse_early, sparsity
from gibbous.model.statements import Stochastic
from gibbous.model.tables import Integers, runs
from gibbous.updates.hmc.coordinates import Coordinates
from gibbous.updates.unknown import Unknown

_ALWAYS_DENSE = 24
_MAX_HUBS, _MAX_DENSE = 50, 400
_MAX_ENTRIES = 20_000_000


class HessianPattern:
    """Entry `slots[e]` is the change in gradient `rows[e]` when coordinate `columns[e]` is nudged.

    All are in the order of `sparsity`. Coordinates of one of the `colours` are nudged together.
    If the pattern has been thinned, `hubs` are the coordinates that keep all their couplings.
    """

    def __init__(self, members: Sequence[Coordinates], summed: Collection[Stochastic]) -> None:
        self.hubs: Integers | None = None
        for member in members:  # Thinning keeps the couplings within an array, such as an image.
            if (count := len(member.unknown.positions)) > _MAX_DENSE:
                refuse_early(count, *_pairs([member], summed))
        try:
            self._lay_out(*_whole(members, summed))
        except TooWide:
            *_, is_hub, _ = thinned = _thinned(members, summed)
            self._lay_out(*thinned)
            self.hubs = self.sparsity.place[is_hub]

    def _lay_out(self, first: Integers, second: Integers, is_hub: Any, colours: Integers) -> None:
        if colours.max() >= _MAX_DENSE:
            raise TooWide
        self.sparsity = sparsity(len(colours), first, second)
        # A hub's row is touched by every nudge, so its entries are read from its own column.
        kept = (is_hub[second] & ~is_hub[first]) | (
            (is_hub[first] == is_hub[second]) & (first >= second)
        )
        place = self.sparsity.place
        self.rows, self.columns = place[first[kept]], place[second[kept]]
        self.slots = self.sparsity.slots(self.rows, self.columns)
        self.colours = colours[np.argsort(place)]


class _Coupled(NamedTuple):
    first: Integers
    second: Integers
    is_hub: Any
    colours: Integers


def _pairs(
    members: Sequence[Coordinates], summed: Collection[Stochastic]
) -> tuple[Integers, Integers]:
    count = sum(len(x.unknown.positions) for x in members)
    try:
        return _couplings(members, summed, count) if count > _ALWAYS_DENSE else _all(count)
    except TooWide:
        return _all(count)


def _whole(members: Sequence[Coordinates], summed: Collection[Stochastic]) -> _Coupled:
    first, second = _pairs(members, summed)
    is_hub = np.zeros(len(degrees := np.bincount(first)), bool)
    # However they are ordered, columns with this many entries between them take so many products.
    if ((len(first) - len(degrees)) / 2) ** 2 / len(degrees) / 2 > MAX_PRODUCTS:
        raise TooWide
    is_hub[hubs_of(degrees)] = True
    return _Coupled(first, second, is_hub, _coloured(first, second, is_hub))


def _thinned(members: Sequence[Coordinates], summed: Collection[Stochastic]) -> _Coupled:
    """Couplings within each array, and all those of the hubs, which come from the small arrays."""
    sizes = np.array([len(x.unknown.positions) for x in members])
    count, own_size = int(sizes.sum()), np.repeat(sizes, sizes)
    affordable = min(_MAX_HUBS, int((MAX_PRODUCTS / count) ** 0.5))
    hubs = np.argsort(own_size, kind="stable")[:affordable]
    hubs = hubs[own_size[hubs] <= max(_MAX_HUBS, sizes.min())]
    is_hub, colours = np.isin(np.arange(count), hubs), np.zeros(count, np.int64)
    colours[hubs] = np.arange(len(hubs))
    star = np.array([np.repeat(hubs, count), np.tile(np.arange(count), len(hubs))])
    pairs = [star, star[::-1, ~is_hub[star[1]]]]
    for member, own in zip(members, np.split(np.arange(count), sizes.cumsum()[:-1]), strict=True):
        if (is_plain := ~is_hub[own]).any():
            within = np.array(_pairs([member], summed))
            first, second = within = within[:, is_plain[within].all(axis=0)]
            pairs.append(own[within])
            found = _coloured(first, second, np.zeros(len(own), bool))
            colours[own[is_plain]] = colours.max() + 1 + found[is_plain]
    first, second = np.hstack(pairs)
    return _Coupled(first, second, is_hub, colours)


def _all(count: int) -> tuple[Integers, Integers]:
    if count > _MAX_DENSE:
        raise TooWide
    return np.divmod(np.arange(count * count), count)


def _couplings(
    members: Sequence[Coordinates], summed: Collection[Stochastic], count: int
) -> tuple[Integers, Integers]:
    from scipy import sparse

    model, identity = members[0].unknown.model, sparse.eye_array(count, format="csr")
    starts = np.cumsum([0, *(len(x.unknown.positions) for x in members)])
    own = dict(zip(members, map(np.arange, starts[:-1], starts[1:]), strict=True))
    coupled, follows = identity, identity
    for _, factor in model.pieces:
        size = model.store.table(factor).size
        readers = [x for x in members if factor in x.unknown.factors]
        reads = sparse.csr_array((size, count))
        for member in readers:
            ((_, rows),) = member.unknown.rows_of([factor])
            reads += _incidence(member.unknown, rows, own[member], (size, count))
        if (np.diff(reads.indptr).astype(float) ** 2).sum() > 50 * _MAX_ENTRIES:
            raise TooWide
        coupled += reads.T @ reads
        for member in readers:
            # Summing out couples whole rows. That is followed for the small arrays alone.
            if factor in summed and len(own[member]) <= _MAX_HUBS:
                is_own = sparse.csr_array(np.isin(np.arange(count), own[member])[:, None])
                star = is_own @ sparse.csr_array(np.ones((1, count)))
                coupled += star + star.T
            if member.is_standardised and member.unknown.target.statement is factor:
                follows += sparse.eye_array(count, size, k=-int(own[member][0])) @ reads
    if any(x.is_standardised for x in members):
        follows = follows @ follows  # An effect moves with its parents, and with theirs.
        coupled = follows.T @ coupled @ follows
    entries = coupled.tocoo()
    return entries.row.astype(np.int64), entries.col.astype(np.int64)


def _incidence(unknown: Unknown, rows: Runs, coordinates: Integers, shape: tuple[int, int]) -> Any:
    """A 1 where a row of a factor reads a coordinate of an unknown."""
    from scipy import sparse

    lengths = rows.stops - rows.starts
    nodes, _ = writes(unknown.target.node, unknown.table).pairs(
        np.ones(len(unknown.model.store.values(unknown.name)), bool)
    )
    if lengths @ np.bincount(nodes)[rows.owners] > _MAX_ENTRIES:
        raise TooWide
    cells = runs(rows.starts, lengths), np.repeat(rows.owners, lengths)
    by_node = sparse.csr_array((np.ones(len(cells[0])), cells), (shape[0], unknown.table.size))
    elements = nodes, coordinates
    return by_node @ sparse.csr_array(
        (np.ones(len(nodes)), elements), (unknown.table.size, shape[1])
    )


def _coloured(first: Integers, second: Integers, is_hub: Any) -> Integers:
    """Greedily. Each hub has a colour of its own."""
    plain = ~is_hub[first] & ~is_hub[second]
    order = np.argsort(first[plain], kind="stable")
    bounds = first[plain][order].searchsorted(np.arange(len(is_hub) + 1)).tolist()
    listed, hubs = second[plain][order].tolist(), int(is_hub.sum())
    seen: list[set[int]] = [set() for _ in is_hub]  # The colours that each gradient responds to.
    colours: Integers = np.cumsum(is_hub) - 1
    for k in np.flatnonzero(~is_hub).tolist():
        responding = [seen[j] for j in listed[bounds[k] : bounds[k + 1]]]
        taken = set().union(*responding)
        colours[k] = colour = next(c for c in itertools.count(hubs) if c not in taken)
        if colour >= _MAX_DENSE:
            raise TooWide
        for own in responding:
            own.add(colour)
    return colours
