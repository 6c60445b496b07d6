"""The faults that random models have found, each in its smallest form."""

import numpy as np
import pytest
from oracles import model_of
from scipy import integrate, stats


def test_a_kernel_whose_terms_cancel_far_out_is_normalised():
    model = model_of("u ~ dt(0, 1, 5) T(0.1,); n ~ dpois(u) T(, 1)", n=0)
    total = integrate.quad(lambda u: stats.t.pdf(u, 5) / (1 + u), 0.1, np.inf)[0]
    found = model.conditional("u").at().pdf(1)
    assert found == pytest.approx(stats.t.pdf(1, 5) / 2 / total, rel=1e-6)
