"""Many continuous unknowns as one vector of free coordinates, which a Hamiltonian path moves."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from gibbous.adapt.chains import Chains, Window
from gibbous.errors import listing
from gibbous.lanes.values import Memory
from gibbous.lower.frame import Frame
from gibbous.lower.limits import is_near_limit
from gibbous.lower.sparse import SparseMatrix
from gibbous.lower.state import State
from gibbous.updates.hmc import tuning
from gibbous.updates.hmc.centring import centred
from gibbous.updates.hmc.coordinates import (
    FREE,
    NARROW,
    OWN_ARRAYS,
    PLACE_SUFFIX,
    coordinates_of,
)
from gibbous.updates.hmc.kernel import KEPT, METRIC, STATISTICS, Hamiltonian, Links
from gibbous.updates.hmc.pattern import HessianPattern
from gibbous.updates.hmc.target import ROUNDING, Target
from gibbous.updates.marginals.marginal import Marginal
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Sweep, Update

# Terms this large in a marginal density come from counts that single updates would hardly move.
_STEEP = 1e7


class GradientBlock(Update):
    """A model has one at most. It moves its members on the density that the `marginal` leaves."""

    method = "gradient block"
    needs_warmup = True
    statistics = STATISTICS

    def __init__(self, unknowns: Sequence[Unknown], marginal: Marginal) -> None:
        assert marginal.has_gradient
        super().__init__(*unknowns, *marginal.unknowns)
        store, self.moved, self.marginal = unknowns[0].model.store, unknowns, marginal
        moving = set().union(*(x.changed for x in unknowns))
        members = [coordinates_of(x, moving, set(marginal.names)) for x in unknowns]
        self._pattern = HessianPattern(members, marginal.factors)
        self._size = self._pattern.sparsity.size
        for name in OWN_ARRAYS:
            store.own_array(name, self._size)
        ends = np.cumsum([len(x.positions) for x in unknowns])
        self._places = np.split(self._pattern.sparsity.place, ends[:-1])
        for x, places in zip(unknowns, self._places, strict=True):
            store.under_name(x.name + PLACE_SUFFIX, like=x.name)[x.positions] = places + 1
        members, self._shear = centred(members, self._places)
        self._members = members
        self._target = Target(members, marginal, self._shear)
        reasons = ["one at a time they may be slow, and together they have no known family"]
        if rescaled := dict.fromkeys(x.unknown.name for x in members if x.is_standardised):
            reasons.append(f"{listing(rescaled)} rescaled as the variances move")
        if marginal.unknowns:
            reasons.append(marginal.description)
        self.reason = "; ".join(reasons)

    def tune(self, chains: Chains, window: Window) -> float:
        kinds = np.zeros((3, self._size), bool)
        for member, places in zip(self._members, self._places, strict=True):
            kinds[:, places] = [
                [member.is_standardised],
                [member.is_anchored],
                [member.is_relative],
            ]
        tuner = tuning.GradientTuner(chains, self._pattern, *kinds)
        step_work, slice_work = chains.works(self)
        if window.number < 2 and self.is_needed(chains):  # Perhaps only where chains began.
            chains.write(NARROW, 0.0)
        more = self.marginal.uncounted_work(chains)
        with np.errstate(all="ignore"):
            steps, slices = tuner.tune(window, window.most_work / (step_work + more))
        return (steps * step_work + slices * slice_work) * (1 + more / step_work)

    def is_needed(self, chains: Chains) -> bool:
        return bool(chains.read(NARROW).any())

    def _cells(self, root: Frame) -> Iterator[tuple[Memory, Memory]]:
        """Loop over the members' elements: in the state, and where they are saved."""
        code, saved = root.code, root.code.workspace(self._size, tuning.VALUES)
        for member, places in zip(self._members, self._places, strict=True):
            array = root.state.array(code, member.unknown.name)
            with code.loop(code.number(len(places))) as k:
                yield array + code.table(member.unknown.positions)[k], saved + code.table(places)[k]

    def _links(self, state: State) -> Links:
        with state.program.function(tuning.FACTORISE) as code:
            metric = SparseMatrix(code, self._pattern.sparsity, self._size, METRIC)
            code.workspace(1, tuning.LOG_DETERMINANT)[0] = metric.factorise()
        with state.program.function(tuning.UNCONSTRAIN) as unconstrain:
            root = Frame.root(state, unconstrain)
            for member in self._members:
                member.emit_free(root, state.stream(unconstrain))
            if self._shear:
                self._shear.emit(unconstrain, state.array(unconstrain, FREE), is_inverse=True)
            for cell, saved in self._cells(root):
                saved[0] = cell[0]
        with state.program.function(tuning.EVALUATE) as evaluate:
            self._target.emit(state, evaluate)
        with state.program.function(tuning.KEEP) as keep:
            kept, root = keep.workspace(1, KEPT)[0] > 0.0, Frame.root(state, keep)
            for cell, saved in self._cells(root):
                cell[0] = saved[0] = kept.select(cell[0], saved[0])
            rounding, narrow = keep.workspace(1, ROUNDING)[0], keep.workspace(1, NARROW)
            self.marginal.accept(root, state.stream(keep), rounding, kept | (keep.arguments[0] > 0))
            is_steep = kept & (rounding > _STEEP) & ~is_near_limit(rounding)
            narrow[0] = is_steep.select(1.0, narrow[0])
            with keep.when(~kept.all()):
                self._target.emit_refresh(root)
        return Links(unconstrain, evaluate, keep)

    def emit(self, sweep: Sweep) -> None:
        state, code = sweep.root.state, sweep.root.code
        state.program.works[self] = Hamiltonian(state, code, self._pattern.sparsity).emit(
            sweep, self._links(state)
        )
