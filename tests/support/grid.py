"""The posterior of two probabilities, a and b, on a grid."""

import numpy as np

from support.blocks import planned, run_blocks
from support.oracles import model_of

GRID = (np.arange(48) + 0.5) / 48
A, B = GRID[:, None], GRID[None, :]
PRIORS = "a ~ dbeta(3, 3); b ~ dbeta(3, 3)\n"


def assert_matches(text, data, phrase, log_likelihood, latent=None):
    """The means of a and b, and of a redrawn node, within 5 errors: a false alarm in a million."""
    weights = np.exp(log_likelihood - log_likelihood.max()) * (A * (1 - A) * B * (1 - B)) ** 2
    draws = run_blocks(planned(model_of(PRIORS + text, **data), phrase), draws=1500)
    pairs = [(draws["a"], A), (draws["b"], B)]
    pairs += [(latent[0](draws), latent[1])] if latent else []
    for drawn, exact in pairs:
        means = drawn.mean(axis=1)
        error = means.std(ddof=1) / len(means) ** 0.5
        assert abs(means.mean() - (exact * weights).sum() / weights.sum()) < 5 * error
