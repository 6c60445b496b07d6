"""Summing out counts that depend on each other, by the forward algorithm below a ceiling.

The ceiling cuts nothing off. The block moves a chain only while all its counts are below it, which
leaves the posterior as it is, and the single updates beside the block pass it in both directions.
Warm-up sets it well above any count that it sees, so a chain is seldom left to those.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from gibbous.adapt.chains import Chains, Window
from gibbous.algebra.expressions import ZERO, Domain, Loop, Number
from gibbous.algebra.rewrite import substitute
from gibbous.derive.discrete.lineages import TO, Cells, Lineages, Sheet
from gibbous.derive.discrete.potentials import Untabulated
from gibbous.lanes.elementary import exp
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Value, Variable, maximum
from gibbous.lower.frame import Frame
from gibbous.lower.state import Purpose
from gibbous.lower.tape import Tape
from gibbous.lower.trees import Trees, TreeSum
from gibbous.updates.marginals.marginal import Evaluation, Marginal
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Declined

_MAX_CEILING = 200
_MAX_WORK = 200_000  # For each count, in one gradient. Slicing it takes about 5,000.
_MAX_ENTRIES = 2_000_000
_LOOKS = 3  # Draws of the counts after each window of warm-up.
_SETTLED = 3  # From this window, the ceiling only rises.


def _ceiling_for(largest: float) -> float:
    return largest + 1.5 * math.sqrt(largest) + 3


class ChainedCounts(Marginal):
    needs_single_updates = True
    how = "summed out by the forward algorithm, below a ceiling that single updates cross"
    is_latent_data = True

    def __init__(self, unknowns: Sequence[Unknown]) -> None:
        model, names = unknowns[0].model, {x.name for x in unknowns}
        try:
            self._lineages = own = Lineages(model, names)
        except Untabulated:
            raise Declined from None
        self._trees = Trees(
            own.order,
            own.parents,
            own.links,
            own.attached,
            own.vectors,
            own.matrices,
            own.convolved,
        )
        super().__init__(model, unknowns, own.factors)
        budget, matrices = _MAX_WORK * sum(x.table.size for x in unknowns), own.links.max() + 1
        self._capacity = max(
            k
            for k in range(_MAX_CEILING + 1)
            if self._work(k) <= budget and matrices * k * k <= _MAX_ENTRIES
        )
        # What is observed of a count is a fair guess at the least that it is.
        seen = (model.store.elements(x).evaluate(x.element) for x in self.factors)
        if _ceiling_for(max(np.nanmax(x, initial=0) for x in seen)) > self._capacity:
            raise Declined

    def _work(self, width: int) -> float:
        """Of a gradient."""
        own = self._lineages
        vectors = 40 * own.vectors + 8 * own.attached.shape[1] + 50 * own.size
        matrices = 80 * own.matrices + 12 * np.count_nonzero(own.links >= 0)
        return float(width * (vectors + width * (matrices + width * 6 * own.convolved.shape[1])))

    def _largest(self, chains: Chains) -> NDArray[np.float64]:
        """In each chain, of the counts, which are then redrawn."""
        chains.call("redraw", Purpose.SWEEP)
        return chains.read((self, "largest")).ravel()

    def tune(self, chains: Chains, window: Window) -> None:
        before = chains.read((self, "ceiling"))[0, 0] * (window.number >= _SETTLED)
        self._largest(chains)
        largest = max(self._largest(chains).max() for _ in range(_LOOKS))
        ceiling = int(min(max(_ceiling_for(largest), before), self._capacity))
        chains.write((self, "ceiling"), np.c_[[ceiling, math.inf]])
        self._largest(chains)  # This fetches any chain whose start has left it far above.
        chains.write((self, "ceiling"), np.c_[[ceiling, ceiling]])

    def uncounted_work(self, chains: Chains) -> float:
        return self._work(int(chains.read((self, "ceiling"))[0, 0]))

    def is_reliable(self, chains: Chains) -> bool:
        fits = [_ceiling_for(x) <= self._capacity for x in self._largest(chains)]
        return all(fits) if chains.read((self, "ceiling")).any() else any(fits)

    def _ceiling(self, code: Function) -> Memory:
        """The ceiling, and then what a chain's counts must be below."""
        return code.workspace(2, (self, "ceiling"))

    @contextmanager
    def _cells(self, root: Frame, cells: Cells) -> Iterator[tuple[Value, Memory]]:
        code = root.code
        with code.loop(code.number(len(cells.nodes))) as k:
            yield k, root.state.array(code, cells.name) + code.table(cells.positions)[k]

    def _is_below(self, root: Frame) -> Value:
        """Stale counts say so as well as fresh ones, since the block never crosses the ceiling."""
        code, largest = root.code, Variable(root.code.real(0))
        for cells in self._lineages.plain:
            with self._cells(root, cells) as (_, cell):
                largest.set(maximum(largest.value, cell[0]))
        for first, second in self._lineages.sums:
            with self._cells(root, first) as (k, cell):
                other = root.state.array(code, second.name)[code.table(second.positions)[k]]
                largest.set(maximum(largest.value, cell[0] + other))
        code.workspace(1, (self, "largest"))[0] = largest.value
        return largest.value < self._ceiling(code)[1]

    def _entries(self, tape: Tape, sheet: Sheet) -> Iterator[tuple[Tape, Value]]:
        """Loop over those below the ceiling, with their places among the vectors or matrices."""
        code = tape.frame.code
        ceiling, last = self._ceiling(code).first_lane(), Number(self._capacity - 1.0)
        loops = tuple(Loop(counter, ZERO, last) for counter in sheet.counters)
        size = math.prod((ceiling for _ in loops[1:]), start=ceiling).to_integer()
        place = Variable(size * code.number(sheet.first))

        def within(outer: Tape, depth: int) -> Iterator[tuple[Tape, Value]]:
            if depth == len(loops):
                yield outer, place.value
                place.add(1)
                return
            # Nothing that depends on a later counter may be moved out of this loop either.
            uses = [substitute(sheet.body, {TO: loops[depth].counter})]
            for inner in outer.each(Domain((loops[depth],)), uses):
                with code.when(inner.frame.real(loops[depth].counter) < ceiling):
                    yield from within(inner, depth + 1)
                    inner.flush()

        for row in tape.each(sheet.factor.domain, (), sheet.merged):
            yield from within(row, 0)

    def _sum_out(self, root: Frame) -> tuple[TreeSum, Value]:
        code = root.code
        width = self._ceiling(code).first_lane().to_integer()
        found = TreeSum(code, self._trees, width, self._capacity, self)
        for sheet in self._lineages.sheets:
            for entry, place in self._entries(Tape(root.inner(), {}), sheet):
                value = entry.frame.real(sheet.body).varying()
                value = (value < math.inf).select(value, -math.inf)
                if sheet.counters[1:]:
                    found.matrices[place] = exp(value)
                else:
                    found.vectors[place] = value
        return found, self._is_below(root).select(found.sum_out(), math.nan)

    def log_density(self, tape: Tape) -> Evaluation:
        with tape.frame.code.meter.repeated(0):  # The tuner counts it, when it knows the ceiling.
            found, log_sum = self._sum_out(tape.frame)
            found.differentiate()
            for sheet in (x for x in self._lineages.sheets if tape.is_active(x.body)):
                for entry, place in self._entries(tape, sheet):
                    if sheet.counters[1:]:
                        entry.push(sheet.body, found.matrix_adjoints[place] * found.matrices[place])
                    else:
                        entry.push(sheet.body, found.vector_adjoints[place])
        return Evaluation(log_sum, tape.frame.code.real(0))

    def redraw(self, root: Frame, stream: Stream) -> None:
        """Where the sum fails, the block has not moved the chain, so its counts are still fresh."""
        code, (found, log_sum) = root.code, self._sum_out(root)
        counts, is_fine = found.draw(stream), log_sum.is_finite()
        for cells in self._lineages.plain:
            with self._cells(root, cells) as (k, cell):
                cell[0] = is_fine.select(counts[code.table(cells.nodes)[k]], cell[0])
        for first, second in self._lineages.sums:
            with self._cells(root, first) as (k, cell):
                node = code.table(first.nodes)[k]
                total, parent = counts[node], counts[code.table(self._trees.parents)[node]]
                matrices = (code.table(x.matrices)[k] for x in (first, second))
                drawn = found.split(stream, total, parent, *matrices)
                other = root.state.array(code, second.name) + code.table(second.positions)[k]
                cell[0] = is_fine.select(drawn, cell[0])
                other[0] = is_fine.select(total - drawn, other[0])
