"""Each block, with nothing to back it up, against likelihood weighting.

The cases are laid out as in `tests/sampling`, with `plan` for phrases that the plan must have.
"""

import pytest
from support.blocks import CASES, assert_case
from support.rotation import names_to_run

from gibbous.updates.hyperparameters import Hyperparameters


@pytest.mark.parametrize("name", names_to_run(CASES))
def test_the_posterior_is_right(name, blocks_alone):
    assert_case(name)


@pytest.mark.parametrize("name", ["nested_and_crossed", "weights_that_hold_other_unknowns"])
def test_hyperparameters_by_slicing_alone(name, blocks_alone, monkeypatch):
    monkeypatch.setattr(Hyperparameters, "tune", lambda *_: 0.0)  # No proposal is ever fitted.
    assert_case(f"gaussian/{name}")
