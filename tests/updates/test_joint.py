"""Arrays with zeros that are too wide to draw whole. The bound is lowered, for brute force."""

import numpy as np
import pytest

import gibbous as gb

TEXT = """model {
  for (i in 1:8) { z[i] ~ dcat(prior[i, ]) }
  for (e in 1:28) { near[e] ~ dbern(soft[z[a[e]], z[b[e]]]) }
  for (e in 1:n) { fits[e] ~ dbern(hard[z[c[e]], z[d[e]]]) }
}"""
PRIOR = np.random.default_rng(0).dirichlet([4, 4], 8)
SOFT = np.array([[0.55, 0.5], [0.45, 0.55]])
A, B = np.triu_indices(8, 1)
DIFFER, NOT_BOTH = np.array([[0, 0.5], [0.9, 0]]), np.array([[0.5, 0.8], [0.9, 0]])


@pytest.fixture(autouse=True)
def narrow(use_heuristics):
    use_heuristics(max_clique_entries=16)


def compiled(hard, c, d):
    ends = {name: np.add(x, 1) for name, x in zip("abcd", (A, B, c, d), strict=True)}
    tables = {"prior": PRIOR, "soft": SOFT, "hard": hard, "n": len(c)}
    seen = {"near": np.ones(28), "fits": np.ones(len(c))}
    return gb.Model.from_bugs(TEXT, ends | tables | seen).compile()


def assert_right(sampler, hard, c, d):
    z = np.indices([2] * 8).reshape(8, -1)
    weights = np.take_along_axis(PRIOR, z, 1).prod(0) * SOFT[z[A], z[B]].prod(0)
    weights *= hard[z[c], z[d]].prod(0)
    drawn = sampler.sample(3000, warmup=100, seed=1, progress=False)["posterior"]["z"].values
    np.testing.assert_allclose(drawn.mean((0, 1)) - 1, z @ weights / weights.sum(), atol=0.02)


def test_small_tied_groups_get_blocks():
    case = DIFFER, [0, 1, 4, 6], [1, 2, 5, 7]
    sampler = compiled(*case)
    assert "joint exact draws of blocks  zeros tie some" in str(sampler.plan)
    assert_right(sampler, *case)


def test_harmless_zeros_get_no_blocks_and_no_warning(recwarn):
    sampler = compiled(NOT_BOTH, A[::2], B[::2])
    assert "joint" not in str(sampler.plan)
    assert not recwarn
    assert_right(sampler, NOT_BOTH, A[::2], B[::2])


def test_a_group_that_is_too_wide_gets_a_warning():
    c, d = np.indices((4, 4)).reshape(2, -1) + np.array([[0], [4]])
    with pytest.warns(gb.GibbousWarning, match="zeros tie z together too widely"):
        compiled(DIFFER, c, d)
