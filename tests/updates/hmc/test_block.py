"""A gradient block in a plan: its refusals, its names, and what warm-up tunes in it."""

import numpy as np
from support.blocks import planned, sample
from support.oracles import model_of

import gibbous as gb
from gibbous import dist

TEXT = "for (j in 1:5) { x[j] ~ dt(0, 1, 4) }; y ~ dt(sum(x), 1, 4)"


def test_too_many_coordinates_are_refused_with_a_reason(use_heuristics):
    use_heuristics(max_hmc_coordinates=4)
    plan = str(model_of(TEXT, y=1).compile().plan)
    assert plan.endswith("for x: they have 5 elements, and the limit is 4.")


def test_too_dense_a_metric_is_refused_with_a_reason(use_heuristics):
    use_heuristics(max_metric_colours=3)
    assert "their metric would be too large" in str(model_of(TEXT, y=1).compile().plan)


def test_the_step_size_follows_the_target_of_acceptance(blocks_alone, use_heuristics):
    def acceptance(target):
        use_heuristics(target_acceptance=target)
        fit = sample(planned(model_of(TEXT, y=1), "gradient block"), 200, chains=8)
        return float(fit["sample_stats"]["acceptance_rate"].mean())

    assert acceptance(0.3) < 0.9 < acceptance(0.95)


def test_names_that_are_not_ascii(blocks_alone):
    builder = gb.Builder()
    first, second = (builder.random(name, dist.Normal(mean=0, sd=1)) for name in "θφ")
    builder.random("y", dist.Poisson(rate=gb.math.exp(first + second)), observed=2)
    fit = sample(planned(builder.build(), "gradient block"), 10, warmup=100, chains=2)
    assert fit.attrs["sweep"] == "blocks" and np.isfinite(fit["posterior"]["θ"]).all()
