"""The generated sweep on each instruction set, and what it costs to compile."""

import functools
import re

import numpy as np
import pytest
from support.lane_targets import AVX2, AVX512, NEON, RUNNABLE, SSE2, target_name
from support.oracles import model_of, run
from support.pumps import pumps

from gibbous.lanes.targets import host
from gibbous.plan.planner import plan
from gibbous.run.kernels.statements import StatementKernel
from gibbous.run.programs import Programs
from gibbous.run.sampler import Sampler

# An exact draw, a Dirichlet, an enumeration, a slice, a gather and a forward draw.
MIXED = """w[1:10] ~ ddirch(a[]); s ~ dunif(0, 3); for (k in 1:10) { r[k] ~ dgamma(2, 1) }
    for (i in 1:3) { z[i] ~ dcat(w[]); y[i] ~ dpois(r[z[i]]) }; v ~ dt(s, 1, 3); u ~ dnorm(s, 1)"""


def sampler_on(model, target):
    return Sampler(StatementKernel(Programs(model._bound, plan(model._bound, "textbook"), target)))


@functools.cache
def mixed():
    return model_of(MIXED, a=[1] * 10, y=[0, 3, 7], v=1)


@pytest.mark.parametrize("target", RUNNABLE, ids=target_name)
def test_every_instruction_set_gives_the_same_draws(target):
    """Exactly on one processor, and otherwise up to the rounding of fused multiplications."""
    options = {"draws": 10, "warmup": 10, "chains": 5}
    expected = run(mixed().compile("textbook"), **options)
    found = run(sampler_on(mixed(), target), **options)
    for name, draws in expected.items():
        np.testing.assert_allclose(found[name], draws, rtol=1e-7 * (target.cpu != host().cpu))


@pytest.mark.parametrize(
    ("target", "vector", "scalar"),
    [
        (AVX512, r"v(?:mul|fn?madd\d+)pd.*zmm", r"v(?:mul|fn?madd\d+)sd"),
        (AVX2, r"v(?:mul|fn?madd\d+)pd.*ymm", r"v(?:mul|fn?madd\d+)sd"),
        (SSE2, r"mulpd", r"mulsd"),
        (NEON, r"f(?:mul|mla)\s+v\d+\.2d", r"f(?:mul|madd)\s+d\d"),
    ],
    ids=["AVX-512", "AVX2", "SSE2", "NEON"],
)
def test_the_sweep_is_vector_code(target, vector, scalar):
    sampler = pumps().compile("textbook")
    sampler.kernel.programs.target = (
        target  # Only the text is wanted, so no foreign code is loaded.
    )
    assembly = sampler.assembly()
    assert len(re.findall(vector, assembly)) > 20 + 5 * len(re.findall(scalar, assembly))


GROUPED = """m ~ dnorm(0, 1); t ~ dgamma(1, 1)
    for (j in 1:J) { u[j] ~ dnorm(m, t) }
    for (i in 1:N) { y[i] ~ dpois(e[i] * exp(u[g[i]])) }"""
RECURSION = """s[1] <- 0; a ~ dunif(0, 1)
    for (i in 1:N) { s[i+1] <- a * s[i] + e[i]; y[i] ~ dpois(s[i+1]) }"""


@pytest.mark.parametrize("text", [GROUPED, RECURSION], ids=["grouped", "recursion"])
def test_the_code_does_not_grow_with_the_data(text):
    def instructions(units):
        rng = np.random.default_rng(0)
        data = {"N": 3 * units, "e": rng.uniform(1, 2, 3 * units), "y": rng.poisson(3, 3 * units)}
        if "g[" in text:
            data |= {"J": units, "g": rng.integers(1, units + 1, 3 * units)}
        assembly = model_of(text, **data).compile("textbook").assembly()
        return len(re.findall(r"^\s+[a-z]", assembly, re.MULTILINE))

    small, large, larger = map(instructions, (10, 10_000, 100_000))
    assert larger == pytest.approx(large, rel=0.05)
    assert large < 1.25 * small  # A long loop gains, once, the code that shares it among threads.
