"""A metric for crossed effects, whose Hessian has no sparse Cholesky factor.

Write the Hessian as [[A, B], [B', C]], with the hubs last, and let D be A without its couplings
between arrays. Putting D for A would count each observation once for every array, and leave the
matrix indefinite. The metric keeps instead what the hubs need in order to move freely: their
marginal precision S, and the regression -W of the rest on them, where A W = B. It is

    [[D, D W], [W' D, S + W' D W]]

Conjugate gradients find W from products with the Hessian, each of which takes one gradient.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gibbous.model.sparse.sparsity import Sparsity
from gibbous.model.tables import Floats, Integers

# With the whole Hessian. The last axis of an array has an entry for each chain, or one for all.
Product = Callable[[Floats], Floats]

_MAX_PRODUCTS, _TOLERANCE = 25, 2e-3  # For each hub. The next window goes on from there.


class HubRegression:
    """Completes a thinned Hessian, in which only the hubs have all their couplings."""

    def __init__(self, pattern: Sparsity, hubs: Integers) -> None:
        self._pattern, self._hubs = pattern, hubs
        self._is_plain = np.isin(np.arange(pattern.size), hubs, invert=True)[:, None]
        everything = np.arange(pattern.size)
        self._slots = np.array([pattern.slots(np.full(pattern.size, x), everything) for x in hubs])

    def metric(self, hessian: Floats, product: Product, guesses: Floats) -> tuple[Floats, Floats]:
        """Return the metric's entries and W', given the Hessian's in the pattern and a guess at W'.

        W' has a row for each hub, with 0 at the hubs.
        """
        hubs, is_plain = self._hubs, self._is_plain
        weights = is_plain / (np.abs(hessian[self._pattern.starts[:-1]]) + 1e-8)
        slopes = np.array(
            [
                _conjugate_gradients(product, b, x, weights)
                for b, x in zip(hessian[self._slots], guesses, strict=True)
            ]
        )
        directions = -slopes
        directions[np.arange(len(hubs)), hubs] = 1
        marginal = np.einsum("jnc,knc->jkc", directions, [product(x) for x in directions])
        couplings = np.array([self._times(hessian, x) * is_plain for x in slopes])
        couplings[:, hubs] = (marginal + marginal.swapaxes(0, 1)) / 2 + np.einsum(
            "jnc,knc->jkc", couplings, slopes
        )
        entries = hessian.copy()
        entries[self._slots] = couplings
        return entries, slopes

    def _times(self, entries: Floats, x: Floats) -> Floats:
        """Return D x."""
        rows, columns = self._pattern.rows, self._pattern.columns
        plain = np.flatnonzero(self._is_plain[rows, 0] & self._is_plain[columns, 0])
        rows, columns, entries = rows[plain], columns[plain], entries[plain]
        result = np.zeros_like(x)
        np.add.at(result, rows, entries * x[columns])
        np.add.at(result, columns, entries * x[rows] * (rows != columns)[:, None])
        return result


def _conjugate_gradients(
    product: Product, target: Floats, guess: Floats, weights: Floats
) -> Floats:
    """Solve A x = target, preconditioned by `weights`: 1 over A's diagonal, and 0 at the hubs.

    All the chains step together, since one gradient serves them all. One that meets a direction
    in which A is not positive stops there.
    """
    x = np.broadcast_to(guess, target.shape).copy()
    residual, direction, before = target - product(x), np.zeros_like(x), np.ones(x.shape[1])
    goal, is_going = _TOLERANCE**2 * (weights * target**2).sum(0), np.ones(x.shape[1], bool)
    for _ in range(_MAX_PRODUCTS):
        error = (weights * residual**2).sum(0)
        if not (is_going := is_going & (error > goal)).any():
            break
        direction = np.where(is_going, weights * residual + error / before * direction, 0)
        change = product(direction)
        is_going &= (curvature := (direction * change).sum(0)) > 0
        step = np.where(is_going, error / curvature, 0)
        x, residual, before = x + step * direction, residual - step * change, error
    return x
