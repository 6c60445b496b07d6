"""What every kind of update has in common."""

from __future__ import annotations

from dataclasses import dataclass

from gibbous.lanes.random import Stream
from gibbous.lanes.values import Value
from gibbous.lower.frame import Frame
from gibbous.model.binding import Role
from gibbous.updates.unknown import Unknown


class Declined(Exception):
    """A kind of update does not apply. The argument says why, or is empty if that is obvious."""


@dataclass(frozen=True)
class Sweep:
    """What the code of an update is given."""

    root: Frame
    stream: Stream
    adaptation: Value  # The weight of this sweep in whatever is being tuned: 0 after warm-up.


class Update:
    """Its constructor raises `Declined` unless it has been proved to apply."""

    method: str  # In a statistician's words.
    reason: str

    def __init__(self, unknown: Unknown) -> None:
        self.unknown = unknown

    @property
    def name(self) -> str:
        """Of the array that it updates."""
        return self.unknown.subject.element.name

    @property
    def meets_data(self) -> bool:
        """Whether an observation depends on it directly."""
        observed = (piece for role, piece in self.unknown.model.pieces if role is not Role.UNKNOWN)
        return any(self.unknown.changed & piece.unknowns for piece in observed)

    @property
    def label(self) -> str:
        return str(self.unknown)

    def emit(self, sweep: Sweep) -> None:
        raise NotImplementedError
