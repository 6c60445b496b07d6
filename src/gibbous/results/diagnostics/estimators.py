"""Quantiles, effective sample sizes and R-hat, for many quantities at once.

The diagnostics are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021),
"Rank-normalization, folding, and localization: an improved R-hat for assessing convergence of
MCMC". Draws have the shape (quantity, chain, draw).
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Series = NDArray[np.floating]

DIAGNOSTICS = ("mcse_mean", "ess_bulk", "ess_tail", "r_hat")
# Each half of a chain needs two draws to have a variance.
_FEWEST_DRAWS = 4
_TAILS = (0.05, 0.95)
# Chains that mix well need few lags, and a dot product for each is far cheaper than an FFT.
_DIRECT_LAGS = 12
# Scores and indicators are of order 1, so single precision gives their diagnostics to six digits.
_SINGLE = np.float32


@np.errstate(all="ignore")
def describe(draws: Array, probabilities: Sequence[float]) -> Array:
    """A row for each quantity: mean, sd, the quantiles, then `DIAGNOSTICS`; NaN if undefined."""
    count, chains, length = draws.shape
    table = np.full((count, 2 + len(probabilities) + len(DIAGNOSTICS)), np.nan)
    if not draws.size:
        return table
    pooled = draws.reshape(count, -1)
    order, ordered = _sorted(pooled)
    lowest, highest = ordered[:, 0], ordered[:, -1]
    # Scaling by a power of two is exact, and keeps squares of 1e300 and 1e-300 in range.
    exponent = np.frexp(np.maximum(abs(lowest), abs(highest)))[1]
    scale = np.ldexp(1.0, exponent.clip(-1000, 1000))
    centred = pooled * (1 / scale)[:, None]
    mean = centred.mean(axis=1)
    centred -= mean[:, None]
    sd = np.sqrt(np.vecdot(centred, centred) / (chains * length - 1))
    table[:, 0], table[:, 1] = mean * scale, sd * scale
    for column, probability in enumerate(probabilities, 2):
        table[:, column] = _quantile(ordered, probability)

    varies = lowest < highest
    if length >= _FEWEST_DRAWS and varies.any():
        table[:, -4] = sd / np.sqrt(_ess(_split(centred.reshape(draws.shape)))) * scale
        table[:, -3:] = _by_ranks(draws, order, ordered)
        table[~varies, -4:] = np.nan
    constant = lowest == highest
    table[constant, 0] = lowest[constant]
    table[constant, 1] = 0 if chains * length > 1 else np.nan
    table[np.isnan(highest)] = np.nan  # NaN sorts last.
    return table


@np.errstate(all="ignore")
def mixing(draws: Array) -> Array:
    """The last three of `DIAGNOSTICS` alone, for draws with no NaN among them."""
    table = np.full((len(draws), 3), np.nan)
    if draws.size and draws.shape[2] >= _FEWEST_DRAWS:
        varies = (draws != draws[:, :1, :1]).any(axis=(1, 2))
        if len(draws := draws if varies.all() else draws[varies]):
            table[varies] = _by_ranks(draws, *_sorted(draws.reshape(len(draws), -1)))
    return table


def _by_ranks(draws: Array, order: NDArray[np.int64], ordered: Array) -> Series:
    halves = _split(draws)
    ranking = _sorted(halves.reshape(len(draws), -1)) if draws.shape[2] % 2 else (order, ordered)
    bulk, folded = (scores.reshape(halves.shape) for scores in _normal_scores(*ranking))
    tails = [halves <= _quantile(ordered, tail)[:, None, None] for tail in _TAILS]
    tail_ess = np.minimum(*(_ess(tail.astype(_SINGLE)) for tail in tails))
    return np.stack([_ess(bulk), tail_ess, np.fmax(_r_hat(bulk), _r_hat(folded))], axis=1)


def _sorted(rows: Array) -> tuple[NDArray[np.int64], Array]:
    """The flat positions that sort each row, and the sorted rows."""
    # Sorting values whose last bits hold their position is several times faster than argsort.
    mask = (1 << rows.shape[1].bit_length()) - 1
    order = rows.view(np.int64) & ~mask
    order |= np.arange(rows.shape[1])
    order.view(np.float64).sort()
    order &= mask
    order += _row_starts(rows)
    ordered = rows.take(order, mode="clip")
    # It fails for values that differ only in those bits, and for ones that are not finite.
    failed = ~((ordered[:, 1:] >= ordered[:, :-1]).all(axis=1) & np.isfinite(rows).all(axis=1))
    order[failed] = rows[failed].argsort() + _row_starts(rows)[failed]
    ordered[failed] = rows.take(order[failed])
    return order, ordered


def _row_starts(rows: Array) -> NDArray[np.int64]:
    return np.arange(0, rows.size, rows.shape[1])[:, None]


def _quantile(ordered: Array, probability: float) -> Array:
    """NumPy's default quantile of sorted rows, but exact for ties and safe for infinities."""
    position = probability * (ordered.shape[1] - 1)
    below, above = ordered[:, math.floor(position)], ordered[:, math.ceil(position)]
    weight = position % 1
    return np.where(below == above, below, below * (1 - weight) + above * weight)


