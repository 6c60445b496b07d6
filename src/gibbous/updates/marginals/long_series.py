"""A series of thousands of terms or more, in a time that does not grow with its length.

Its terms are a smooth function of the count, so after the first few their sum is the integral of
that function (the midpoint rule, read backwards). The trapezoid rule finds the integral on the log
scale of the count, where the function is a single bump and the error falls exponentially:
Trefethen and Weideman, "The exponentially convergent trapezoidal rule" (2014).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gibbous.lanes import random
from gibbous.lanes.choices import pick
from gibbous.lanes.elementary import exp, log
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.values import Value, Variable, floor, minimum, sqrt
from gibbous.lower.state import count_work

_HEAD = 64.0  # The terms that are added one by one. The relative error is then under 1e-6.
_NEAREST_PEAK, _FURTHEST_PEAK, _BISECTIONS = 256.0, 1e15, 32
_MIN_SD = 40.0  # A narrower series costs less term by term.
_STEP, _LONGEST_STEP = 0.6, 0.3  # In standard deviations of the log count, and in its own units.
_NEGLIGIBLE, _MAX_NODES, _NODE_WORK = 1e-13, 512, 400.0
_ENVELOPE = 1.25  # Rounding a draw to a whole count raises its term by less than this.
_MAX_TRIES = 100  # Over half are accepted.


class LongSeries:
    """The sum of a long series by quadrature, and a draw from its terms.

    `ratio` gives the next term over that at a count, and `log_term` the log of the term.
    The results hold in the `lanes` whose series is long, and dies out below its `upper` count.
    """

    def __init__(
        self,
        code: Function,
        bounds: tuple[Value, Value],
        ratio: Callable[[Value], Value],
        log_term: Callable[[Value], Value],
    ) -> None:
        self._code, self._ratio, self._log_term = code, ratio, log_term
        self._lower, self._upper = bounds
        self._origin = self._lower + (_HEAD - 0.5)  # The integral's distances are from here.
        self._counts, self._weights = code.scratch(_MAX_NODES), code.scratch(_MAX_NODES)
        self._size = Variable(code.integer(0))
        self._top, self._total, self._peak, self._step = (Variable(code.real(1)) for _ in range(4))
        self._lanes = Variable(
            ratio(self._origin + _NEAREST_PEAK).varying() > 1 - 1 / _NEAREST_PEAK
        )
        with self.where_any():
            self._find_peak()
            with self.where_any():
                self._add_up()

    @property
    def lanes(self) -> Value:
        """The lanes in which the results hold."""
        return self._lanes.value

    @property
    def peak(self) -> Value:
        """A count near the likeliest."""
        return self._origin + self._peak.value

    @property
    def log_total(self) -> Value:
        """The logarithm of the sum."""
        return self._top.value + log(self._total.value)

    @contextmanager
    def where_any(self) -> Iterator[None]:
        """Open a block that runs only if some lane has a long series."""
        with self._code.when(self.lanes.any(), likely=False), self._code.meter.repeated(0):
            yield

    def _slope(self, distance: Value) -> Value:
        """Return the derivative of the log integrand with respect to the log distance."""
        return distance * log(self._ratio(self._origin + distance - 0.5)) + 1.0

    def _find_peak(self) -> None:
        code, peak = self._code, self._peak
        peak.set(_NEAREST_PEAK)
        factor = Variable(code.real(_FURTHEST_PEAK / _NEAREST_PEAK))
        with code.loop(_BISECTIONS):
            factor.set(sqrt(factor.value))
            further = peak.value * factor.value
            peak.set(further, where=self._slope(further) > 0.0)
        sd = sqrt(0.02 / (self._slope(0.99 * peak.value) - self._slope(1.01 * peak.value)))
        self._step.set(minimum(_STEP * sd, _LONGEST_STEP))
        self._lanes.set(self.lanes & (sd * peak.value > _MIN_SD))

    def _add_up(self) -> None:
        """Add the nodes above the peak, those below it, and the head if that is reached."""
        code, top, total, step = self._code, self._top, self._total, self._step.value
        index, is_head = Variable(code.real(0)), Variable(code.mask(False))
        waiting = Variable(self.lanes)
        total.set(0.0)
        with code.while_any(waiting, _MAX_NODES) as k:
            i, in_head = index.value, is_head.value
            distance = self._peak.value * exp(i * step)
            self._counts[k] = count = in_head.select(
                self._origin + 0.5 + i, self._origin + distance
            )
            top.set(log_term := self._log_term(count), where=k.equals(0))
            weight = exp(log_term - top.value) * in_head.select(1.0, distance * step)
            self._weights[k] = weight = waiting.value.select(weight, 0.0)
            total.add((waiting.value & (count > self._upper)).select(math.nan, weight))
            count_work(code, waiting.value.select(_NODE_WORK, 0.0))
            is_spent, goes_up = ~in_head & (weight < _NEGLIGIBLE * total.value), i >= 0.0
            index.set(is_spent.select(-1.0, i + goes_up.select(1.0, -1.0)))
            is_head.set(in_head | (is_spent & ~goes_up))
            is_done = in_head.select(i <= -_HEAD, is_spent & ~goes_up & (distance > _HEAD))
            waiting.set(waiting.value & ~is_done & total.value.is_finite())
            self._size.set(k + 1)
        self._lanes.set(self.lanes & ~waiting.value & total.value.is_finite())

    @contextmanager
    def nodes(self) -> Iterator[tuple[Value, Value]]:
        """Loop over counts and their weights, with which a sum gives an expectation."""
        with self._code.loop(self._size.value) as k:
            yield self._counts[k], self.lanes.select(self._weights[k] / self._total.value, 0.0)

    def draw(self, stream: Stream) -> Value:
        """Draw a count by rejection. Each node bounds the integrand over the next step outwards."""
        code, weights, step = self._code, self._weights, self._step.value
        whole, drawn = self._total.value + weights[0], Variable(self.peak.varying())
        waiting = Variable(self.lanes & stream.active)
        with code.while_any(waiting, _MAX_TRIES):
            trying = stream.only(waiting.value)
            k = pick(
                trying,
                self._size.value,
                lambda k: weights[k] * k.equals(0).select(2.0, 1.0) / whole,
            )
            node, u = self._counts[k.to_integer()], random.uniform(trying)
            shift = k.equals(0.0).select(2.0 * u - 1.0, (node > self.peak).select(u, -u)) * step
            distance, is_head = (node - self._origin) * exp(shift), node < self._origin
            count = is_head.select(node, floor(self._origin + distance + 0.5))
            weight = exp(self._log_term(count) - self._top.value) * distance * step
            acceptance = is_head.select(1.0, weight / weights[k.to_integer()])
            drawn.set(count, where=waiting.value)
            waiting.set(waiting.value & ~(_ENVELOPE * random.uniform(trying) < acceptance))
        return drawn.value
