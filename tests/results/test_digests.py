"""A fit is resumed by its own model, made again anywhere, and by no other."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support.oracles import model_of

import gibbous as gb
from gibbous import dist

QUIET = {"warmup": 5, "chains": 2, "seed": 1, "progress": False}
SETTINGS = {"mean": 0.0}


def built(prior):
    b = gb.Builder()
    mu = b.random("mu", prior, shape=2)
    b.random("y", dist.Normal(mean=(mu * mu[::-1]).sum(), sd=1), observed=[0.1, 0.2])
    return b.build()


def custom(k):
    @dist.custom()
    def Own(x):
        return -(x**2) * (1 + k)

    return built(Own())


def field(k):
    b = gb.Builder()
    x = b.random("x", dist.Bernoulli(probability=0.5), shape=(3, 3))
    b.factor("agreement", (0.1 + k) * (x[1:] == x[:-1]))
    return b.build()


def functions(draw):
    return gb.Model.from_conditionals({"x": draw})


def capturing(value, use=lambda x: x):
    return functions(lambda rng: rng.normal(use(value)))


class Draw:
    def __init__(self, mean):
        self._mean = mean

    def __call__(self, rng):
        return rng.normal(self._mean)


def net(k):
    table = [0.3 + k * 1e-9, 0.7 - k * 1e-9]
    return gb.Model.from_network({"a": {"states": ["n", "y"], "table": table}})


MAKERS = {
    "a number": lambda k: built(dist.Normal(mean=k * 1e-12, sd=1)),
    "a family": lambda k: built((dist.Cauchy, dist.Laplace)[k](location=0, scale=1)),
    "a bound": lambda k: built(dist.Normal(mean=0, sd=1).truncated(lower=-1 - k)),
    "a custom density": custom,
    "a field": field,
    "a closure": capturing,
    "an array": lambda k: capturing(np.arange(2000) == 1000 + k, np.argmax),
    "a frozen distribution": lambda k: capturing(stats.norm(k), lambda x: x.mean()),
    "a set": lambda k: capturing({"a", "b", "c" * (1 + k)}, len),
    "code": lambda k: functions((lambda rng: rng.normal(), lambda rng: -rng.normal())[k]),
    "a constant": lambda k: functions((lambda rng: rng.normal(0), lambda rng: rng.normal(5))[k]),
    "a default": lambda k: functions(lambda rng, mean=k: rng.normal(mean)),
    "a partial": lambda k: functions(functools.partial(lambda m, rng: rng.normal(m), k)),
    "an object": lambda k: functions(Draw(k)),
    "a net": net,
    "a density": lambda k: gb.Model.from_density("exp(-x)", {"x": f"(0, {5 + k})"}),
    "a shape": lambda k: model_of("a ~ dnorm(sum(m[1, ]), 1)", m=np.ones([(2, 3), (3, 2)][k])),
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_model_that_differs_is_refused(name):
    fit = MAKERS[name](0).sample(3, method="textbook", **QUIET)
    assert MAKERS[name](0).resume(fit, 2)["posterior"].sizes["draw"] == 5
    with pytest.raises(gb.GibbousError, match="another model"):
        MAKERS[name](1).resume(fit, 2)


def test_so_is_the_same_function_once_a_global_has_changed(monkeypatch):
    model = functions(lambda rng: rng.normal(SETTINGS["mean"]))
    fit = model.sample(3, **QUIET)
    monkeypatch.setitem(SETTINGS, "mean", 50.0)
    with pytest.raises(gb.GibbousError, match="every value that it reads"):
        model.resume(fit, 2)


def digests():
    return [MAKERS[x](0)._source.recipe.digests() for x in MAKERS]


def test_another_process_has_the_same_digests():
    program = "from results.test_digests import digests; print(digests())"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    found = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parent.parent,
        env=environment,
        text=True,
    )
    assert found.strip() == str(digests())
