"""The probability of a net's evidence, against the sum of its joint table."""

import numpy as np
import pytest
from support.small_nets import joint, parities, random_net

import gibbous as gb


@pytest.mark.quick
def test_elimination_is_exact():
    rng = np.random.default_rng(1)
    for tables, evidence in (random_net(rng) for _ in range(30)):
        found = gb.Model.from_network(tables, evidence).log_evidence()
        assert (found.value, found.error) == (
            pytest.approx(np.log(joint(tables, evidence).sum()), abs=1e-12),
            0,
        )


def test_a_net_that_is_too_wide_is_bridged(use_heuristics):
    use_heuristics(max_net_entries=4, max_net_summed_clique=4)
    rng = np.random.default_rng(3)
    tables, evidence = parities(rng, bits=8, checks=8, width=3, noise=0.2)
    found = gb.Model.from_network(tables, evidence).log_evidence(seed=1, progress=False)
    assert abs(found.value - np.log(joint(tables, evidence).sum())) < 4 * found.error < 0.1
