"""Hyperparameters moved with the conjugate layers below them integrated out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Call
from gibbous.algebra.printing import text
from gibbous.derive.collapsed.layers import Layer, layer_of
from gibbous.distributions.declaration import Space
from gibbous.errors import listing
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Memory, Value, Variable
from gibbous.lower.frame import Frame
from gibbous.lower.limits import nearness_to_overflow
from gibbous.model.reads import writes
from gibbous.model.tables import Table
from gibbous.updates.collapsed import Integrated, inputs_of, movable, whole_arrays
from gibbous.updates.draws import draw_node
from gibbous.updates.unknown import Unknown
from gibbous.updates.update import Sweep, Update

_MAX_HYPERPARAMETERS = 8


class CollapsedLayers(Integrated):
    method = "collapsed Metropolis"
    catches_up_in_part = True

    def __init__(self, layers: Mapping[Unknown, Layer], hypers: Sequence[Unknown]) -> None:
        super().__init__(list(layers), hypers, [x for y in layers.values() for x in y.factors])
        self._layers = layers
        self._sums = [x for layer in layers.values() for x in layer.sums(self.unknown.model)]
        names = [x.name for x in layers]
        self.summed_out = frozenset(names)
        moved = self.hyperparameters
        verb = "are" if names[1:] else "is"
        self.reason = f"{listing(names)} {verb} conjugate, and integrated out to move {moved}"

    @property
    def marginal(self) -> str:
        return "\n".join(
            f"{x}: exp({text(layer.log_marginal)})" for x, layer in self._layers.items()
        )

    def log_marginal(self, root: Frame) -> tuple[Value, Value]:
        code = root.code
        total, size = Variable(code.real(0)), Variable(code.real(0))
        for x in self._sums:
            for frame in _rows(root, x.table):
                term = code.table(x.weights)[frame.row.number] * frame.real(x.body)
                total.add(term)
                size.add(abs(term))
                if isinstance(x.body, Call) and x.body.function == "log_rising":
                    size.add(nearness_to_overflow(frame.real(x.body.arguments[0])))
        return total.value, size.value

    def _is_behind(self, root: Frame) -> Memory:
        return root.code.workspace(1, (self, "behind"))

    def emit(self, sweep: Sweep) -> None:
        self.move_hyperparameters(sweep)
        self._is_behind(sweep.root)[0] = 1.0

    def catch_up(self, root: Frame, stream: Stream) -> None:
        for unknown in self._layers:
            self._redraw(root, stream, unknown, unknown.table)
        self._is_behind(root)[0] = 0.0

    def catch_up_on(
        self, root: Frame, stream: Stream, wanted: Mapping[str, NDArray[np.bool_]]
    ) -> None:
        with root.code.when(self._is_behind(root).first_lane() > 0.0):
            for x in self._layers:
                nodes, _ = writes(x.target.node, x.table).pairs(wanted[x.name])
                if len(rows := np.unique(nodes)):
                    self._redraw(root, stream, x, x.table.take(rows))

    def _redraw(self, root: Frame, stream: Stream, unknown: Unknown, table: Table) -> None:
        target = unknown.target
        for frame in _rows(root, table):
            is_fine = draw_node(frame, stream, self._layers[unknown].law, target, Value.is_finite)
            cause = "the full conditional of {} has invalid parameters"
            cure = "The posterior may be improper, or its numbers too large. Try a firmer prior."
            frame.state.fail_if(~is_fine, frame.row, target, cause, cure)


def _rows(root: Frame, table: Table) -> Iterator[Frame]:
    yield from root.inner().over(table)
    root.code.is_hot = False


def collapsed_layers(unknowns: Sequence[Unknown], singles: Sequence[Update]) -> Iterator[Update]:
    """The largest layers first, while all else that their factors mention is a few numbers."""
    model = unknowns[0].model
    layers: dict[Unknown, Layer] = {}
    above: set[str] = set()
    hypers: list[Unknown] = []
    for x in sorted(whole_arrays(unknowns), key=lambda x: -x.table.size):
        inputs = inputs_of(model.readers([x.name]), model) - {x.name}
        if x.name in above or not inputs or x.target.space not in (Space.REAL, Space.SIMPLEX):
            continue
        own = movable(inputs, unknowns, min(_MAX_HYPERPARAMETERS, x.table.size - 1))
        more = movable(above | inputs, unknowns, _MAX_HYPERPARAMETERS)
        if own and more and (layer := layer_of(x.conditional, model)):
            layers[x], above, hypers = layer, above | inputs, more
    if layers:
        yield CollapsedLayers(layers, hypers)
