"""Which update the indicators of a model get."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from gibbous.updates.selection.block import SelectionBlock
from gibbous.updates.selection.jumps import Jumps
from gibbous.updates.selection.pairs import pairs_among
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined, Update


def selection_blocks(unknowns: Sequence[Unknown], singles: Sequence[Update]) -> list[Update]:
    pairs = list(pairs_among(unknowns, singles))
    found: list[Update] = []
    if single := [x for x in pairs if not x.is_grouped]:
        with suppress(Declined):
            found.append(SelectionBlock(single, unknowns))
            pairs = [x for x in pairs if x.is_grouped]
    for pair in pairs:
        with suppress(Declined):
            found.append(Jumps(pair))
    return found
