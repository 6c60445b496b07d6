"""Generated code stays within its arrays, however wild a subscript is.

`conftest.py` runs this folder between guard pages, so an access out of bounds is a crash.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.oracles import model_of

import gibbous as gb

PRIORS = """z ~ dnorm(0, 1); k ~ dpois(1)
for (j in 1:12) { b[j] ~ dnorm(0, 1); for (c in 1:2) { B[j, c] <- b[j] * c } }
for (i in 1:5) { y[i] ~ dbern(ilogit(z * i + """
# Each is in range at the start, and far outside it or not a number in a sweep.
WILD = [
    "b[1 + trunc(z) * 1e300] + b[1 + k * 1e10] + x[1 + round(log(1 + z) / 3)]",
    "sum(B[1 - 4e9 * k, ]) + B[1 + k, 1 + trunc(z) * 2147483647] + inprod(x[1:2], B[1 + 12 * k, ])",
    "s[1 + 40 * k] + b[o[1 + k * k * k]] + x[1 + k / step(1 - z)])) }\n"
    "s <- sort(b * sqrt(1 - z)); o <- order(b * log(1 + z)); for (i in 1:1) { w ~ dbern(ilogit(0",
]


@pytest.mark.parametrize("is_divided", [False, True])
@pytest.mark.parametrize("terms", WILD, ids=["numbers", "slices", "orders"])
def test_wild_subscripts_end_in_an_error(terms, is_divided, use_heuristics):
    if is_divided:  # Into parts, and among the lanes of one chain.
        use_heuristics(min_work_for_spare_lanes=0, min_rows_for_lane=0.3, min_rows_in_part=1)
    model = model_of(PRIORS + terms + ")) }", y=[1, 0, 1, 1, 0], x=np.arange(20) / 20)
    with pytest.raises(gb.SamplingError, match="a subscript that the array does not have"):
        model.compile("textbook" if is_divided else "auto").sample(
            200, chains=1 if is_divided else 16, seed=1, inits={"z": 0.1, "k": 0}, progress=False
        )


def test_a_damaged_state_is_not_resumed():
    model = model_of("m ~ dnorm(0, 1); y ~ dnorm(m, 1)", y=1)
    fit = model.sample(5, warmup=0, seed=1)
    fit["sampler_state"]["words"].values[0, 0] ^= 1
    with pytest.raises(gb.GibbousError, match="changed or damaged"):
        model.resume(fit, 5)


PLANTED = """
import gibbous as gb, pytest
from gibbous.lanes.program import Function
from gibbous.lower import elements
from support import guard_pages

guard_pages.install(pytest.MonkeyPatch())
table = Function.table
{}
text = "model {{ k ~ dpois(2); for (i in 1:3) {{ y[i] ~ dnorm(x[k + i], 1) }} }}"
model = gb.Model.from_bugs(text, {{"x": range(10), "y": [0.5, 1.5, 9.5]}})
model.compile("textbook").start(chains=32, seed=1).skip(20)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="guard pages need mprotect")
@pytest.mark.parametrize(
    "bug",
    ["", "elements.clamp = lambda x, *_: x", "Function.table = lambda *x: table(*x) + -1"],
    ids=["none", "an index that is not clamped", "a read just before a table"],
)
def test_the_guard_pages_catch_a_planted_overrun(bug):
    path = os.pathsep.join([str(Path(__file__).parent.parent), *sys.path])
    command = [sys.executable, "-c", PLANTED.format(bug)]
    ended = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    assert -ended.returncode in ((signal.SIGSEGV, signal.SIGBUS) if bug else (0,)), ended.stderr
