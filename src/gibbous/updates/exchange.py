"""Moving unknowns whose sum is observed: an amount passes from one of them to another."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from gibbous.algebra.expressions import Call, Counter, Domain, Expr, Loop, Number, Reduce, Ref
from gibbous.distributions.constraints import SUM
from gibbous.errors import GibbousError
from gibbous.lanes import random
from gibbous.lanes.values import Memory, Value, floor
from gibbous.lower import blanket
from gibbous.lower.frame import Frame
from gibbous.lower.work import DRAW, SLICE_EVALUATIONS
from gibbous.model.binding import Role
from gibbous.model.factors import BoundFactors
from gibbous.model.reach import Reach
from gibbous.model.reads import Read
from gibbous.model.statements import Stochastic
from gibbous.updates.slicing import TUNING_SIZE, slice_step
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Sweep, Update

Member = tuple[str, int]  # An array, and a position in it.


class Exchange(Update):
    """For pairs of elements, all of one array and another."""

    method = "slice sampling of exchanges between pairs"

    def __init__(
        self,
        unknowns: Sequence[Unknown],
        names: tuple[str, str],
        pairs: Sequence[tuple[int, int]],
        line: int,
    ) -> None:
        super().__init__(*(x for x in unknowns if x.subject.element.name in names))
        self._names, self._positions = names, np.array(pairs).T
        self.reason = f"line {line} fixes their sum"

    def work(self) -> float:
        each = sum(x.general_work(x.factors) / x.table.size for x in self.unknowns) + DRAW
        return float(SLICE_EVALUATIONS * each * self._positions.shape[1])

    def emit(self, sweep: Sweep) -> None:
        rows = np.arange(self._positions.shape[1])
        sides = list(zip(self._names, self._positions, strict=True))
        reach = Reach(
            [Read(name, rows, rows, x) for name, x in sides], self.unknown.model.stored_steps
        )
        pairs = Loop(Counter("#pair"), Number(1.0), Number(float(len(rows))))
        for frame in sweep.root.each(Domain((pairs,))):
            cells = [
                frame.state.array(frame.code, name) + frame.row.integer(x) for name, x in sides
            ]
            self._step(frame, cells, reach, sweep)

    def _step(self, frame: Frame, cells: Sequence[Memory], reach: Reach, sweep: Sweep) -> None:
        model, is_whole = self.unknown.model, self.unknown.subject.space.is_discrete
        readers = [(piece, reach.rows(model.reads(piece))) for _, piece in model.pieces]
        old = [cell[0] for cell in cells]
        start = old[0] + (random.uniform(sweep.stream) * (1 - 1e-9) if is_whole else 0.0)

        def log_density(t: Value) -> Value:
            own, is_inside = floor(t) if is_whole else t, frame.code.mask(True)
            for k, value in enumerate((own, old[0] + old[1] - own)):
                limits = model.facts.interval(Ref(self._names[k]))
                cells[k][0] = value = t.equals(start).select(old[k], value)
                is_inside &= (value >= limits.lowest) & (value <= limits.highest)
            blanket.refresh(frame.state, frame.row, reach)
            return is_inside.select(blanket.evaluate(frame.state, frame.row, readers)[0], -math.inf)

        tuning = (
            frame.code.workspace(TUNING_SIZE * frame.row.table.size)
            + TUNING_SIZE * frame.row.number
        )
        slice_step(
            sweep.stream, tuning, sweep.adaptation, start, log_density, None, float(is_whole)
        )


def exchanges(model: BoundFactors, unknowns: Sequence[Unknown]) -> Iterator[Exchange]:
    taken: set[Member] = set()
    for role, piece in model.pieces:
        if piece.law.distribution is SUM and role is Role.OBSERVED and piece.unknowns:
            pairs: dict[tuple[str, str], list[tuple[int, int]]] = {}
            for members in _terms(piece, model, unknowns, taken):
                for (first, j), (second, k) in _partners(members):
                    pairs.setdefault((first, second), []).append((j, k))
            yield from (Exchange(unknowns, names, x, piece.span.line) for names, x in pairs.items())


def _partners(members: Sequence[Member]) -> Iterator[tuple[Member, Member]]:
    """Few pairs, but more than a ring, which one member that cannot move would break."""
    gaps = itertools.takewhile(lambda gap: gap < len(members), (2**k for k in itertools.count()))
    return (pair for gap in gaps for pair in zip(members, members[gap:], strict=False))


def _terms(
    piece: Stochastic, model: BoundFactors, unknowns: Sequence[Unknown], taken: set[Member]
) -> list[list[Member]]:
    """The unknown terms of each row's sum."""
    reads = model.reads(piece)
    subjects = [x.subject for x in unknowns if x.subject.element.name in piece.unknowns]
    cure = "Observe the total as one of the terms plus the others, with that term's density."
    if not _is_plain_sum(piece.law.arguments[0], model) or any(x.axes.loops for x in subjects):
        cause = "an observed sum must add up single stochastic nodes, just as they are"
        raise GibbousError(cause, piece.span, cure)
    if len({x.space.is_discrete for x in subjects}) > 1:
        raise GibbousError(
            "an observed sum cannot mix whole numbers with real ones", piece.span, cure
        )
    terms: list[list[Member]] = [[] for _ in range(model.store.table(piece).size)]
    for read in reads:
        for row, position in zip(*read.pairs(np.isnan(model.store.values(read.name))), strict=True):
            if (member := (read.name, int(position))) in taken:
                cause = f"{model.store.element_at(*member)} is in an observed sum more than once"
                raise GibbousError(cause, piece.span, cure)
            taken.add(member)
            terms[row].append(member)
    return terms


def _is_plain_sum(x: Expr, model: BoundFactors) -> bool:
    match x:
        case Call("add", terms):
            return all(_is_plain_sum(term, model) for term in terms)
        case Reduce(_, body, "add"):
            return _is_plain_sum(body, model)
        case Ref(name, indices):
            return x.is_known or not (name in model.stored or any(k.unknowns for k in indices))
    return not x.unknowns
