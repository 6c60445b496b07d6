"""Every numbering of a mixture's components counts, though each chain keeps to one."""

import itertools

import numpy as np
import pytest
from scipy import special
from support.oracles import model_of

Y = np.array([-9.2, -8.1, 0.3, 0.9, 9.5, 10.4])
TEXT = """for (k in 1:3) { m[k] ~ dnorm(0, 0.01) }
for (i in 1:6) { z[i] ~ dcat(w[]); y[i] ~ dnorm(m[z[i]], 1) }"""


def by_enumeration(y):
    labels = np.array([*itertools.product(range(3), repeat=len(y))])
    covariances = np.eye(len(y)) + 100 * (labels[:, None] == labels[..., None])
    logs = -(np.linalg.slogdet(2 * np.pi * covariances)[1] + np.linalg.inv(covariances) @ y @ y) / 2
    return special.logsumexp(logs) - len(y) * np.log(3)


def test_a_small_conjugate_mixture_is_exact():
    evidence = model_of(TEXT, y=Y, w=[1, 1, 1]).log_evidence()
    assert evidence.value == pytest.approx(by_enumeration(Y))
    assert "729 states of z added up" in evidence.method


@pytest.mark.parametrize(
    ("y", "max_label_values", "left"),
    [(Y, 64, "m"), (np.r_[Y[:4], 0.1, -8.5], 0, "z")],
    ids=["by their means", "by their labels, with an empty one"],
)
def test_components_are_told_apart(use_heuristics, y, max_label_values, left):
    """Missing the other numberings would be off by log 6."""
    use_heuristics(max_evidence_states=1, max_label_values=max_label_values)
    evidence = model_of(TEXT, y=y, w=[1, 1, 1]).log_evidence(seed=1, progress=False)
    assert f"over {left}," in evidence.method and "all 6 numberings" in evidence.method
    assert abs(evidence.value - by_enumeration(y)) < 4 * evidence.error < 0.12
