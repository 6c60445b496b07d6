"""A proposal for independence Metropolis-Hastings, fitted to the draws of warm-up.

It is a multivariate t with ν degrees of freedom, centre μ and scale matrix L L'. So with d numbers
and z = L⁻¹(x - μ),

    q(x) ∝ (1 + z'z / ν)^(-(ν + d) / 2).

Its tails are heavy, because a chain sticks wherever the target's are heavier: Mengersen and
Tweedie, "Rates of convergence of the Hastings and Metropolis algorithms" (1996).
"""

from __future__ import annotations

import itertools

import numpy as np

from gibbous.adapt.chains import Chains, Window
from gibbous.lanes import random
from gibbous.lanes.elementary import log1p
from gibbous.lanes.program import Function
from gibbous.lanes.random import Stream
from gibbous.lanes.schema import Fields
from gibbous.lanes.values import Memory, Value, sqrt

_DEGREES_OF_FREEDOM = 6.0
_SCALE_OVER_COVARIANCE = 0.9  # This leaves the t with 1.35 times the covariance of the draws.
_MIN_DRAWS_PER_NUMBER = 30  # With fewer draws, the covariance is not fitted.


class TProposal:
    """A multivariate t for some numbers on the real line, which all the chains share."""

    def __init__(self, fields: Fields, size: int) -> None:
        self._size = size
        self._centre = fields.tuning("centre", size)  # μ
        self._factor = fields.tuning("factor", size * size)  # L, by rows.
        self._moments = fields.tuning("moments", (size + 1) ** 2)  # Σ v v', where v = (x, 1).

    def emit_draw(self, code: Function, stream: Stream, point: Memory) -> Value:
        """Replace a point by a draw, and return log q(old) - log q(new)."""
        d, nu = self._size, _DEGREES_OF_FREEDOM
        centre, factor = code.field(self._centre), code.field(self._factor)
        scale = sqrt(nu / 2 / random.gamma(stream, code.real(nu / 2)))
        new, old = [random.normal(stream) * scale for _ in range(d)], list[Value]()
        for j in range(d):
            solved = sum((factor[j * d + k] * old[k] for k in range(j)), centre[j])
            old.append((point[j] - solved) / factor[j * d + j])
            point[j] = sum((factor[j * d + k] * new[k] for k in range(j + 1)), centre[j])
        tails = [log1p(sum((z * z for z in x), code.real(0)) / nu) for x in (new, old)]
        return (nu + d) / 2 * (tails[0] - tails[1])

    def emit_add(self, code: Function, point: Memory) -> None:
        """Add a draw of warm-up to the moments."""
        v = [*(point[k] for k in range(self._size)), code.real(1)]
        for k, (a, b) in enumerate(itertools.product(v, v)):
            code.field(self._moments)[k] += a * b

    def fit(self, chains: Chains, window: Window) -> bool:
        """Fit μ and L to the draws of all the chains, and say whether those were enough."""
        d = self._size
        moments = chains.read(self._moments).sum(axis=1).reshape(d + 1, d + 1)
        if window.number < 2:  # Early windows are forgotten, and later ones count together.
            chains.write(self._moments, 0.0)
        if not (window.number and (draws := moments[d, d]) > _MIN_DRAWS_PER_NUMBER * d):
            return False
        mean = moments[d, :d] / draws
        covariance = moments[:d, :d] / draws - np.outer(mean, mean)
        if not (np.isfinite(covariance).all() and np.linalg.eigvalsh(covariance)[0] > 0):
            return False
        factor = np.linalg.cholesky(_SCALE_OVER_COVARIANCE * covariance)
        chains.write(self._centre, mean[:, None])
        chains.write(self._factor, factor.reshape(-1, 1))
        return True
