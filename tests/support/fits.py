"""Models and comparisons for the tests of stores and clusters. The oracle is a plain local run."""

import functools
import signal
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
