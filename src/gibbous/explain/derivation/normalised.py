"""SciPy distributions for kernels of no known family, normalised by summation or quadrature."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special, stats

from gibbous.errors import GibbousError
from gibbous.model.tables import Floats

LogKernel = Callable[[Any], Floats]

_NEGLIGIBLE = 40.0  # A density this far below the peak, in logs, is under rounding error.
_ZOOMS = 12
_NEAR, _FAR = 25.0, 100.0  # The reach of the first grid: about 1e11, or 1e43.
_MAX_COUNTS = 2**22


def _safe(log_kernel: LogKernel) -> LogKernel:
    return lambda x: np.nan_to_num(log_kernel(x), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)


def _impossible(label: str) -> GibbousError:
    cure = "Give a state at which the joint density is positive."
    return GibbousError(f"no value of {label} is possible at this state", cure=cure)


def _improper(label: str) -> GibbousError:
    cause = f"the full conditional of {label} cannot be normalised at this state"
    return GibbousError(cause, cure="Its tails fall too slowly. Give it a proper prior.")


def discrete(log_kernel: LogKernel, lower: float, upper: float, label: str) -> Any:
    """Normalise a kernel of integers by summing over a range that grows until it holds the mass."""
    log_kernel, reach = _safe(log_kernel), 64
    while True:
        centre = min(max(0, lower), upper)
        values = np.arange(max(lower, centre - reach), min(upper, centre + reach) + 1)
        weights = log_kernel(values)
        ends = [k for k, bound in ((0, lower), (-1, upper)) if values.size and values[k] != bound]
        if not ends or (weights[ends] < weights.max() - _NEGLIGIBLE).all():
            break
        if (reach := reach * 4) > _MAX_COUNTS:
            raise _improper(label) if np.isfinite(weights).any() else _impossible(label)
    if not np.isfinite(weights).any():
        raise _impossible(label)
    log_total = special.logsumexp(weights)
    probabilities = np.exp(weights - log_total)
    below = np.cumsum(probabilities)

    class Enumerated(stats.rv_discrete):  # type: ignore[misc]
        def _logpmf(self, k: Any) -> Any:
            return log_kernel(k) - log_total

        def _pmf(self, k: Any) -> Any:
            return np.exp(self._logpmf(k))

        def _cdf(self, k: Any) -> Any:
            return np.append(0, below)[values.searchsorted(k, "right")]

        def _ppf(self, q: Any) -> Any:
            return values[below[:-1].searchsorted(q)]

        def _munp(self, order: Any) -> Any:
            return probabilities @ values ** np.ravel(order)[0]

    return Enumerated(a=lower, b=upper, name=label)()


def _constrained(t: Floats, lower: float, upper: float) -> tuple[Floats, Floats]:
    """Map the real line onto the support, and return the points with log dx/dt."""
    if math.isfinite(lower) and math.isfinite(upper):
        log_jacobian = math.log(upper - lower) + special.log_expit(t) + special.log_expit(-t)
        return lower + (upper - lower) * special.expit(t), log_jacobian
    if math.isfinite(lower):
        return lower + np.exp(t), t
    if math.isfinite(upper):
        return upper - np.exp(-t), -t
    return np.sinh(t), np.log(np.cosh(t))


def continuous(log_kernel: LogKernel, lower: float, upper: float, label: str, points: int) -> Any:
    """Normalise a kernel of reals by the trapezoid rule, on a grid that closes in on the mass."""
    log_kernel = _safe(log_kernel)

    def grid(t: Floats) -> tuple[Floats, Floats]:
        x, log_jacobian = _constrained(t, lower, upper)
        return x, log_kernel(x) + log_jacobian

    # Far out, terms that cancel swamp the others in rounding. So go there only if the mass does.
    near = grid(np.linspace(-_NEAR, _NEAR, points // 4))[1]
    left, right = np.where(near[[0, -1]] < near.max() - _NEGLIGIBLE, _NEAR, _FAR)
    t = np.linspace(-left, right, points)
    for zoom in range(_ZOOMS):
        x, log_densities = grid(t)
        if not np.isfinite(log_densities).any():
            raise _impossible(label)
        first, last = np.flatnonzero(log_densities >= log_densities.max() - _NEGLIGIBLE)[[0, -1]]
        if (
            zoom == 0
            and max(log_densities[0], log_densities[-1]) > log_densities.max() - _NEGLIGIBLE / 4
        ):
            raise _improper(label)
        if last - first > points / 2:
            break
        t = np.linspace(t[max(first - 1, 0)], t[min(last + 1, points - 1)], points)
    log_total = special.logsumexp(log_densities) + math.log(t[1] - t[0])
    masses = special.softmax(log_densities)
    below = np.cumsum(masses) - masses / 2

    class Normalised(stats.rv_continuous):  # type: ignore[misc]
        def _logpdf(self, value: Any) -> Any:
            return log_kernel(value) - log_total

        def _pdf(self, value: Any) -> Any:
            return np.exp(self._logpdf(value))

        def _cdf(self, value: Any) -> Any:
            return np.interp(value, x, below, 0, 1)

        def _ppf(self, q: Any) -> Any:
            return np.interp(q, below, x)

        def _munp(self, order: Any) -> Any:
            return masses @ x ** np.ravel(order)[0]

    return Normalised(a=lower, b=upper, name=label)()
