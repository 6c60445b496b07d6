"""Each block, with nothing to back it up, against likelihood weighting.

The cases are laid out as in `tests/sampling`, with `plan` for phrases that the plan must have.
"""

import os

import pytest
from blocks.checks import CASES, assert_case


@pytest.mark.parametrize(
    "name", [x for x in CASES if os.environ.get("GIBBOUS_THOROUGH") or "thorough" not in CASES[x]]
)
def test_the_posterior_is_right(name, blocks_alone):
    assert_case(name)
