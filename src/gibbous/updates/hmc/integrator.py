"""The integrator of Hamiltonian Monte Carlo: leapfrog, split about a standard normal.

In whitened coordinates z the posterior is near a standard normal, so the Hamiltonian is split as

    H(z, p) = (z·z + p·p) / 2 - r(z),  where r(z) = log π(z) + z·z / 2.

The flow of the first part is a rotation, which is followed exactly. One step of size ε is

    p ← p + ε ∇r(z) / 2
    z, p ← z cos ε + p sin ε, p cos ε - z sin ε
    p ← p + ε ∇r(z) / 2.

It is reversible and keeps volume, as leapfrog is and does, and it is exact for a standard normal.
Shahbaba, Lan, Johnson and Neal, "Split Hamiltonian Monte Carlo" (2014).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from gibbous.lanes import elementary
from gibbous.lanes.program import Function
from gibbous.lanes.values import Memory, Value


class PhasePoint(NamedTuple):
    """The vectors that the integrator works on, in whitened coordinates."""

    position: Memory  # z
    momentum: Memory  # p
    gradient: Memory  # ∇log π(z)
    size: int


def integrate(
    code: Function,
    point: PhasePoint,
    residual: Memory,
    step: Value,
    step_count: Value,
    evaluate: Callable[[Value], object],
) -> float:
    """Emit some steps from a point at which ∇r is `residual`, and return the work of one.

    `evaluate(is_last)` must fill in the gradient at the position. The half steps of the momentum
    between two rotations are taken as one.
    """
    z, p, gradient, size = point
    cos, sin, half_step = elementary.cos(step), elementary.sin(step), 0.5 * step
    with code.loop(code.number(size)) as k:
        p[k] += half_step * residual[k]
    works: list[float] = []
    with code.meter.apart(works), code.loop(step_count) as done:
        with code.loop(code.number(size)) as k:
            position, momentum = z[k], p[k]
            z[k], p[k] = cos * position + sin * momentum, cos * momentum - sin * position
        evaluate(is_last := done.equals(step_count - 1))
        with code.loop(code.number(size)) as k:
            p[k] += is_last.select(half_step, step) * (gradient[k] + z[k])
    return works[0]
