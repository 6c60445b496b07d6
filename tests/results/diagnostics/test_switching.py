"""Mixtures: which are exchangeable, what a summary says of them, and ordered means."""

import json
import warnings

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from scipy import stats
from support.oracles import assert_agrees, model_of, run
from support.particles import Particles

import gibbous as gb
from gibbous.cli import main
from gibbous.plan.plan import Choice, Plan
from gibbous.plan.planner import plan
from gibbous.run.engine import kernel
from gibbous.run.engine.programs import Programs
from gibbous.run.kernels.statements import StatementKernel
from gibbous.run.sampler import Sampler
from gibbous.updates import metropolis
from gibbous.updates.slices.gaps import Gaps
from gibbous.updates.slices.sums import SliceOnSums
from gibbous.verify.invariance import exact_draws, invariance

GROUPS = [(-4, 1, 90), (0, 0.7, 130), (4, 0.9, 80)]  # Means, standard deviations and sizes.
Y = np.concatenate([stats.norm.ppf((np.arange(n) + 0.5) / n, m, s) for m, s, n in GROUPS])
MIXTURE = """model {
  for (i in 1:N) { z[i] ~ dcat(w[]); y[i] ~ dnorm(mu[z[i]], tau[z[i]]) }
  for (k in 1:K) { tau[k] ~ dgamma(1, 1); sigma[k] <- 1 / sqrt(tau[k]) }
  w[1:K] ~ ddirch(conc[])
  %s
}"""
FREE = "for (k in 1:K) { mu[k] ~ dnorm(0, 0.1) }\n"
ORDERED = {
    "sort": "for (k in 1:K) { m[k] ~ dnorm(0, 0.1) }\n mu[1:K] <- sort(m[])",
    "truncation": "mu[1] ~ dnorm(0, 0.1)\n for (k in 2:K) { mu[k] ~ dnorm(0, 0.1) T(mu[k-1],) }",
    "gaps": """mu[1] ~ dnorm(0, 0.1)
      for (k in 2:K) { gap[k] ~ dnorm(0, 0.1) T(0,); mu[k] <- mu[k-1] + gap[k] }""",
}
DATA = {"N": len(Y), "K": 3, "y": Y, "conc": [1, 1, 1]}


def sample(text, data=DATA, method="textbook", **options):
    options = {"draws": 400, "warmup": 400, "seed": 1, "threads": 1, "progress": False} | options
    return gb.Model.from_bugs(text, data=data).sample(method=method, **options)


