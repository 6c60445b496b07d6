"""What the functions of one program share: the state of the chains, and the places of failure."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from gibbous.lanes.program import Function, Program
from gibbous.lanes.random import STREAM_WORDS, Stream
from gibbous.lanes.values import Memory, Operand, Value
from gibbous.lower.rows import Row
from gibbous.model.factors import BoundFactors
from gibbous.model.statements import Defines
from gibbous.model.tables import Table

FAILURE = "failure"  # The workspace with the row that failed, and then 1 in each lane that did.


STREAMS = "streams"  # The workspace with the words of a generator for each purpose.


class Purpose(enum.IntEnum):
    """With a stream for each, what is monitored has no effect on the sweep."""

    SWEEP = 0
    START = 1
    FORWARD = 2
    SCAN = 3  # The same in every chain.


def stream_of(code: Function, purpose: Operand = Purpose.SWEEP) -> Stream:
    words = code.workspace(STREAM_WORDS * len(Purpose), STREAMS, integers=True)
    return Stream(words + purpose * STREAM_WORDS, code.mask(True))


def state_key(name: str) -> Hashable:
    return name


@dataclass(frozen=True)
class Site:
    """A place where sampling can fail. `{}` in its cause stands for the node."""

    statement: Defines
    table: Table
    cause: str
    cure: str


@dataclass(frozen=True)
class State:
    """Each array with an unknown in it is a workspace. A status is 1 + the number of a site."""

    model: BoundFactors
    program: Program
    sites: list[Site]
    functions: dict[Hashable, Function] = field(default_factory=dict)
    arrays: set[str] = field(default_factory=set)  # Those that the program uses.

    def array(self, code: Function, name: str) -> Memory:
        self.arrays.add(name)
        return code.field(self.model.field(name))

    def stream(self, code: Function, purpose: Operand = Purpose.SWEEP) -> Stream:
        return stream_of(code, purpose)

    def shared(self, key: Hashable, emit: Callable[[Function], None]) -> Function:
        """A function that is emitted once, however many updates call it."""
        if key not in self.functions:
            with self.program.function() as self.functions[key]:
                emit(self.functions[key])
        return self.functions[key]

    def fail_if(self, lanes: Value, row: Row, statement: Defines, cause: str, cure: str) -> None:
        code = row.code
        self.sites.append(Site(statement, row.table, cause, cure))
        with code.when(lanes.any(), likely=False):
            failure = code.workspace(2, FAILURE)
            failure[0], failure[1] = row.number, lanes
            code.stop_if(lanes.any(), code.number(len(self.sites)))
