"""Moves across chains, which see all the chains of a run at once."""

from __future__ import annotations

import contextlib

from gibbous.plan.plan import Plan
from gibbous.run.ensemble import ChainMove
from gibbous.run.moves.stuck import RestartStuck
from gibbous.updates.update import Declined

# Every move that does not decline is made, in this order.
CHAIN_MOVES: list[type[ChainMove]] = [RestartStuck]


def moves_for(plan: Plan) -> list[ChainMove]:
    """Return the moves across chains that apply to a plan."""
    moves = []
    for kind in CHAIN_MOVES:
        with contextlib.suppress(Declined):
            moves.append(kind(plan))
    return moves
