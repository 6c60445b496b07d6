"""What a check finds, and the sign test that most of them use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from gibbous.model.tables import Floats


@dataclass(frozen=True)
class Check:
    """One test of a sampler. `p_value` allows for the number of statistics that it compared."""

    name: str
    how: str  # What was done, or with no `p_value`, why nothing could be.
    p_value: float | None = None
    worst: str = ""  # The statistic that is furthest out, in words.

    @staticmethod
    def of(name: str, how: str, p_values: ArrayLike, wordings: Sequence[str]) -> Check:
        """With Bonferroni's bound, which holds however the statistics depend on each other."""
        least, worst = min(zip(np.ravel(p_values).tolist(), wordings, strict=True))
        return Check(name, how, min(1.0, least * len(wordings)), worst)


def sign_test(rises: ArrayLike, falls: ArrayLike) -> Floats:
    """The exact chance that fair coins fall so unevenly."""
    from scipy.special import bdtr

    found: Floats = 2 * bdtr(np.minimum(rises, falls), np.add(rises, falls), 0.5)
    return np.minimum(found, 1.0)
