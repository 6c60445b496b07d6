"""NumPy forms of the special functions behind the tails and quantiles of distributions.

SciPy is imported on first use: it is slow to import, and most models never get here.
"""

from __future__ import annotations

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

_UNDERFLOWS = 1e-290
# Where a tail underflows it is some 36 deviations out, and its fraction converges well before this.
_LEVELS = 60
_STIRLING_FROM = 50.0  # From here three terms of the series are within 1e-15.
_FEW_VALUES = 2000  # So few values cost less one by one than importing SciPy.


def scipy(name: str) -> Callable[..., Any]:
    return lambda *arguments: getattr(importlib.import_module("scipy.special"), name)(*arguments)


def _one_lgamma(x: float) -> float:
    return math.lgamma(x) if 0 < x < 1e300 else math.inf if x >= 0 else math.nan


def lgamma(x: Any) -> Any:
    """NaN below 0."""
    if np.size(x) < _FEW_VALUES:
        return np.reshape([_one_lgamma(value) for value in np.ravel(x).tolist()], np.shape(x))
    return np.where(x < 0, np.nan, scipy("gammaln")(x))


def log_rising(a: Any, n: Any) -> Any:
    """Compute log Γ(a + n) - log Γ(a), by the difference of Stirling's series where a is large."""
    top = a + n
    series = (1 / top - 1 / a) / 12 - (top**-3.0 - a**-3.0) / 360 + (top**-5.0 - a**-5.0) / 1260
    far = (a - 0.5) * np.log1p(n / a) + n * (np.log(top) - 1) + series
    near = np.where(n == 0, 0.0, lgamma(top) - lgamma(a))
    return np.where(np.minimum(a, top) < _STIRLING_FROM, near, far)


def _log_tail(tail: Any, log_far_out: Callable[[], Any], is_inside: Any) -> Any:
    underflows = (tail < _UNDERFLOWS) & is_inside
    return np.where(underflows, log_far_out(), np.log(tail)) if underflows.any() else np.log(tail)


def _log_lower_fraction(a: Any, rising: Callable[[int], Any], falling: Callable[[int], Any]) -> Any:
    """The continued fraction of DLMF 8.17.22, whose limit for large b is that of the gamma."""
    value: Any = 1.0
    for m in reversed(range(_LEVELS)):
        value = 1 + (m + 1) * falling(m + 1) / ((a + 2 * m + 1) * (a + 2 * m + 2)) / value
        value = 1 - (a + m) * rising(m) / ((a + 2 * m) * (a + 2 * m + 1)) / value
    return np.log(a * value)


def log_gamma_cdf(x: Any, shape: Any) -> Any:
    def far_out() -> Any:
        fraction = _log_lower_fraction(shape, lambda m: x, lambda m: x)
        return shape * np.log(x) - x - lgamma(shape) - fraction

    return _log_tail(scipy("gammainc")(shape, x), far_out, x > 0)


def log_gamma_sf(x: Any, shape: Any) -> Any:
    def far_out() -> Any:
        value = x - shape + 2 * _LEVELS + 1  # Legendre's continued fraction.
        for m in range(_LEVELS, 0, -1):
            value = x - shape + 2 * m - 1 + m * (shape - m) / value
        return shape * np.log(x) - x - lgamma(shape) - np.log(value)

    return _log_tail(scipy("gammaincc")(shape, x), far_out, x < math.inf)


def log_beta_cdf(x: Any, a: Any, b: Any) -> Any:
    def far_out() -> Any:
        fraction = _log_lower_fraction(a, lambda m: (a + b + m) * x, lambda m: (b - m) * x)
        return a * np.log(x) + b * np.log1p(-x) - scipy("betaln")(a, b) - fraction

    return _log_tail(scipy("betainc")(a, b, x), far_out, x > 0)


