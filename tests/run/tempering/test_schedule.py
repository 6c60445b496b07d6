"""Schedules, on a path whose barrier is known."""

import numpy as np
import pytest
from scipy import special

from gibbous.run.tempering.schedule import barriers, equalised, first_schedule

pytestmark = pytest.mark.quick


def test_it_finds_the_even_schedule_of_a_shrinking_normal_from_a_poor_one():
    """With the precision 1 + 10¹² β, the barrier is linear in the logarithm of the precision."""

    def parts(betas):
        return -np.diff(np.log1p(1e12 * np.append(1, betas))) / np.pi

    betas = first_schedule(-3, 3, 3)
    for _ in range(6):
        betas = equalised(betas, barriers(special.erf(np.pi**0.5 * parts(betas) / 2)), 18)
    assert parts(betas) == pytest.approx(np.log(1e12) / np.pi / 18, rel=0.1)
