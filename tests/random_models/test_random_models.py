"""A few random models through every oracle, and proof that each oracle can fail."""

import pytest

from random_models.search import case_of, judged, shrunk

SEEDS = range(16)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_model(seed):
    if case := case_of(seed):
        assert not judged(case)["failed"], case


def test_a_failure_shrinks_to_a_few_lines():
    def has_a_gamma(case):
        return "dgamma" in str(case.written)

    assert len(str(case_of(1).written).splitlines()) > 8
    assert len(str(shrunk(1, has_a_gamma).written).splitlines()) <= 3
