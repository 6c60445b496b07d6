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
    with suppress(Declined):
        return [SelectionBlock(pairs, unknowns)] if pairs else []
    found: list[Update] = []
    for pair in pairs:
        with suppress(Declined):
            found.append(Jumps(pair))
    return found
