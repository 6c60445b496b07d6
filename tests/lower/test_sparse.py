"""The sparse factor against NumPy, with a different matrix in each lane."""

import numpy as np
import pytest

from gibbous.lanes.program import Program
from gibbous.lanes.schema import Field, FieldRole, Fields
from gibbous.lanes.targets import host
from gibbous.lower.sparse import FactorFields, SparseMatrix
from gibbous.model.sparse.sparsity import sparsity

pytestmark = pytest.mark.quick

WIDTH, FIELDS = host().width, Fields("test")


def factorised(pattern, matrices, vector):
    """What each method gives, by lane, for matrices that are in the pattern's order."""
    program, n, found = Program(host()), pattern.size, {}
    with program.function("run") as code:
        factor = FactorFields.declare(FIELDS.scratch, pattern)
        matrix, given = (
            SparseMatrix(code, pattern, n, factor),
            code.field(Field("lower", FieldRole.SCRATCH, n)),
        )
        code.field(Field("log determinant", FieldRole.SCRATCH, 1))[0] = matrix.factorise()
        matrix.solve_upper(given, code.field(Field("upper", FieldRole.SCRATCH, n)))
        matrix.multiply_upper(given, code.field(Field("product", FieldRole.SCRATCH, n)))
        matrix.solve_lower(given)
    run = program.compile().link("run", found)
    found[factor.entries.name][:] = matrices[:, pattern.rows, pattern.columns].T
    found["lower"][:] = vector[:, None]
    run()
    return {key: values.T for key, values in found.items()}


@pytest.mark.parametrize(
    ("size", "density", "hubs"), [(1, 0, 0), (5, 0, 0), (9, 1, 0), (40, 0.05, 0), (80, 0.02, 3)]
)
def test_the_factor_and_its_solves(size, density, hubs):
    rng = np.random.default_rng(size)
    is_entry = rng.random((size, size)) < density
    is_entry[rng.choice(size, hubs)] = True
    matrices = is_entry * rng.normal(size=(WIDTH, size, size))
    matrices += matrices.swapaxes(1, 2)
    matrices += np.eye(size) * (np.abs(matrices).sum(axis=1, keepdims=True) + 0.1)
    matrices *= np.logspace(-100, 100, WIDTH)[:, None, None]  # Determinants overflow.
    pattern, vector = sparsity(size, *np.nonzero(is_entry)), rng.normal(size=size)
    order = np.argsort(pattern.place)
    matrices = matrices[:, order][:, :, order]
    found, lower = factorised(pattern, matrices, vector), np.linalg.cholesky(matrices)
    expected = {
        "log determinant": np.linalg.slogdet(matrices)[1][:, None],
        "lower": np.linalg.solve(lower, vector),
        "upper": np.linalg.solve(lower.swapaxes(1, 2), vector),
        "product": vector @ lower,
    }
    for key, values in expected.items():
        np.testing.assert_allclose(found[key], values, rtol=1e-9, err_msg=key)


@pytest.mark.parametrize("entry", [1, 2, np.nan, np.inf])
def test_a_matrix_that_is_not_positive_definite_spoils_only_its_own_lane(entry):
    matrices = np.tile(np.eye(2), (WIDTH, 1, 1))
    matrices[0, 1, 0] = entry
    found = factorised(sparsity(2, np.array([0]), np.array([1])), matrices, np.ones(2))
    np.testing.assert_array_equal(found["log determinant"][:, 0], [np.nan, *[0] * (WIDTH - 1)])


def test_a_chain_with_an_intercept_does_not_fill_in():
    times = np.arange(1, 500)
    pattern = sparsity(501, np.append(times, times), np.append(times + 1, 0 * times))
    assert len(pattern.rows) <= 3 * 501