def count_quantile(family: str) -> Callable[..., Any]:
    """The least count whose CDF reaches p, with SciPy's name and parameters.

    By halving, since SciPy's own search may never end where counts are too large for a double.
    """

    def compute(p: Any, *parameters: Any) -> Any:
        cdf = getattr(importlib.import_module("scipy.stats"), family).cdf
        is_valid = (p >= 0) & (p <= 1) & ~np.isnan(cdf(0, *parameters))
        low, high = np.full(is_valid.shape, -1.0), np.ones(is_valid.shape)
        while (is_short := is_valid & (cdf(high, *parameters) < p)).any():
            low, high = np.where(is_short, high, low), np.where(is_short, 16 * high, high)
        while (is_open := (low < (k := np.floor(low / 2 + high / 2))) & (k < high)).any():
            reaches = cdf(k, *parameters) >= p
            low, high = np.where(is_open & ~reaches, k, low), np.where(is_open & reaches, k, high)
        return np.where(is_valid & (cdf(high, *parameters) >= p), high, np.nan)

    return compute


def _urn_sums(marked: float, unmarked: float, drawn: float, odds: float) -> tuple[Any, Any]:
    """Each count k, and the log running sum of C(marked, k) C(unmarked, drawn - k) oddsᵏ."""
    first, last = max(0, drawn - unmarked), min(marked, drawn)
    if not (last - first < 1e8 and first <= last and odds > 0):
        return np.array([-math.inf]), np.array([math.nan])
    k = np.arange(first, last + 1)
    below = sum(lgamma(n + 1) for n in (k, marked - k, drawn - k, unmarked - drawn + k))
    terms = lgamma(marked + 1) + lgamma(unmarked + 1) - below + k * math.log(odds)
    return k, np.logaddexp.accumulate(terms)


@functools.partial(np.vectorize, otypes=[float])
def log_urn_sum(x: float, *urn: float) -> Any:
    counts, sums = _urn_sums(*urn)
    return np.append(-math.inf, sums)[counts.searchsorted(x, "right")]


@functools.partial(np.vectorize, otypes=[float])
def urn_quantile(p: float, *urn: float) -> Any:
    counts, sums = _urn_sums(*urn)
    return counts[np.count_nonzero(sums < sums[-1] + np.log(p))] if p <= 1 else math.nan


def log_symmetric_sums(weights: Any) -> Any:
    """For k from 1, the log of the sum of all products of k different weights of a vector."""
    sums = np.full((*weights.shape[:-1], weights.shape[-1] + 1), -math.inf)
    sums[..., 0] = 0
    for log_weight in np.moveaxis(np.log(weights), -1, 0):
        sums[..., 1:] = np.logaddexp(sums[..., 1:], sums[..., :-1] + log_weight[..., None])
    return sums[..., 1:]


def matrix_exponential(matrices: Any) -> Any:
    """Of a stack. Huge ones are treated as `gibbous.lanes.exponential` says."""
    import scipy.linalg

    norms = abs(matrices).sum(-1).max(-1, initial=0)
    is_usable = (norms < 1e11)[..., None, None]
    found = np.where(is_usable, scipy.linalg.expm(np.where(is_usable, matrices, 0.0)), np.nan)
    for at in map(tuple, np.argwhere((norms > 1e4) & np.isfinite(norms))):
        for matrix, result in (matrices[at].T, found[at].T), (matrices[at], found[at]):
            sums, n = matrix.sum(1), len(matrix)
            leaks = np.where(abs(sums) <= 1e-14 * abs(matrix).sum(1), 0, -sums)
            closed = np.vstack([np.column_stack([matrix, leaks]), np.zeros(n + 1)])
            if (closed[~np.eye(n + 1, dtype=bool)] >= 0).all():
                halvings = int(np.log2(norms[at])) + 1
                chances = scipy.linalg.expm(np.ldexp(closed, -halvings))
                for _ in range(halvings):
                    chances = chances @ chances
                    chances /= chances.sum(1, keepdims=True)
                result[:] = chances[:n, :n]
    return found
