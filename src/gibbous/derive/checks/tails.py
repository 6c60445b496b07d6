"""A numerical test that a density in one unknown has no finite integral, from its two ends.

With d the distance out towards an infinite end, or in from a finite one, the integral is finite
only if d f(d) goes to 0. The test compares that at the last two points that rounding allows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gibbous.algebra.expressions import Expr, Ref, operands
from gibbous.algebra.sums import spread
from gibbous.errors import number
from gibbous.model.evaluation.batch import Batch
from gibbous.model.tables import Floats

POINT = Ref("#point")

_DISTANCES = 10.0 ** np.array([4, 6, 8, 10, 20, 40, 80])
_ROUNDING = 1e-14  # Relative to the sizes of the terms.
_FLAT = 1e-5  # A smaller fall in log(d f) is taken for none.
_NEAREST = 1e-10  # To a finite end, relative to its size.


@dataclass(frozen=True)
class Divergence:
    """An end of a support towards which the mass is infinite, in one state of a batch."""

    state: int
    end: float

    @property
    def place(self) -> str:
        """Return the end in the words of a message."""
        return number(self.end).replace("inf", "infinity")


def divergence(
    log_density: Expr,
    inside: Expr,
    bounds: tuple[Expr, Expr],
    is_integer: bool,
    batch: Batch,
    is_ratio: bool,
) -> Divergence | None:
    """Look for an end of the support at which a density has infinite mass.

    The density is a function of `POINT`, and is 0 where the test `inside` fails. In a ratio of
    densities, an infinite value proves nothing: the divisor may have underflowed.
    """
    terms = [x for x in operands("add", spread(log_density)) if POINT.name in x.unknowns]
    for bound, outward in zip(bounds, (-1, 1), strict=True):
        end = batch.evaluate(bound)[:, :1]
        is_far = np.isinf(end)
        with np.errstate(all="ignore"):
            points = np.where(is_far, outward * _DISTANCES, end - outward / _DISTANCES)
            distances = np.where(is_far, _DISTANCES, abs(points - end))
            is_usable = is_far | ((distances >= _NEAREST * abs(end)) & (not is_integer))
        if not is_usable.any():
            continue
        rows = np.repeat(np.arange(batch.count), len(_DISTANCES))
        ladder = batch.take(rows).having(POINT.name, points.reshape(-1))
        inner, *values = (ladder.evaluate(x).reshape(points.shape) for x in (inside, *terms))
        with np.errstate(all="ignore"):
            log_masses = np.where(inner != 0, sum(values) + np.log(distances), -np.inf)
            noise = _ROUNDING * sum(map(abs, values), np.zeros(points.shape))
            is_usable = is_usable & ((log_masses < np.inf) | (not is_ratio))
            is_improper = _never_falls(np.where(is_usable, log_masses, np.nan), noise)
        if is_improper.any():
            return Divergence(state := int(is_improper.argmax()), float(end[state, 0]))
    return None


def _never_falls(log_masses: Floats, noise: Floats) -> NDArray[np.bool_]:
    verdict = np.zeros(len(log_masses), bool)
    for k in range(1, log_masses.shape[1]):
        rise = np.where(
            np.isinf(log_masses[:, k]), log_masses[:, k], log_masses[:, k] - log_masses[:, k - 1]
        )
        error = noise[:, k] + noise[:, k - 1]
        is_clear = np.isinf(rise) | (abs(rise) > error) | ((error < _FLAT) & ~np.isnan(rise))
        verdict = np.where(is_clear, rise > -_FLAT, verdict)
    return verdict
