"""Work on a model that is written out node by node grows with its length, not with its square."""

import cProfile

import gibbous as gb
from gibbous.plan.planner import plan


def written_out(groups):
    lines = ["mu ~ dnorm(0, 0.01)", "tau ~ dgamma(1, 1)"]
    for k in range(groups):
        lines += [f"a{k} ~ dnorm(mu, tau)", f"y{k} ~ dnorm(a{k}, 4)"]
    data = {f"y{k}": k / 7 for k in range(groups)}
    return gb.Model.from_bugs("\n".join(["model {", *lines, "}"]), data)


def calls_to_plan(groups):
    model = written_out(groups)
    with cProfile.Profile() as profile:
        plan(model._bound)
    return sum(entry.callcount for entry in profile.getstats())


def test_four_times_the_statements_take_under_five_times_the_calls():
    calls_to_plan(1)  # Whatever is imported late.
    assert calls_to_plan(32) < 5 * calls_to_plan(8)
