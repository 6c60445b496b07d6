"""A few random models against their exact posteriors, and proof that the comparison can fail."""

import numpy as np
import pytest

from random_models.exact import comparison
from random_models.exact.posterior import FAMILIES, problem_of, solved
from random_models.exact.problem import Problem
from random_models.exact.search import judged

SEEDS = 0, 7, 13, 21


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_model(seed):
    record = judged(seed)
    assert record["outcome"] == comparison.RIGHT, "{model}\n{details}".format(**record)


def test_every_family_has_a_posterior():
    for seed in range(len(FAMILIES)):
        _, _, exact = problem_of(seed)
        assert exact.size > 6000


def _outcome(*lines):
    """Of a model that should give m a standard normal posterior."""
    problem = Problem(np.random.default_rng(0))
    problem.write(*lines)
    problem.data["y"], m = 0, problem.coordinate(0)
    problem.factor(lambda x: -(m(x) ** 2) / 2)
    problem.check("m", m)
    return comparison.compared(problem, solved(problem), 1, effort=0.01)


@pytest.mark.parametrize(
    ("prior", "outcome"),
    [
        ("dnorm(0, 0.5)", comparison.RIGHT),
        ("dnorm(0, 0.5) T(-2.4, )", comparison.WRONG),  # It lacks 0.8% of the mass.
        ("dnorm(0.15, 0.5)", comparison.WRONG),  # It is 0.075 standard deviations too high.
        ("dnorm(0, -1)", comparison.CRASHED),
    ],
)
def test_a_planted_wrong_answer(prior, outcome):
    assert _outcome(f"m ~ {prior}", "y ~ dnorm(m, 0.5)")[0] == outcome


def test_a_run_that_does_not_converge_is_counted_apart():
    assert (
        _outcome("m ~ dflat()", "b ~ dflat()", "y ~ dnorm(m + b, 1)")[0] == comparison.UNCONVERGED
    )
