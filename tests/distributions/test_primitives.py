"""The lane code of each primitive function against its NumPy form."""

import numpy as np
import pytest
from support.lane_targets import evaluate

from gibbous.algebra.functions import ARRAY_FUNCTIONS, FUNCTIONS, TESTS
from gibbous.lower.primitives import ARRAY_PRIMITIVES, PRIMITIVES

X, SHARES = [-0.9, -0.2, 0.1, 0.6, 0.95], [1e-9, 0.05, 0.3, 0.77, 0.999]
SHAPES = [0.3, 1, 2.5, 40, 700]
URNS = [9, 50, 3, 0, 400], [5, 70, 3, 4, 300], [8, 30, 6, 2, 350], [1.7, 1, 0.2, 3, 50]
ARGUMENTS = {
    **dict.fromkeys(("min", "max"), (X, SHARES)),
    **dict.fromkeys(("log", "lgamma", "probit"), (SHARES,)),
    "log_rising": (SHAPES, [0, 3, 0.5, 100, 2]),
    "pow": (SHAPES, X),
    "log_gamma_cdf": ([1, 0.2, 3, 1e-9, 20], SHAPES),
    "log_gamma_sf": ([900, 2, 3000, 30, 4000], SHAPES),
    "log_beta_cdf": ([0.1, 0.5, 0.9, 1e-9, 0.05], SHAPES, [2, 3, 0.5, 7, 30]),
    "log_urn_sum": ([5.5, 3, 2, 7, 320], *URNS),
    "urn_quantile": (SHARES, *URNS),
    "poisson_quantile": (SHARES, [1e6, 0, 2.5, 40, 700]),
    "binomial_quantile": (SHARES, [1e5, 0, 12, 7, 9], [0.3, 0.5, 0.3, 1, 0]),
    "negative_binomial_quantile": (SHARES, SHAPES, [0.1, 1, 0.3, 0.5, 0.01]),
    "gammaincinv": (SHAPES, SHARES),
    "stdtrit": (SHAPES[::-1], SHARES),
    "betaincinv": (SHAPES, 2.0, SHARES),
    "chndtrix": (SHARES, SHAPES, 2.0),
    "nctdtr": (SHAPES, 0.5, X),
    "nctdtrit": (SHAPES[::-1], 0.5, SHARES),
}


@pytest.mark.parametrize("name", PRIMITIVES)
def test_lanes_agree_with_numpy(name):
    arguments = [np.array(x, float) for x in ARGUMENTS.get(name, (X,))]
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name].compute(*arguments)
    assert not np.isnan(expected).any()
    np.testing.assert_allclose(evaluate(PRIMITIVES[name], *arguments), expected, 1e-10, 1e-13)


def test_every_primitive_has_lane_code():
    assert PRIMITIVES.keys() == FUNCTIONS.keys() - TESTS - {"ifelse"}
    assert ARRAY_PRIMITIVES.keys() == ARRAY_FUNCTIONS.keys()
