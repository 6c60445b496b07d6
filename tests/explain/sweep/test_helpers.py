"""Exported scripts, where a small shape puts mass closer to a bound than a double can say."""

import json
import sys

import numpy as np
import pytest
from scipy import integrate

import gibbous as gb
from gibbous.explain.sweep.helpers import helpers

# Each has the statements under `a ~ dunif(0, width)`, the width, and the likelihood of a.
CASES = {
    "a beta draw": ("v ~ dbeta(1, a); y ~ dbern(v)", 0.1, lambda a: 1 / (1 + a)),
    "a gamma draw": ("v ~ dgamma(a, 1); y ~ dbern(0.5); n ~ dpois(v)", 0.004, lambda a: 0.5**a),
    "a Dirichlet draw": ("v[1:2] ~ ddirch(c(a, a)); y ~ dcat(v[])", 0.004, lambda a: 1),
    "a sliced beta": ("v ~ dbeta(1, a); y ~ dbern(v * v)", 0.1, lambda a: 2 / (1 + a) / (2 + a)),
    "a sliced gamma": ("v ~ dgamma(a, 1); y ~ dbern(exp(-v) / 2)", 0.004, lambda a: 0.5**a),
    "a prediction": ("v ~ dbeta(1, a); y ~ dbern(1 - a)", 0.1, lambda a: 1 - a),
}


@pytest.mark.parametrize(
    ("case", "has_data"), [*((x, True) for x in CASES), ("a beta draw", False)]
)
def test_an_unknown_shape_keeps_its_posterior(case, has_data, tmp_path, monkeypatch):
    statements, width, likelihood = CASES[case]
    text = f"model {{ a ~ dunif(0, {width}); {statements} }}"
    data = {"y": 1, "n": 0} if "n ~" in text else {"y": 1}
    start = {"a": width / 2, "v": [0.5, 0.5] if "v[" in text else 0.5}
    (path := tmp_path / "given.json").write_text(json.dumps(data | start))
    monkeypatch.setattr(sys, "argv", ["sampler.py", path])
    model = gb.Model.from_bugs(text, data) if has_data else gb.Model.from_bugs(text, observed=data)
    exec(model.export(), script := {"__name__": "exported"})
    draws = script["sample"](3000, 100)
    mass, moment = (
        integrate.quad(lambda a, k=k: a**k * likelihood(a), 0, width)[0] for k in (0, 1)
    )
    error = draws["a"].reshape(20, -1).mean(1).std(ddof=1) / 20**0.5
    assert abs(draws["a"].mean() - moment / mass) < 4 * error < width / 8
    assert np.isfinite(np.log(draws["v"])).all()


def test_a_posterior_that_needs_the_log_scale_is_refused():
    text = "model { v ~ dgamma(0.001, 1); y ~ dnorm(log(v), 1.0E-6) }"
    with pytest.raises(gb.GibbousError, match="cannot express v, which takes values too extreme"):
        gb.Model.from_bugs(text, {"y": 0}).export()


def test_a_slice_step_between_bounds_of_which_one_is_infinite():
    exec(helpers()["slice_step"] + helpers()["slice_between"], script := {"np": np})
    rng, chain = np.random.default_rng(0), [2.0]
    with np.errstate(all="ignore"):
        for _ in range(2000):
            chain.append(script["slice_between"](rng, lambda x: -x, chain[-1], 1, np.inf))
    assert np.mean(chain) == pytest.approx(2, abs=0.15)
