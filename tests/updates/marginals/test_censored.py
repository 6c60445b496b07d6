"""Censored values integrated out, against SciPy's distribution functions."""

import numpy as np
import pytest
from scipy import stats
from support.grid import A, B, assert_matches

from gibbous.updates.marginals import censored

pytestmark = pytest.mark.usefixtures("blocks_alone")


def check_censoring():
    text = """for (i in 1:4) {
        t[i] ~ dweib(3 * a, b)
        band[i] ~ dinterval(t[i], limit[i, ])
    }"""
    data = {"t": [np.nan] * 3 + [0.7], "band": [2, 1, 0, 0], "limit": [[1, 2]] * 4}
    law = stats.weibull_min(3 * A, scale=B ** (-1 / (3 * A)))
    log_likelihood = law.logsf(2) + np.log(law.sf(1) - law.sf(2)) + law.logcdf(1) + law.logpdf(0.7)
    beyond = (lambda x: x["t"][..., 0] > 3), np.exp(law.logsf(3) - law.logsf(2))
    assert_matches(text, data, "t integrated out", log_likelihood, beyond)


def test_censored_times():
    check_censoring()


def test_censored_times_that_are_truncated_too():
    text = "for (i in 1:3) { t[i] ~ dexp(3 * a + b) T(1, ); late[i] ~ dinterval(t[i], 1.5) }"
    data, rate = {"t": [np.nan, np.nan, 1.2], "late": [1, 1, 0]}, 3 * A + B
    assert_matches(text, data, "t integrated out", np.log(rate) - rate * (0.5 + 0.5 + 0.2))


def test_censored_times_without_their_mass_are_caught(monkeypatch):
    monkeypatch.setattr(
        censored.CensoredMass, "log_density", lambda _, tape: [tape.frame.code.real(0)] * 2
    )
    with pytest.raises(AssertionError):
        check_censoring()
