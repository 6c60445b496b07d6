"""A component is fitted to the part of a walk that stayed in one mode."""

from types import SimpleNamespace

import numpy as np
import pytest

from gibbous.run.tempering.components import Component, longest_stay
from gibbous.run.tempering.references import FeatureMoments

CODE = SimpleNamespace(references=[SimpleNamespace(min_variance=0.0)])


@pytest.mark.parametrize(
    ("means", "kept"),
    [
        ([0, 1, 0, 1], [0, 1, 0, 1]),
        ([50, 0, 1, 2], [0, 1, 2]),
        ([0, 1, 2, 50], [0, 1, 2]),
        ([0, 1, 50, 51], [50, 51]),
        ([0, 20, 40, 60], [0, 20, 40, 60]),
    ],
)
def test_a_walk_that_crosses_between_modes_is_cut(means, kept):
    stretches = [
        Component(np.array([x]), [FeatureMoments(np.array([x]), np.ones(1))]) for x in means
    ]
    stay = longest_stay(stretches, CODE)
    assert stay.example == kept[-1]
    assert np.ravel(stay.moments) == pytest.approx([np.mean(kept), np.var(kept) + 1])
