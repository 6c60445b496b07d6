"""Densities and draws in logarithms, which keep their digits far beyond a double's range."""

import numpy as np
from scipy import special

_TINY = -36  # Below this logarithm, 1 + x is 1.


def softplus(x):
    return np.logaddexp(0, x)


def log_softplus(x):
    return np.where(x < _TINY, x, np.log(softplus(x)))


def complement(log_p):
    """log(1 - p)."""
    return np.where(log_p < -1, np.log1p(-np.exp(log_p)), np.log(-np.expm1(log_p)))


def any_event(log_rate):
    """log(1 - exp(-rate))."""
    return np.where(log_rate < _TINY, log_rate, complement(-np.exp(log_rate)))


def times(count, log_p):
    return np.where(count == 0, 0, count * log_p)


def rising(log_a, n):
    """log Γ(a + n) - log Γ(a), by Stirling's series where the two would cancel."""
    a = np.exp(np.minimum(log_a, 200))
    small = log_a + special.gammaln(a + n) - special.gammaln(a + 1)
    large = n * log_a + (a + n - 0.5) * np.log1p(n / a) - n - n / (12 * a * (a + n))
    return np.where(n == 0, 0, np.where(a < 1e4, small, large))


def normal(y, mean, log_precision):
    return (log_precision - np.exp(log_precision) * (y - mean) ** 2 - np.log(2 * np.pi)) / 2


def student(y, mean, log_precision, log_df):
    log_ratio = 2 * np.log(abs(y - mean)) + log_precision - log_df
    fall = np.exp(softplus(log_df) + log_softplus(log_ratio)) / 2
    return rising(log_df - np.log(2), 0.5) + (log_precision - log_df - np.log(np.pi)) / 2 - fall


def poisson(y, log_rate):
    return times(y, log_rate) - np.exp(log_rate) - special.gammaln(y + 1)


def negative_binomial(y, log_mean, log_size):
    log_odds = log_mean - log_size
    ways = rising(log_size, y) - special.gammaln(y + 1)
    return ways - np.exp(log_size + log_softplus(log_odds)) - y * softplus(-log_odds)


def binomial(y, n, log_p, log_q):
    """Without the binomial coefficient."""
    return times(y, log_p) + times(n - y, log_q)


def beta_binomial(y, n, log_a, log_b):
    """Without the binomial coefficient."""
    return rising(log_a, y) + rising(log_b, n - y) - rising(np.logaddexp(log_a, log_b), n)


def gamma(log_y, log_shape, log_rate):
    shape, log_z = np.exp(log_shape), log_y + log_rate
    return shape * log_z - np.exp(log_z) - log_y + log_shape - special.gammaln(shape + 1)


def gamma_tails(log_shape, log_z):
    """Of dgamma(shape, 1), below z and above it. An upper tail under 1e-290 may be lost."""
    log_shape, log_z = np.broadcast_arrays(log_shape, log_z)
    shape, z = np.exp(np.maximum(log_shape, _TINY)), np.exp(np.maximum(log_z, _TINY))
    below, above = np.log(special.gammainc(shape, z)), np.log(special.gammaincc(shape, z))
    above += np.minimum(log_shape - _TINY, 0)  # This tail is in proportion to a tiny shape.
    # The CDF is z^shape exp(-z) / Γ(shape + 1), times a series that is 1 at a tiny z.
    slope = np.where(shape < 1e-8, -np.euler_gamma, special.gammaln(shape + 1) / shape)
    log_depth = log_shape + np.log(slope - log_z)
    series = 1 + np.cumprod(z[..., None] / (shape[..., None] + np.arange(1, 30)), -1).sum(-1)
    below = np.where(below < -600, np.log(series) - z - np.exp(log_depth), below)
    return (
        np.where(log_z < _TINY, -np.exp(log_depth), below),
        np.where(log_z < _TINY, any_event(log_depth), above),
    )


def between(lower, upper):
    """The log probability of an interval, from the pair of log tails at each of its ends."""
    from_below = upper[0] + complement(lower[0] - upper[0])
    from_above = lower[1] + complement(upper[1] - lower[1])
    return np.where(upper[0] < lower[1], from_below, from_above)


def draw_log_gamma(rng, log_shape):
    """The log of a draw of dgamma(shape, 1), as that of dgamma(shape + 1, 1) U^(1 / shape)."""
    shape = np.exp(np.minimum(log_shape, 100))
    draws = np.log(rng.gamma(shape + 1)) - rng.exponential(size=shape.shape) / shape
    return np.where(log_shape < 100, draws, log_shape)


def draw_poisson(rng, log_rate):
    return np.where(log_rate < 40, rng.poisson(np.exp(np.minimum(log_rate, 40))), np.exp(log_rate))
