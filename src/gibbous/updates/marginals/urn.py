"""An array of shares as its labels see it: a Pólya urn for each group."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from gibbous.derive.collapsed.counts import Shares
from gibbous.distributions.continuous import GAMMA, beta_draw
from gibbous.distributions.multivariate import DIRICHLET
from gibbous.lanes.arrays import Block
from gibbous.lanes.elementary import log, log1p
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.special import log_rising
from gibbous.lanes.values import Value, Variable
from gibbous.lower.frame import Frame
from gibbous.updates.marginals.tally import Tally

_SMALL_PRODUCT = 1e-100


class Urn:
    def __init__(self, shares: Shares, labels: int, choices: int) -> None:
        self.shares = shares
        self.cells, self.groups = self.tallies = [
            Tally(counts, shares.nodes, choices) for counts in (shares.cells, shares.groups)
        ]
        self._ends = shares.nodes.searchsorted(np.arange(labels + 1))
        self.has_one_event = bool((np.diff(self._ends) == 1).all())  # For each label.

    @contextlib.contextmanager
    def events(self, code: Function, node: Value) -> Iterator[Value]:
        if self.has_one_event:
            yield node
        else:
            with code.loop_over_run(self._ends, node) as event:
                yield event

    def add(self, code: Function, node: Value, choice: Value, amount: float) -> None:
        with self.events(code, node) as event:
            for tally in self.tallies:
                tally.add(code, event, choice, amount)

    def chance(self, code: Function, event: Value) -> Callable[[Value], Value]:
        """Of an event under each choice. A divisor that they all share is left out."""
        cell = self.cells.predictive(code, event)
        if not self.groups.moves:
            return cell
        group = self.groups.predictive(code, event)
        return lambda choice: cell(choice) / group(choice)

    def log_chance(self, code: Function, node: Value, choice: Value) -> Value:
        """Of all a label's events. A logarithm is taken only before the product could underflow."""
        product, logarithm = Variable(code.real(1)), Variable(code.real(0))
        with self.events(code, node) as event:
            product.set(product.value * self.chance(code, event)(choice))
            is_far = (product.value < _SMALL_PRODUCT) | (product.value > 1 / _SMALL_PRODUCT)
            with code.when(is_far.any(), likely=False):
                logarithm.add(is_far.select(log(product.value), 0.0))
                product.set(1.0, where=is_far)
        return logarithm.value + log(product.value)

    def redraw(self, root: Frame, stream: Stream) -> None:
        code, shares = root.code, self.shares
        groups, width = shares.positions.shape
        array, positions = root.state.array(code, shares.name), code.table(shares.positions)
        across, along = map(code.number, shares.strides)
        with code.loop(code.number(groups)) as group:
            if shares.is_beta:
                sides = (self.cells.posterior(code, group * across + along * k) for k in (0, 1))
                array[positions[group]] = beta_draw(stream, *sides)
                return
            weights = Block(code.workspace(width), code.number(width), width)
            drawn = weights.blank()
            with code.loop(weights.length) as k:
                weights.memory[k] = self.cells.posterior(code, group * across + k * along)
            assert DIRICHLET.draw
            DIRICHLET.draw(stream, drawn, weights)
            with code.loop(weights.length) as k:
                array[positions[group * weights.length + k]] = drawn.memory[k]


class RateUrn(Urn):
    """For gamma rates. The cells hold the shapes, and the groups the exposures."""

    def __init__(self, shares: Shares, labels: int, choices: int) -> None:
        super().__init__(shares, labels, choices)
        self.has_one_event = False  # Even one needs logarithms.

    def log_chance(self, code: Function, node: Value, choice: Value) -> Value:
        total = Variable(code.real(0))
        with self.events(code, node) as event:
            a, b = (x.predictive(code, event)(choice) for x in self.tallies)
            count, exposure = (x.amount(code, event) for x in self.tallies)
            total.add(
                log_rising(a, code.convert(count, a.ir.type))
                - a * log1p(exposure / b)
                - count * log(b + exposure)
            )
        return total.value

    def redraw(self, root: Frame, stream: Stream) -> None:
        code, positions = root.code, self.shares.positions
        assert GAMMA.draw
        with code.loop(code.number(positions.size)) as k:
            drawn = GAMMA.draw(stream, *(x.posterior(code, k) for x in self.tallies))
            root.state.array(code, self.shares.name)[code.table(positions)[k]] = drawn
