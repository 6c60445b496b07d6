"""The outcome of one check, and the sign test that most checks use."""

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
        """Combine tests by Bonferroni's bound, which holds however they depend on each other."""
        least, worst = min(zip(np.ravel(p_values).tolist(), wordings, strict=True))
        return Check(name, how, min(1.0, least * len(wordings)), worst)


def sign_test(rises: ArrayLike, falls: ArrayLike) -> Floats:
    """Return the exact two-sided p-value that rises and falls are equally likely."""
    from scipy.special import bdtr

    p_values: Floats = 2 * bdtr(np.minimum(rises, falls), np.add(rises, falls), 0.5)
    return np.minimum(p_values, 1.0)
