"""Mixtures: which are exchangeable, and what a summary says of them."""

import json

import numpy as np
import pytest
import xarray as xr
from click.testing import CliRunner
from support.mixtures import DATA, FREE, MIXTURE, ORDERED, Y, sample, summarised

from gibbous.cli import main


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
        (MIXTURE % FREE, DATA | {"conc": [1, 2, 3]}, None),
        (MIXTURE % FREE, DATA | {"z": np.r_[1, 2, np.full(len(Y) - 2, np.nan)]}, None),
        (MIXTURE % FREE.replace("(0,", "(k,"), DATA, None),
        *((MIXTURE % x, DATA, {"m": [0]} if k == "sort" else None) for k, x in ORDERED.items()),
        (MIXTURE % ORDERED["sort"].replace("(0,", "(k,"), DATA, None),
    ],
)
def test_only_exchangeable_components_are_recorded(text, data, axes):
    attributes = sample(text, data, draws=5, warmup=5, chains=1).attrs
    found = [x["components"]["axes"] for x in json.loads(attributes.get("exchangeable", "[]"))]
    assert found == ([axes] if axes else [])


SCALARS = """model {
  for (i in 1:N) { g[i] ~ dbern(w); y[i] ~ dnorm(g[i] * a + (1 - g[i]) * b, 1) }
  w ~ dunif(0, 1); a ~ dunif(-9, 9); b ~ dunif(-9, 9); gap <- a - b
}"""


def test_components_in_separate_arrays_are_matched_up():
    inits = [{"a": -4 * k, "b": 4 * k - 4} for k in (0, 1, 0, 1)]
    monitor = ["a", "b", "w", "gap"]
    fit = sample(SCALARS, {"N": 220, "y": Y[:220]}, chains=4, inits=inits, monitor=monitor)
    table, said = summarised(fit)
    assert "agree up to a permutation" in said and table["relabelled"].all()
    a, b, w, gap = table["mean"][monitor]
    assert np.allclose(sorted([a, b]), [-4, 0], atol=0.1) and gap == pytest.approx(a - b)
    assert w == pytest.approx((90 if a < b else 130) / 220, abs=0.02)
    assert summarised(fit, var_names="b")[0]["mean"]["b"] == b
    fit["posterior"] = fit["posterior"].to_dataset().drop_vars("b")
    assert "rows of a depend on the numbering" in summarised(fit)[1]


def test_two_components_of_three_are_matched_up():
    means = FREE.replace("(0, 0.1)", "(4 * equals(k, 2), 0.1)")
    inits = [{"mu": mu} for mu in ([-4, 4, 0], [0, 4, -4])]
    fit = sample(MIXTURE % means, chains=2, inits=inits, monitor=["mu", "z"])
    table, said = summarised(fit)
    assert "The 2 components" in said and "agree up to a permutation" in said
    assert np.allclose(table["mean"][["mu[1]", "mu[2]", "mu[3]"]], [-4, 4, 0], atol=0.3)
    assert np.allclose(table["50%"][[f"z[{k}]" for k in (1, 155, 300)]], [1, 3, 2])


def test_the_record_of_an_earlier_version_is_read(fit):
    (record,) = json.loads(fit.attrs["exchangeable"])
    fields = {x: record["components"][x] for x in ("count", "labels", "axes", "shares", "ordered")}
    older = fit.copy()
    older.attrs["exchangeable"] = json.dumps([record | {"components": fields}])
    assert summarised(older)[0].equals(summarised(fit)[0])


def test_the_command_line_says_so_and_the_file_remembers(tmp_path):
    model, data, out = (tmp_path / name for name in ("m.bug", "d.json", "fit.nc"))
    model.write_text(TWO % (BINARY, "p ~ dbeta(2, 2)"))
    data.write_text(json.dumps({"N": 220, "y": Y[:220].tolist()}))
    words = f"sample {model} --data {data} -o {out} --monitor mu,p --seed 1 --method textbook"
    result = CliRunner().invoke(main, words.split())
    assert "agree up to a permutation" in result.output and "relabelled" in result.output
    with xr.open_datatree(out) as saved:
        assert summarised(saved)[0]["mean"]["p"] == pytest.approx(130 / 220, abs=0.03)
