"""A quick look that passes the scalars whose draws are nearly independent.

Ranking every draw costs more than a conjugate sweep. Here a draw is only compared with a few
quantiles, and the bits are counted. Whatever does not pass by a wide margin is ranked as usual.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from gibbous.results.diagnostics.estimators import Array

_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_SUBSAMPLE = 250  # Draws from which the quantiles are taken.
_FEWEST_CHAINS, _FEWEST_DRAWS = 4, 500
# The variance between half chains, over that for independent draws. R-hat passes up to at least 6.
_MOST_DISPERSION = 3.0
_MOST_CORRELATION = 0.3  # Of neighbouring draws.
_DRAWS_PER_EFFECTIVE = 10  # Far more than those two limits allow.


@np.errstate(invalid="ignore", divide="ignore")
def mix_plainly(draws: Array, ess: float) -> NDArray[np.bool_]:
    """For each quantity: whether it is well within the limit of R-hat, and above this ESS."""
    count, chains, length = draws.shape
    size, half = chains * length, length // 2
    is_enough = chains >= _FEWEST_CHAINS and length >= _FEWEST_DRAWS
    if not is_enough or length % 2 or size < _DRAWS_PER_EFFECTIVE * ess:
        return np.zeros(count, bool)
    ordered = np.sort(draws.reshape(count, -1)[:, :: size // _SUBSAMPLE])
    quantiles = ordered[:, (_LEVELS * ordered.shape[1]).astype(int)]
    is_below = draws.reshape(count, 1, 2 * chains, half) <= quantiles[..., None, None]
    bits = np.packbits(is_below, axis=-1)
    bits = np.concatenate([bits, bits[:, 1:2] ^ bits[:, 3:4]], axis=1)  # The middle half: spread.
    counts = np.bitwise_count(bits).sum(axis=-1, dtype=np.int32)
    share = counts.mean(axis=-1) / half
    variance = share * (1 - share)
    dispersion = counts.var(axis=-1, ddof=1) / (half * variance)
    # Seven of the eight neighbouring pairs lie within a byte.
    changes = np.bitwise_count((bits ^ (bits >> 1)) & 127).sum(axis=(-2, -1), dtype=np.int32)
    correlation = 1 - changes / (size * 7 / 8) / (2 * variance)
    is_fine = (dispersion < _MOST_DISPERSION) & (correlation < _MOST_CORRELATION)
    # A discrete quantity may lie wholly on one side of some quantiles, though not of all.
    return np.asarray((is_fine | (variance == 0)).all(axis=1) & is_fine.any(axis=1))
