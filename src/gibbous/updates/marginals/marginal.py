"""What every way of summing out has in common."""

from __future__ import annotations

from collections.abc import Sequence

from gibbous.adapt.chains import Chains, Window
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Value
from gibbous.lower.frame import Frame
from gibbous.lower.tape import Tape
from gibbous.model.statements import Statement, Stochastic
from gibbous.updates.unknown import Unknown


def rounding_of(code: Function) -> Memory:
    """That of the block's log density at the latest point, in the sense of `lower.limits`."""
    return code.workspace(1, "gradient block's rounding")


class Marginal:
    """Its constructor raises `Declined` unless the marginal has been proved exact."""

    unknowns: Sequence[Unknown]
    factors: Sequence[Stochastic]  # All that mention them.
    replaced: Sequence[Stochastic] = ()  # Those of them that `emit` stands for.
    inputs: frozenset[str] = frozenset()  # The other arrays that the marginal depends on.
    how: str  # Completes "z is ...".
    needs_single_updates = follows_a_ridge = False  # As for an update.
    limit = ""  # Likewise. With one, `emit` must raise what `rounding_of` holds.

    def needed(self, stored: Statement) -> Statement:
        """As much of a statement of stored nodes as the block must compute."""
        return stored

    def tune(self, chains: Chains, window: Window) -> float:
        """Returns the work of `emit` that the meter has not counted."""
        return 0.0

    def is_reliable(self, chains: Chains) -> bool:
        return True

    def prepare(self, root: Frame) -> None:
        """Emit what must come before the other factors are computed."""

    def restore(self, root: Frame) -> None:
        """Emit what undoes `prepare`, after everything has been computed."""

    def emit(self, tape: Tape) -> Value:
        """Its part of the log density, whose gradient it pushes on the tape."""
        raise NotImplementedError

    def redraw(self, root: Frame, stream: Stream) -> None:
        raise NotImplementedError
