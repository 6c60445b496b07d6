"""A script's monitors, each with its own start and thinning, and the run that feeds them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError, listing
from gibbous.jags.script import Node
from gibbous.model.store import describe_shape
from gibbous.run import memory
from gibbous.run.run import Run

Floats = NDArray[np.float64]

_STRETCH = 1 << 20  # Numbers recorded at a time, of which the monitors then keep what they want.


class Monitor:
    """It sees iteration `first`, and then one in every `thin`. Elements go first index fastest."""

    def __init__(self, node: Node, shape: Sequence[int], first: int, thin: int) -> None:
        self.node, self.first, self.thin, self.count = node, first, thin, 0
        ranges = _ranges(node, shape)
        self._part = tuple(slice(own.start - 1, own.stop - 1) for own in ranges[: len(shape)])
        indices = product(*([*map(str, own)] for own in reversed(ranges)))
        self.labels = [f"{node.name}[{','.join(index[::-1])}]" for index in indices]
        if math.prod(shape) == 1:
            self.labels = [str(node)]

    @property
    def due(self) -> int:
        """The next iteration that it wants."""
        return self.first + self.count * self.thin

    def expect(self, last: int, chains: int) -> None:
        """Make room for the iterations up to `last`."""

    def see(self, draws: Floats, first: int, step: int) -> None:
        """The whole array by chain and draw, at the iterations `first`, `first + step`, ..."""
        own = draws[:, (self.due - first) // step :: self.thin // step, *self._part]
        if count := own.shape[1]:
            backwards = own.transpose(0, *range(own.ndim - 1, 1, -1), 1)
            self._add(backwards.reshape(len(own), -1, count))
            self.count += count

    def _add(self, draws: Floats) -> None:
        """By chain, element and draw."""
        raise NotImplementedError


class Trace(Monitor):
    def __init__(self, node: Node, shape: Sequence[int], first: int, thin: int) -> None:
        super().__init__(node, shape, first, thin)
        self._blocks: list[Floats] = []
        self._filled = 0  # Of the last block.

    def expect(self, last: int, chains: int) -> None:
        shape = chains, len(self.labels), len(range(self.due, last + 1, self.thin))
        if not memory.fits(needed := 8 * math.prod(shape)):
            cure = "Monitor a part of it, raise thin, or keep only its type(mean)."
            raise memory.too_large(f"{shape[2]:,} draws of {self.node}", needed, cure)
        self._blocks.append(np.empty(shape))
        self._filled = 0

    def _add(self, draws: Floats) -> None:
        self._blocks[-1][..., self._filled : self._filled + draws.shape[2]] = draws
        self._filled += draws.shape[2]

    def draws(self, chain: int, elements: NDArray[np.intp]) -> Floats:
        """By element and draw."""
        return np.hstack([block[chain, elements] for block in self._blocks])

    def defined(self) -> NDArray[np.intp]:
        """The elements that are not missing in every draw."""
        highest = [np.fmax.reduce(x, axis=(0, 2), initial=np.nan) for x in self._blocks]
        return np.flatnonzero(~np.isnan(highest).all(axis=0))


class Mean(Monitor):
    """Stretches are merged by the formula of Chan, Golub and LeVeque, which does not cancel."""

    _mean = _squares = np.zeros(())

    def _add(self, draws: Floats) -> None:
        count, mean = draws.shape[2], draws.mean(axis=2)
        gap, share = mean - self._mean, count / (self.count + count)
        self._squares = self._squares + count * draws.var(axis=2) + gap**2 * self.count * share
        self._mean = self._mean + gap * share

    def table(self) -> Floats:
        """By chain and element."""
        return self._mean


class Variance(Mean):
    def table(self) -> Floats:
        return self._squares / (self.count - 1 or np.nan)


TYPES = {"trace": Trace, "mean": Mean, "variance": Variance}


def kind_named(name: str) -> type[Monitor]:
    if name not in TYPES:
        raise GibbousError(f"there is no type {name}", cure=f"Choose {listing(TYPES, 'or')}.")
    return TYPES[name]


def _ranges(node: Node, shape: Sequence[int]) -> list[range]:
    lengths = shape or (1,)
    given = node.ranges or (None,) * len(lengths)
    ends = [own or (1, length) for own, length in zip(given, lengths, strict=False)]
    is_inside = all(1 <= a <= b <= n for (a, b), n in zip(ends, lengths, strict=False))
    if len(given) != len(lengths) or not is_inside:
        raise GibbousError(f"{node} is no part of {node.name}, which is {describe_shape(shape)}")
    return [range(first, last + 1) for first, last in ends]


@np.errstate(invalid="ignore", over="ignore")
def advance(run: Run, monitors: Sequence[Monitor], sweeps: int) -> None:
    """The run records every iteration on the coarsest grid that has all those that are wanted."""
    last = run.swept + sweeps
    if waiting := [monitor for monitor in monitors if monitor.due <= last]:
        first = min(monitor.due for monitor in waiting)
        step = math.gcd(*(math.gcd(monitor.thin, monitor.due - first) for monitor in waiting))
        for monitor in waiting:
            monitor.expect(last, run.chains)
        run.skip(first - 1 - run.swept)
        draws = run.draws([monitor.node.name for monitor in waiting])
        most = max(_STRETCH // math.prod(draws.buffer.shape[1:]), 1)
        for_now = 1  # A recorded draw ends its sweeps, so the first is made alone.
        while for_now:
            run.extend(draws, for_now)
            arrays = draws.arrays()
            for monitor in waiting:
                monitor.see(arrays[monitor.node.name], first, step)
            first, draws.count, draws.thin = first + for_now * step, 0, step
            for_now = min((last - run.swept) // step, most)
    run.skip(last - run.swept)
