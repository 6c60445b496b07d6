"""Choosing the discrete and censored unknowns to sum out beside some continuous ones."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence

from gibbous.derive.discrete.labels import groups_of, tabulated
from gibbous.derive.discrete.lineages import count_arrays
from gibbous.model.links import joined
from gibbous.updates.marginals.censored import CensoredMass
from gibbous.updates.marginals.chained import ChainedCounts
from gibbous.updates.marginals.finite import FiniteSum
from gibbous.updates.marginals.marginal import Marginal, MarginalProduct
from gibbous.updates.marginals.series import CountSeries
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined


def summed_out_beside(smooth: Sequence[Unknown], unknowns: Sequence[Unknown]) -> MarginalProduct:
    """Take each marginal that depends on a smooth unknown and shares no factor with another."""
    parts: list[Marginal] = []
    for marginal in _marginals(unknowns, smooth):
        are_apart = (set(marginal.factors).isdisjoint(other.factors) for other in parts)
        if any(x.changed & marginal.inputs for x in smooth) and all(are_apart):
            parts.append(marginal)
    return MarginalProduct(unknowns[0].model, parts)


def _marginals(unknowns: Sequence[Unknown], smooth: Sequence[Unknown]) -> Iterator[Marginal]:
    """In the order of preference, where two cannot be summed out together."""
    model = unknowns[0].model
    counts = count_arrays(model) & {x.name for x in unknowns}
    for group in joined(counts & x.unknowns for _, x in model.pieces):
        with contextlib.suppress(Declined):
            yield ChainedCounts([x for x in unknowns if x.name in group])
    everything = tabulated(model)
    mixed = [x for x in everything.potentials if any(y.changed & x.factor.unknowns for y in smooth)]
    mentioned = {mention.name for potential in mixed for mention in potential.mentions}
    names = set().union(*(group for group in groups_of(everything.potentials) if group & mentioned))
    for unknown in (x for x in unknowns if x.name not in names):
        for kind in (
            (CountSeries, CensoredMass)
            if sum(x.name == unknown.name for x in unknowns) == 1
            else ()
        ):
            with contextlib.suppress(Declined):
                yield kind(unknown)
    if finite := [x for x in unknowns if x.name in names]:
        with contextlib.suppress(Declined):
            yield FiniteSum(finite)