def summarised(fit, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return gb.summary(fit, **options), " ".join(str(x.message) for x in caught)


@pytest.fixture(scope="module")
def fit():
    text = MIXTURE % (FREE + "step <- mu[2] - mu[1]; whole <- inprod(w[], mu[])")
    inits = [{"mu": np.roll([-4, 0, 4], k)} for k in range(4)]
    monitor = ["mu", "sigma", "w", "z", "step", "whole"]
    return sample(text, chains=4, inits=inits, monitor=monitor)


def test_chains_that_agree_up_to_a_permutation_are_said_to(fit):
    table, said = summarised(fit)
    assert "between chains" in said and "agree up to a permutation" in said and "sort" in said
    assert "step depend on the numbering" in said
    assert table["r_hat"].drop("step").max() < 1.03
    assert np.allclose(table["mean"][["mu[1]", "mu[2]", "mu[3]"]], [-4, 0, 4], atol=0.3)
    assert np.allclose(table["mean"][["w[1]", "w[2]", "w[3]"]], [0.3, 0.43, 0.27], atol=0.03)
    assert np.allclose(table["50%"][[f"z[{Y.argmin() + 1}]", f"z[{Y.argmax() + 1}]"]], [1, 3])
    assert table["relabelled"]["sigma[2]"] and not table["relabelled"]["whole"]


def test_the_raw_draws_can_still_be_described(fit):
    table, said = summarised(fit, relabel=False)
    assert table["r_hat"]["mu[1]"] > 1.5 and not said and "relabelled" not in table
    assert not summarised(fit, var_names="whole")[1]


@pytest.mark.parametrize("name", ["mu", "z"])
def test_one_array_is_enough(fit, name):
    cut = xr.DataTree(
        xr.Dataset(attrs=fit.attrs), {"posterior": xr.DataTree(fit["posterior"].dataset[[name]])}
    )
    table, said = summarised(cut)
    assert "agree up to a permutation" in said and table["r_hat"].max() < 1.03


def test_a_real_failure_is_still_one(fit):
    broken = fit.copy(deep=True)
    broken["posterior"]["mu"].values[0] *= 1.2
    table, said = summarised(broken)
    assert "have not converged" in said and "agree up to" not in said
    assert table["r_hat"]["mu[1]"] > 1.2


def test_switches_within_a_chain_and_none_at_all(fit):
    one = fit.isel(chain=[0]).copy(deep=True)
    assert not summarised(one, var_names="mu")[1]
    for name in ("mu", "sigma", "w"):
        values = one["posterior"][name].values
        values[:, 150:] = values[:, 150:, ::-1]
    table, said = summarised(one, var_names="mu")
    assert "within chains" in said and table["sd"].max() < 0.3


TWO = """model {
  for (i in 1:N) { %s }
  for (k in 1:2) { mu[k] ~ dnorm(0, 0.1) }
  %s
}"""
BINARY = "z[i] ~ dbern(p); c[i] <- z[i] + 1; y[i] ~ dnorm(mu[c[i]], 1)"
SUMMED = MIXTURE.replace("z[i] ~ dcat(w[]); ", "").replace(
    "dnorm(mu[z[i]], tau[z[i]])", "dnormmix(mu[], tau[], w[])"
)
MARKOV = """model {
  z[1] ~ dcat(conc[])
  for (t in 2:N) { z[t] ~ dcat(P[z[t-1],]) }
  for (t in 1:N) { y[t] ~ dnorm(mu[z[t]], 1) }
  for (k in 1:K) { P[k,1:K] ~ ddirch(conc[]); mu[k] ~ dnorm(0, 0.1) }
}"""


@pytest.mark.parametrize(
    ("text", "data", "axes"),
    [
        (MARKOV, DATA, {"P": [0, 1], "mu": [0]}),
        (SUMMED % FREE, DATA, {name: [0] for name in ("mu", "tau", "w", "sigma")}),
        (TWO % (BINARY, "p ~ dbeta(2, 2)"), {"N": len(Y), "y": Y}, {"mu": [0]}),
        (
            TWO
            % (
                "z[i] ~ dcat(w[]); y[i] ~ dnorm(mu[z[i]], 1)",
                "p ~ dunif(0, 1); w[1] <- p; w[2] <- 1 - p",
            ),
            {"N": len(Y), "y": Y},
            {"mu": [0], "w": [0]},
        ),
        (TWO % (BINARY, "p ~ dbeta(2, 3)"), {"N": len(Y), "y": Y}, None),
        (MIXTURE % FREE, DATA | {"conc": [1, 1, 2]}, None),
        (MIXTURE % FREE, DATA | {"z": np.r_[1, np.full(len(Y) - 1, np.nan)]}, None),
        (MIXTURE % FREE.replace("(0,", "(k,"), DATA, None),
        *((MIXTURE % x, DATA, {"m": [0]} if k == "sort" else None) for k, x in ORDERED.items()),
        (MIXTURE % ORDERED["sort"].replace("(0,", "(k,"), DATA, None),
    ],
)
def test_only_exchangeable_components_are_recorded(text, data, axes):
    attributes = sample(text, data, draws=5, warmup=5, chains=1).attrs
    found = [x["components"]["axes"] for x in json.loads(attributes.get("exchangeable", "[]"))]
    assert found == ([axes] if axes else [])


def test_the_command_line_says_so_and_the_file_remembers(tmp_path):
    model, data, out = (tmp_path / name for name in ("m.bug", "d.json", "fit.nc"))
    model.write_text(TWO % (BINARY, "p ~ dbeta(2, 2)"))
    data.write_text(json.dumps({"N": 220, "y": Y[:220].tolist()}))
    words = f"sample {model} --data {data} -o {out} --monitor mu,p --seed 1 --method textbook"
    result = CliRunner().invoke(main, words.split())
    assert "agree up to a permutation" in result.output and "relabelled" in result.output
    with xr.open_datatree(out) as saved:
        assert summarised(saved)[0]["mean"]["p"] == pytest.approx(130 / 220, abs=0.03)


@pytest.mark.parametrize("name", ORDERED)
def test_a_wide_component_gets_past_a_narrow_one(name):
    """The chains start in the trap."""
    mu = [-0.2, -0.19, 4.4]
    inits = {"sort": {"m": mu}, "truncation": {"mu": mu}}.get(name)
    inits = inits or {"mu": [mu[0], np.nan, np.nan], "gap": [np.nan, *np.diff(mu)]}
    inits |= {"tau": [4.6, 0.1, 2], "w": [0.16, 0.75, 0.09]}
    table, said = summarised(
        sample(MIXTURE % ORDERED[name], method="auto", inits=inits, monitor="mu", warmup=1000)
    )
    assert table["r_hat"].max() < 1.05 and not said
    assert np.allclose(table["mean"], [-4, 0, 4], atol=0.3)


SMALL = """
  %s
  for (k in 1:K) { tau[k] ~ dgamma(2 * k, 2) }
  w[1:K] ~ ddirch(conc[])
  for (i in 1:3) { z[i] ~ dcat(w[]); y[i] ~ dnorm(mu[z[i]], tau[z[i]]) }
"""
FEW = {"K": 3, "conc": [1, 2, 3], "y": [-0.5, 0.6, 1.5]}


@pytest.fixture
def assert_exact(monkeypatch):
    """With a swap before every sweep of single updates."""
    monkeypatch.setattr(kernel, "_INTERLUDE_PERIODS", (1.0, 1.0))

    def check(name):
        text = SMALL % ORDERED[name].replace("0.1", "1")
        model = model_of(text, **FEW)._bound
        singles = plan(model).textbook
        assert "swap of neighbours" in str(singles)
        kind = {"sort": SliceOnSums, "gaps": Gaps}.get(name, object)
        assert any(isinstance(x, kind) for x in singles.updates)
        assert_agrees(run(Sampler(StatementKernel(Programs(model, singles)))), Particles(text, FEW))

    return check


@pytest.mark.parametrize("name", ORDERED)
def test_swaps_and_slices_on_sums_leave_the_posterior_as_it_is(name, assert_exact):
    assert_exact(name)


def test_swaps_alone_leave_exact_draws_exact():
    """In a sweep, the other updates would hide a small bias."""
    model = model_of(SMALL % ORDERED["sort"].replace("0.1", "1"), **FEW)
    alone = Plan([*map(Choice, plan(model._bound).periodic_moves)], [])
    chains = Sampler(StatementKernel(Programs(model._bound, alone))).start(chains=32, seed=1)
    exact = exact_draws(model._joint, 8000, 1e7, np.random.default_rng(1))
    assert invariance(model._joint, chains, exact).p_value > 1e-4


def test_a_swap_that_is_never_undone_is_caught(monkeypatch, assert_exact):
    monkeypatch.setattr(metropolis, "accepts", lambda stream, _: stream.active)
    with pytest.raises(AssertionError, match=r"P\("):
        assert_exact("sort")
