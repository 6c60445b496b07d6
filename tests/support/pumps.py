"""The pumps model with unit exposures, and its posterior by quadrature over beta."""

import gibbous as gb
from support.oracles import assert_moments

TEXT = """model {
  beta ~ dgamma(0.1, 1)
  for (i in 1:length(x)) {
    theta[i] ~ dgamma(1.8, beta)
    x[i] ~ dpois(theta[i])
  }
}
"""
COUNTS = [5, 1, 5, 14, 3, 19, 1, 1, 4, 22]
BETA = 0.240827593849, 0.0633663216256  # The mean and the sd.
THETA_BY_COUNT = {
    1: (2.2623044867, 1.35835896571),
    3: (3.87823626291, 1.78288567582),
    4: (4.68620215101, 1.96222399642),
    5: (5.49416803912, 2.12725450432),
    14: (12.7658610321, 3.278006517),
    19: (16.8056904726, 3.78346301595),
    22: (19.2295881369, 4.06141800521),
}


def pumps():
    return gb.Model.from_bugs(TEXT, data={"x": COUNTS})


def assert_pumps_posterior(posterior):
    assert_moments(posterior["beta"], *BETA, "beta")
    for i, count in enumerate(COUNTS):
        assert_moments(posterior["theta"][..., i], *THETA_BY_COUNT[count], f"theta[{i + 1}]")
