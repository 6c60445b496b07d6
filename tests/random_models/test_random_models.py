"""A few random models through every oracle, and proof that each oracle can fail."""

import pytest
from support.rotation import half_of

from random_models.search import case_of, judged, shrunk

SEEDS = range(16)


@pytest.mark.parametrize("seed", half_of(SEEDS))
def test_a_random_model(seed):
    if not (case := case_of(seed)):
        pytest.skip("this seed gives no model")
    assert not judged(case)["failed"], case


def test_a_failure_shrinks_to_a_few_lines():
    def has_a_gamma(case):
        return "dgamma" in str(case.written)

    def is_long(case):
        return case and has_a_gamma(case) and len(case.written.blocks) > 10

    seed = next(x for x in range(100) if is_long(case_of(x)))
    assert len(shrunk(seed, has_a_gamma).written.blocks) <= 7  # It may end in the longest motif.
