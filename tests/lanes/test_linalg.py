"""Linear algebra and sorting against NumPy and SciPy, with a different problem in each lane."""

import functools

import numpy as np
import pytest
import scipy.linalg
from support.lane_targets import RUNNABLE, target_name

from gibbous.lanes import linalg
from gibbous.lanes.exponential import SCRATCH, matrix_exponential
from gibbous.lanes.program import Program
from gibbous.primitives import PRIMITIVES

GUARD = 12345.0
SIZES = [0, 1, 2, 3, 7]
pytestmark = pytest.mark.parametrize("target", RUNNABLE, ids=target_name)


def log_determinant(factor, result, n):
    result[0] = linalg.log_determinant(factor, n)


ARRAYS_TAKEN = {
    linalg.cholesky: 1,
    log_determinant: 2,
    linalg.solve_lower: 2,
    linalg.solve_upper: 2,
    linalg.invert: 2,
    linalg.order: 2,
    linalg.rank: 2,
    linalg.sort: 2,
    matrix_exponential: 3,
}


@functools.cache
def compiled(target):
    program = Program(target)
    for emit, count in ARRAYS_TAKEN.items():
        with program.function(emit.__name__) as code:
            emit(*map(code.memory_at, code.arguments[1 : count + 1]), code.arguments[0])
    return program.compile()


def run(emit, target, n, *arrays):
    """Arrays go in and come back with the lane first. Nothing may be written beside them."""
    edge = np.full((1, target.width), GUARD)
    padded = [np.vstack([edge, x.reshape(target.width, -1).T, edge]).copy("C") for x in arrays]
    compiled(target).link(emit.__name__, {})(n, *(x[1:].ctypes.data for x in padded))
    assert all((x[[0, -1]] == GUARD).all() for x in padded)
    return [after[1:-1].T.reshape(x.shape) for after, x in zip(padded, arrays, strict=True)]


def normals(target, *shape):
    return np.random.default_rng(5).normal(size=(target.width, *shape))


def positive_definite(target, n):
    root = normals(target, n, n + 2)
    return root @ root.mT


def test_cholesky_and_what_follows_from_it(target):
    close = functools.partial(np.testing.assert_allclose, rtol=1e-10, atol=1e-12)
    for n in SIZES:
        matrix, b = positive_definite(target, n), normals(target, n, 1)
        [factor] = run(linalg.cholesky, target, n, matrix)
        close(factor, np.linalg.cholesky(matrix))
        close(run(linalg.solve_lower, target, n, factor, b)[1], np.linalg.solve(factor, b))
        close(run(linalg.solve_upper, target, n, factor, b)[1], np.linalg.solve(factor.mT, b))
        found = run(log_determinant, target, n, factor, np.zeros(target.width))[1]
        close(found, np.linalg.slogdet(matrix).logabsdet)
        inverse = run(linalg.invert, target, n, factor, matrix * np.nan)[1]
        close(inverse, np.linalg.inv(matrix))
        assert np.array_equal(inverse, inverse.mT)


@pytest.mark.parametrize(
    ("matrix", "is_valid"),
    [
        ([[1, 2], [2, 1]], False),
        ([[1, 1], [1, 1]], False),
        ([[-1, 0], [0, 1]], False),
        ([[1, 0], [0, np.inf]], False),
        ([[1, np.nan], [0, 1]], False),
        ([[1, 0.5], [0.500001, 1]], False),
        ([[1, 0.5], [0.50000001, 1]], True),
        ([[1e-200, 1e-217], [0, 1e-200]], True),
    ],
)
def test_a_bad_matrix_spoils_only_its_own_lane(target, matrix, is_valid):
    matrices = positive_definite(target, 2)
    matrices[-1] = matrix
    diagonals = run(linalg.cholesky, target, 2, matrices)[0].diagonal(axis1=1, axis2=2)
    assert np.isfinite(diagonals[:-1]).all()
    assert (np.isfinite if is_valid else np.isnan)(diagonals[-1]).all()


def test_sorting_with_ties_infinities_and_nan(target):
    choices = [-np.inf, -1.5, 0, 2, 3, np.inf, np.nan]
    for n in [*SIZES, 40]:
        values = np.random.default_rng(n).choice(choices, (target.width, n))
        order = np.argsort(values, kind="stable")
        wanted = {
            linalg.order: order + 1,
            linalg.rank: order.argsort() + 1,
            linalg.sort: np.sort(values),
        }
        for emit, result in wanted.items():
            np.testing.assert_array_equal(run(emit, target, n, values, values * 0.5)[1], result)


def exponential(target, matrix):
    unset = np.full_like(matrix, np.nan)
    n = matrix.shape[-1]
    return run(matrix_exponential, target, n, matrix, unset, np.hstack([unset] * SCRATCH))[1]


def test_matrix_exponential(target):
    for n in SIZES[1:]:
        matrix = normals(target, n, n) * np.geomspace(20, 1e-3, target.width)[:, None, None]
        for found, wanted in zip(
            exponential(target, matrix), scipy.linalg.expm(matrix), strict=True
        ):
            np.testing.assert_allclose(found, wanted, atol=1e-11 * np.abs(wanted).max(), rtol=0)


@pytest.mark.parametrize("rate", [3.0, 1e8, 1e20, 1e200])
@pytest.mark.parametrize("by_columns", [False, True])
def test_matrix_exponential_of_fast_flows_with_a_slow_leak(target, rate, by_columns):
    """Two compartments in balance, and apart from them one that feeds another, which leaks."""
    cycle, chain = [[-rate, rate], [2 * rate, -2 * rate]], [[-rate, rate], [0, -0.5]]
    settled, first, second = np.exp([-3 * rate, -rate, -0.5])
    wanted = scipy.linalg.block_diag(
        (np.array([[2, 1], [2, 1]]) + settled * np.array([[1, -1], [-2, 2]])) / 3,
        [[first, (second - first) * rate / (rate - 0.5)], [0, second]],
    )
    matrix = scipy.linalg.block_diag(cycle, chain)
    matrix, wanted = (np.stack([x.T if by_columns else x] * target.width) for x in (matrix, wanted))
    for found in exponential(target, matrix), PRIMITIVES["mexp"].numpy(matrix):
        np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.parametrize("entry", [np.nan, np.inf])
def test_matrix_exponential_of_a_matrix_that_is_not_finite(target, entry):
    matrix = np.zeros((target.width, 2, 2))
    matrix[-1, 0, 1] = entry
    found = exponential(target, matrix)
    assert (found[:-1] == np.eye(2)).all()
    assert np.isnan(found[-1]).all()
