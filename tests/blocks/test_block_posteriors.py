"""Each block, with nothing to back it up, against likelihood weighting.

The cases are laid out as in `tests/sampling`, with `plan` for phrases that the plan must have.
"""

import os

import pytest
from blocks.checks import CASES, assert_case

from gibbous.updates.hyperparameters import Hyperparameters


@pytest.mark.parametrize(
    "name", [x for x in CASES if os.environ.get("GIBBOUS_THOROUGH") or "thorough" not in CASES[x]]
)
def test_the_posterior_is_right(name, blocks_alone):
    assert_case(name)


@pytest.mark.parametrize("name", ["nested_and_crossed", "weights_that_hold_other_unknowns"])
def test_hyperparameters_by_slicing_alone(name, blocks_alone, monkeypatch):
    monkeypatch.setattr(Hyperparameters, "tune", lambda *_: 0.0)  # No proposal is ever fitted.
    assert_case(f"gaussian/{name}")
