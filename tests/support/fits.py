"""Models and comparisons for the tests of stores and clusters. The oracle is a plain local run."""

import functools
import signal
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xarray as xr

import gibbous as gb
from gibbous.run.engine import driver
from support.pumps import COUNTS, TEXT

POND = Path(__file__).parents[2] / "examples" / "pond.bif"
OPTIONS = {"warmup": 100, "chains": 5, "seed": 1, "progress": False}
# It is slow to converge and starts far out, so an automatic run both drops and halves its draws.
SLOW = "x ~ dnorm(0.99 * y, 1 / 0.0199)\ny ~ dnorm(0.99 * x, 1 / 0.0199)"
SLOW_OPTIONS = {"inits": {"x": 1e4, "y": 1e4}, "warmup": 0, "seed": 1, "progress": False}
# Sooner or later, a draw of y has a negative mean.
FAILING = "model { m ~ dnorm(2.8, 1)\n y ~ dpois(m) }"


@functools.cache
def pumps():
    return gb.Model.from_bugs(TEXT, {"x": COUNTS}).compile()


@functools.cache
def slow():
    return gb.Model.from_conditionals(SLOW).compile()


def network():
    return gb.Model.from_network(POND, {"fish": "gasping"}).compile("textbook")


def functions():
    draws = {"x": lambda y, c, rng: rng.normal(c * y), "y": lambda x, rng: rng.normal(x / 2)}
    return gb.Model.from_conditionals(draws, {"c": 0.5}).compile()


@dataclass(eq=False)
class Kind:
    """A kind of model, with the exact `mean` of its unknown `name`, and two `starts` for that."""

    model: Callable
    name: str
    mean: float
    starts: list
    other_data: dict
    has_likelihood: bool = False
    compiled: dict = field(default_factory=dict)

    def __post_init__(self):
        self.model = functools.cache(self.model)

    def sampler(self):
        return self.model().compile(**self.compiled)


def _built():
    builder = gb.Builder()
    x = builder.random("x", gb.dist.Normal(mean=0, sd=1))
    z = builder.random("z", gb.dist.Normal(mean=x, sd=1))
    builder.random("y", gb.dist.Normal(mean=z, sd=1), observed=3.0)
    return builder.build()


def _text():
    return gb.Model.from_bugs(
        "model { x ~ dnorm(0, 1); z ~ dnorm(x, 1); y ~ dnorm(z, 1) }", {"y": 3}
    )


def _rate():
    return gb.Model.from_bugs("model { x ~ dgamma(2, 1); y ~ dpois(x) }", {"y": 4})


def _density():
    formula = "exp(-x^2 - z^2 + x * z + c * z)"
    return gb.Model.from_density(formula, {"x": "real", "z": "real"}, data={"c": 3})


def _conditionals():
    return gb.Model.from_conditionals("z ~ dnorm(x / 2 + c, 1); x ~ dnorm(z / 2, 1)", {"c": 1.5})


def _functions():
    draws = {"z": lambda x, c, rng: rng.normal(x / 2 + c), "x": lambda z, rng: rng.normal(z / 2)}
    return gb.Model.from_conditionals(draws, {"c": 1.5})


def _network():
    flips = {"states": ["a", "b"], "table": [[0.8, 0.2], [0.2, 0.8]]}
    tables = {"x": flips | {"table": [0.5, 0.5]}, "z": flips | {"parents": "x"}}
    return gb.Model.from_network(tables | {"y": flips | {"parents": "z"}}, {"y": "b"})


KINDS = {
    "text": Kind(_text, "x", 1, [-80, 80], {"y": 5}, True, {"method": "textbook"}),
    "python": Kind(_built, "x", 1, [-80, 80], {"y": 5}, True),
    "log scale": Kind(_rate, "x", 3, [0.5, 80], {"y": 5}, True, {"log_scale": "x"}),
    "tempered": Kind(_text, "x", 1, [-80, 80], {"y": 5}, True, {"tempering": True}),
    "density": Kind(_density, "x", 1, [-80, 80], {"c": 5}),
    "conditionals": Kind(_conditionals, "x", 1, [-80, 80], {"c": 5}),
    "functions": Kind(_functions, "x", 1, [-80, 80], {"c": 5}),
    "network": Kind(_network, "x", 0.68, [0, 1], {"y": "a"}, compiled={"method": "textbook"}),
}


def assert_same(found, expected):
    assert found.children.keys() == expected.children.keys()
    for name in expected.children.keys() - {"sampler_state"}:
        xr.testing.assert_identical(found[name].to_dataset(), expected[name].to_dataset())
        assert list(found[name].data_vars) == list(expected[name].data_vars)
    timeless = {k: x for k, x in expected.attrs.items() if not k.endswith("seconds")}
    assert {name: found.attrs[name] for name in timeless} == timeless
    assert ("interrupted" in found.attrs) == ("interrupted" in expected.attrs)


def interrupt_after(patch, sweeps, kind=driver.Driver):
    """Ctrl-C, in the stretch that follows so many sweeps. Each stretch is one draw."""
    stretch = kind.run_chunk

    def interrupted(self, *arguments):
        if self._swept == sweeps:
            signal.raise_signal(signal.SIGINT)
        stretch(self, *arguments)

    patch.setattr(kind, "chunk_length", lambda self, _: max(sweeps - self._swept, 1))
    patch.setattr(kind, "run_chunk", interrupted)


def draws_of(fit, name):
    return np.asarray(fit["posterior"][name])