def _split(draws: Array) -> Array:
    """Each chain as two, so that a trend shows as disagreement. An odd middle draw is dropped."""
    count, chains, length = draws.shape
    if length % 2:
        draws = np.delete(draws, length // 2, axis=2)
    return draws.reshape(count, 2 * chains, length // 2)


def _normal_scores(order: NDArray[np.int64], ordered: Array) -> tuple[Series, Series]:
    """The normal scores of the draws, and of their distances from the median; both flat."""
    distances = abs(ordered - _quantile(ordered, 0.5)[:, None])
    distances[np.isnan(distances)] = 0  # An infinite draw at an infinite median.
    # The distances fall and then rise, so a merging sort orders them in one pass.
    by_distance = distances.argsort(kind="stable") + _row_starts(ordered)
    bulk, folded = np.empty((2, order.size), _SINGLE)
    bulk[order] = _scores_of_sorted(ordered)
    folded[order.take(by_distance)] = _scores_of_sorted(distances.take(by_distance))
    return bulk, folded


def _scores_of_sorted(ordered: Array) -> Series:
    """The normal score at each place of sorted rows. Ties share the score of their mean rank."""
    count, size = ordered.shape
    by_half_rank = _score_table(size)
    scores = np.tile(by_half_rank[::2], (count, 1))
    joined = np.zeros(ordered.size + 1, dtype=bool)  # Whether a place equals the one before.
    np.equal(ordered[:, 1:], ordered[:, :-1], out=joined[:-1].reshape(count, size)[:, 1:])
    first, last = np.flatnonzero(joined[1:] != joined[:-1]).reshape(-1, 2).T
    shared = by_half_rank[first % size + last % size]
    scores.reshape(-1)[joined[1:] | joined[:-1]] = shared.repeat(last - first + 1)
    return scores


@lru_cache(maxsize=1)
def _score_table(size: int) -> Series:
    """Blom's normal score for each rank 1, 1.5, 2, ..., size."""
    levels = (np.arange(2, size + 1) / 2 - 3 / 8) / (size + 1 / 4)
    lower = np.fromiter(map(NormalDist().inv_cdf, levels), np.float64)
    return np.concatenate([lower, [0], -lower[::-1]], dtype=_SINGLE)


def _variances(draws: Series) -> tuple[Series, Series, Series]:
    """The draws about their chain's mean, the variance within chains, and that over all."""
    _, chains, length = draws.shape
    means = draws.mean(axis=2)
    centred = draws - means[:, :, None]
    spread = np.vecdot(centred, centred).sum(axis=1) / (chains * length)
    return centred, spread * length / (length - 1), spread + means.var(axis=1, ddof=1)


def _r_hat(draws: Series) -> Series:
    _, within, overall = _variances(draws)
    return np.asarray(np.sqrt(overall / within))


def _ess(draws: Series) -> Series:
    _, chains, length = draws.shape
    size = chains * length
    centred, within, overall = _variances(draws)
    lags = 2 * max(1, (length - 1) // 2)

    def correlations(products: Series, rows: slice | NDArray[np.bool_]) -> Series:
        return np.asarray(1 - (within[rows, None] - products / size) / overall[rows, None])

    products = [
        np.vecdot(centred[..., lag:], centred[..., : length - lag]).sum(axis=1)
        for lag in range(min(lags, _DIRECT_LAGS))
    ]
    time, slow = _autocorrelation_time(correlations(np.stack(products, axis=1), slice(None)))
    if lags > _DIRECT_LAGS and slow.any():
        every_lag = lagged_products(centred[slow])[:, :lags]
        time[slow], _ = _autocorrelation_time(correlations(every_lag, slow))
    # The cap is Stan's, for antithetic chains. A tail that no draw is beyond counts in full.
    ess: Series = size / np.maximum(time, 1 / math.log10(size))
    ess[overall == 0] = size
    return ess


def lagged_products(centred: Series) -> Series:
    """For each lag, the sum over chains and t of x[t] x[t + lag]."""
    count, chains, length = centred.shape
    # NumPy transforms several rows at once only if it need not pad them itself.
    padded = np.zeros((count * chains, 2 << (length - 1).bit_length()), centred.dtype)
    padded[:, :length] = centred.reshape(-1, length)
    parts = np.fft.rfft(padded, norm="ortho").view(centred.dtype).reshape(count, chains, -1)
    squares = np.einsum("qcf,qcf->qf", parts, parts)
    return np.fft.irfft(squares[:, ::2] + squares[:, 1::2], norm="forward")


def _autocorrelation_time(correlations: Series) -> tuple[Series, NDArray[np.bool_]]:
    """Geyer's initial monotone sequence estimate, and whether the lags ran out before it ended."""
    correlations[:, 0] = 1
    pairs = correlations[:, ::2] + correlations[:, 1::2]
    positive = np.logical_and.accumulate(pairs > 0, axis=1)
    kept = positive[:, :-1]
    total = np.minimum.accumulate(pairs[:, :-1], axis=1).sum(axis=1, where=kept)
    # The even lag of the first pair left out steadies the estimate for antithetic chains.
    rows, stop = np.arange(len(pairs)), kept.sum(axis=1)
    even = correlations[rows, 2 * stop]
    last = np.where(pairs[rows, stop] >= 0, even, np.maximum(even, 0))
    return 2 * total - 1 + last, positive[:, -1]
