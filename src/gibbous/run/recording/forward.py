"""The recorder, run over draws that exist already: it computes, and draws what they leave open."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gibbous.errors import GibbousError
from gibbous.lanes.artifact import aligned_zeros
from gibbous.lanes.program import Program
from gibbous.lanes.targets import host
from gibbous.lower.state import State
from gibbous.model.binding import ROLE_SUFFIX, Role
from gibbous.model.factors import BoundFactors
from gibbous.model.tables import Floats
from gibbous.results.draws import Draws
from gibbous.run.engine.chains import ChainState
from gibbous.run.recording.recorder import Output, emit_recorder, labels_of, shapes_of

_BLOCK = 1 << 18  # Numbers that go in and out between two returns to Python.
_SEED_OFFSET = 1 << 128  # Added to the seed, so that no number of a fit with that seed comes again.


class Forward:
    """Compiled code that completes each draw of a fit, for predictions and log likelihoods.

    `needs` has the flat positions, in each array, of the values that a draw must supply.
    """

    def __init__(
        self, model: BoundFactors, names: Sequence[str], outputs: Mapping[str, Output] = {}
    ) -> None:
        self._store, self._shapes = model.store, shapes_of(names, model, outputs)
        self._outputs = outputs
        self.needs: dict[str, np.ndarray] = {}
        self._program = Program(host())
        self._emit(State(model, self._program), names, outputs)

    def _emit(self, state: State, names: Sequence[str], outputs: Mapping[str, Output]) -> None:
        """Define `forward(count, address of the first draw in, and out, stride)`."""
        emit_recorder(state, names, (), (), outputs)
        record, store = state.functions["record"], self._store
        drawn = state.program.initial.keys() & {s.name for s in state.model.binding.pieces}
        for name in sorted(drawn.difference(*(x.summed_out for x in outputs.values()))):
            is_needed = store.values(name + ROLE_SUFFIX) < Role.PREDICTED
            if len(positions := np.flatnonzero(is_needed & np.isnan(store.values(name)))):
                self.needs[name] = positions
        vector_bytes = 8 * state.program.target.width
        with state.program.function("forward") as code:
            count, source, address, stride = code.arguments
            with code.loop(count) as draw:
                given, first = code.memory_at(source), draw * code.number(self._supplied)
                for name, positions in self.needs.items():
                    array, length = state.array(code, name), code.number(len(positions))
                    with code.loop(length) as k:
                        array[code.table(positions)[k]] = given[(first + k) * stride]
                    first += length
                step = stride * code.number(
                    vector_bytes * sum(map(math.prod, self._shapes.values()))
                )
                code.call(record, address + draw * step, stride)

    @property
    def _supplied(self) -> int:
        return sum(map(len, self.needs.values()))

    def run(self, supplied: Mapping[str, Floats], chains: int, count: int, seed: int) -> Draws:
        """Record the outputs for each supplied draw. The arrays begin with chain and draw."""
        width = host().width
        groups = ChainState(chains, seed + _SEED_OFFSET, host()).groups
        artifact = self._program.compile()
        linked = [group.link(artifact, "forward") for group in groups]
        lanes = np.concatenate([group.chains for group in groups])
        draws = Draws(self._shapes, chains, len(lanes), 1, labels=labels_of(self._outputs))
        draws.reserve(count)
        length = max(1, _BLOCK // (len(lanes) * (1 + self._supplied + draws.scalars)))
        block = aligned_zeros((min(length, count), self._supplied, len(lanes)))
        for first in range(0, count, length):
            rows = min(length, count - first)
            self._fill(
                block[:rows], {x: supplied[x][lanes, first : first + rows] for x in self.needs}
            )
            for k, (group, run) in enumerate(zip(groups, linked, strict=True)):
                addresses = (x.ctypes.data + 8 * width * k for x in (block, draws.buffer[first:]))
                group.check(run(rows, *addresses, len(groups)))
        draws.count = count
        return draws

    def _fill(self, block: Floats, supplied: Mapping[str, Floats]) -> None:
        start = 0
        for name, positions in self.needs.items():
            shape = self._store.shape(name)
            picked = np.unravel_index(positions, shape) if shape else (None,)
            values = block[:, start : start + len(positions)]
            values[...] = np.moveaxis(supplied[name][:, :, *picked], 0, -1)
            if (lacking := np.isnan(values).any(axis=(0, 2))).any():
                element = self._store.element_at(name, positions[lacking.argmax()])
                cure = "Use a fit of this model, with these data."
                raise GibbousError(f"the fit has NA for {element}, which is needed", cure=cure)
            start += len(positions)
