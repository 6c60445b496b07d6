"""What every kind of update has in common."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gibbous.adapt.chains import Chains, Window
from gibbous.algebra.printing import text
from gibbous.derive.target import TargetNode
from gibbous.errors import listing
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.schema import Field
from gibbous.lanes.values import Value
from gibbous.lower.frame import Frame
from gibbous.lower.limits import NEAR_LIMIT
from gibbous.model.binding import Role
from gibbous.model.statements import Stochastic
from gibbous.updates.unknown import Unknown


class Declined(Exception):
    """A kind of update does not apply. A constructor raises this, and a planner's rule yields it.

    The plan shows the `reason`, a clause. It is left empty only where nobody would have expected
    the update, as for enumeration of a real number.
    """

    def __init__(self, reason: str = "", unknowns: Iterable[Unknown] = ()) -> None:
        super().__init__(reason)
        self.reason, self.unknowns = reason, tuple(unknowns)

    def about(self, unknowns: Iterable[Unknown]) -> Declined:
        """Return the same refusal, naming the unknowns that the update would have moved."""
        return Declined(self.reason, unknowns)


@dataclass(frozen=True)
class Sweep:
    """What the code of an update is given."""

    root: Frame
    stream: Stream
    adaptation: Value  # The weight of this sweep in whatever is being tuned: 0 after warm-up.
    is_stale: Value  # Whether anything else may have changed the state since this update last ran.
    is_alone: bool


def statistic_key(name: str) -> Hashable:
    """Of a workspace that is recorded with each draw, in `sample_stats`."""
    return "statistic", name


class Update:
    """Its constructor raises `Declined` unless it has been proved to apply."""

    method: str  # In a statistician's words.
    reason: str
    is_sliced = False
    needs_warmup = False  # Whether it cannot run before it is tuned.
    needs_single_updates = False  # Whether only they reach a part of the posterior.
    # Whether it follows a ridge that single updates climb ever more slowly, which no trial shows.
    follows_a_ridge = False
    # Joins the sweep that warm-up may fall back on, where single updates could freeze unseen.
    fallback: Update | None = None
    statistics: tuple[Field | str, ...] = ()  # These are recorded with each draw.
    summed_out: frozenset[str] = frozenset()  # Arrays that are stale until `catch_up`.
    is_read_by_others = False  # Whether other updates may need what it sums out.
    catches_up_in_part = False  # Whether a recorded draw needs only `catch_up_on`.
    # Where it cannot compute its density, as a clause. It must then `mark_limit` in every sweep.
    limit = ""

    def __init__(self, *unknowns: Unknown) -> None:
        self.unknowns, self.unknown = unknowns, unknowns[0]
        self.fields = self.unknown.model.new_fields(f"{type(self).__name__}({self.unknown.name})")

    @property
    def name(self) -> str:
        """Of the first array that it updates."""
        return self.unknown.name

    @property
    def meets_data(self) -> bool:
        """Whether an observation depends on it directly."""
        observed = (piece for role, piece in self.unknown.model.pieces if role is not Role.UNKNOWN)
        return any(x.changed & piece.unknowns for piece in observed for x in self.unknowns)

    @property
    def label(self) -> str:
        return ", ".join(dict.fromkeys(map(str, self.unknowns)))

    @property
    def marginal(self) -> str:
        """What is left of the factors that mention whatever it sums out, if anything."""
        return ""

    def pseudocode(self) -> list[str]:
        """Word its step of a sweep, in paragraphs. A single update is shown by its conditional."""
        step = f"Update {self.label} together ({self.method}): {self.reason}."
        left = f"Their factors leave this marginal: {self.marginal.rstrip('.')}."
        return [step, left] if self.marginal else [step]

    def covers(self, unknown: Unknown) -> bool:
        """Whether it moves nodes of the same statement."""
        return any(x.target.statement is unknown.target.statement for x in self.unknowns)

    def emit(self, sweep: Sweep) -> None:
        raise NotImplementedError

    def catch_up(self, root: Frame, stream: Stream) -> None:
        """Emit code that redraws what the update has summed out."""

    def catch_up_on(
        self, root: Frame, stream: Stream, wanted: Mapping[str, NDArray[np.bool_]]
    ) -> None:
        """The same for some elements of each array, if they are stale."""

    def mark_limit(self, code: Function, is_near: Value, lanes: Value) -> None:
        """Record, for some lanes, whether the chain is now near the update's `limit`."""
        mark = code.workspace(1, (self, NEAR_LIMIT))
        mark[0] = lanes.select(is_near.to_real(), mark[0])

    def is_reliable(self, chains: Chains) -> bool:
        """Whether it can be computed where most of the chains are, and some way around."""
        return not self.limit or bool(chains.read((self, NEAR_LIMIT)).mean() < 0.5)

    def is_needed(self, chains: Chains) -> bool:
        """Whether warm-up has been where single updates would stall, or be spoilt by rounding."""
        return False

    def tune(self, chains: Chains, window: Window) -> float:
        """Adapt to a window of warm-up, and return the work per sweep that the meter left out."""
        return 0.0


def product_of(factors: Iterable[Stochastic]) -> str:
    """Such as `dbern(z[i] | psi) dbern(y[i,j] | z[i] * p)`, for all the rows."""
    written: dict[str, None] = {}
    for x in factors:
        arguments = ", ".join(map(text, x.law.arguments))
        written[f"{x.law.distribution.name}({TargetNode.of(x).label} | {arguments})"] = None
    return "the product of " + listing(written)
