"""Differences of a gradient, against the precision matrix of a normal density."""

import numpy as np
import pytest

from gibbous.adapt.hessian import FiniteDifferences, HessianPattern, greedy_colouring
from gibbous.model.sparse.elimination import TooWide

pytestmark = pytest.mark.quick

SIZE = 30
IS_HUB = np.arange(SIZE) == 0


def walk_with_an_intercept():
    rng = np.random.default_rng(0)
    matrix = np.diag(rng.normal(size=SIZE - 1), 1)
    matrix[0] = rng.normal(size=SIZE)
    return matrix + matrix.T + 50 * np.eye(SIZE)


def test_four_gradients_give_the_whole_matrix():
    precision = walk_with_an_intercept()
    pairs = np.array(np.nonzero(precision))
    pattern = HessianPattern(pairs, IS_HUB, greedy_colouring(pairs, IS_HUB, 9), is_thinned=False)
    order, sparsity = np.argsort(pattern.sparsity.place), pattern.sparsity
    precision = precision[order][:, order]
    point, direction = np.random.default_rng(1).normal(size=(2, SIZE, 3))
    differences = FiniteDifferences(lambda x: -precision @ x, point, np.ones(SIZE), are_apart=True)
    assert pattern.colours.max() == 3
    expected = precision[sparsity.rows, sparsity.columns, None].repeat(3, axis=1)
    np.testing.assert_allclose(differences.entries(pattern), expected, atol=1e-6)
    np.testing.assert_allclose(differences.product(direction), precision @ direction, atol=1e-6)


def test_too_many_colours_are_refused():
    with pytest.raises(TooWide):
        greedy_colouring(np.array(np.nonzero(walk_with_an_intercept())), IS_HUB, 3)
