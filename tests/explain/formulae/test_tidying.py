"""Printed parameters and exported scripts, where the length of one loop depends on another."""

import json
import sys

import numpy as np
import pytest
import sympy

import gibbous as gb

GROUPS = "model { for (j in 1:J) { for (i in 1:n[j]) { y[j,i] ~ dpois(t) } }; t ~ dgamma(a, b) }"


def test_unequal_groups_are_counted():
    model = gb.Model.from_bugs(GROUPS, observed="y")
    assert "b + Σⱼ nⱼ" in str(model.conditional("t"))
    assert model.check_conditional("t ~ dgamma(a + sum(y), b + sum(n))")
    assert not model.check_conditional("t ~ dgamma(a + sum(y), b + J * n[1])")


def test_the_script_for_unequal_groups():
    y = np.where(np.arange(9) < np.array([[2], [3], [9]]), 1.0, np.nan)
    model = gb.Model.from_bugs(GROUPS, {"J": 3, "n": [2, 3, 9], "y": y, "a": 1, "b": 1})
    exec(model.export(), script := {"__name__": "exported"})
    assert script["sample"](2000)["t"].mean() == pytest.approx(1, abs=0.03)
    assert model.check_conditional("t ~ dgamma(a + sum(y), b + sum(n))")


@pytest.mark.parametrize(
    ("inner", "count"), [("1:j", 15), ("1:(j-1)", 10), ("j:J", 15), ("1:(j-3)", 3), ("(j+3):J", 3)]
)
def test_triangles_are_counted_even_where_a_range_runs_backwards(inner, count):
    model = gb.Model.from_bugs(GROUPS.replace("1:n[j]", inner), observed="y")
    rate = model.conditional("t").parameters["rate"]
    assert rate.subs({sympy.Symbol("J"): 5, sympy.Symbol("b"): 0}).doit() == count


@pytest.mark.parametrize("data", [None, {"K": 3, "y": 1}])
def test_a_sum_over_part_of_an_array_shows_its_limits(data):
    text = """model {
      for (k in 1:K) { b[k] ~ dnorm(0, t) }; t ~ dexp(1); m ~ dflat(); y ~ dnorm(m + sum(b[1:2]), 1)
    }"""
    model = gb.Model.from_bugs(text, data) if data else gb.Model.from_bugs(text, observed="y")
    assert "Σ[j = 1, …, 2] bⱼ" in str(model.conditional("m"))


def test_sympy_keeps_a_choice_under_its_own_counter():
    text = """model {
      t ~ dgamma(1, 1)
      for (i in 1:2) { c[i] ~ dcat(p[1:3]); y[i] ~ dnorm(sum(x[1:c[i]]), t) }
    }"""
    rate = gb.Model.from_bugs(text, observed="y").conditional("t").parameters["rate"]
    c, x, y = map(sympy.IndexedBase, "cxy")
    assert not {"i", "j"} & set(map(str, rate.free_symbols))
    values = {c[1]: 1, c[2]: 3, x[1]: 1, x[2]: 2, x[3]: 4, y[1]: 0, y[2]: 0}
    assert rate.doit().subs(values) == 1 + (1**2 + 7**2) / sympy.S(2)


def run_without_data(text, given, folder, monkeypatch):
    (path := folder / "given.json").write_text(json.dumps(given))
    monkeypatch.setattr(sys, "argv", ["sampler.py", path])
    exec(gb.Model.from_bugs(text, observed="y").export(), script := {"__name__": "exported"})
    return script["sample"](2000)


def test_a_script_reads_ragged_counts_and_skips_empty_rows(tmp_path, monkeypatch):
    """The last row has no elements, and so is not there."""
    given = {"J": 3, "n": [1, 2, 0], "y": [[4, None], [3, 0]], "a": 1, "b": 1, "t": 1}
    draws = run_without_data(GROUPS, given, tmp_path, monkeypatch)
    assert draws["t"].mean() == pytest.approx(8 / 4, abs=0.08)


def test_a_script_does_not_slice_from_the_end_for_a_backwards_range(tmp_path, monkeypatch):
    given = {"J": 3, "y": [[9, 9], [9, 9], [3, 9]], "a": 1, "b": 1, "t": 1}
    draws = run_without_data(GROUPS.replace("n[j]", "(j-2)"), given, tmp_path, monkeypatch)
    assert draws["t"].mean() == pytest.approx(4 / 2, abs=0.1)


def test_a_script_without_data_cannot_work_out_a_map():
    text = "model { u[1:n] ~ car.proper(m[], w[], adj[], num[], v[], 1, 0.5); y ~ dnorm(u[1], 1) }"
    with pytest.raises(gb.GibbousError, match="a NumPy script cannot express"):
        gb.Model.from_bugs(text, observed="y").export()


def test_offsets_are_marked():
    text = GROUPS.replace("1:n[j]", "o[j]:(o[j+1]-1)").replace("y[j,i]", "y[i]")
    model = gb.Model.from_bugs(text, observed="y")
    assert model.check_conditional("t ~ dgamma(a + sum(y), b + o[J+1] - o[1])")
    assert not model.check_conditional("t ~ dgamma(a + sum(y), b + J)")


def test_a_script_reads_only_the_rows_that_reach_a_column(tmp_path, monkeypatch):
    text = """model {
      for (j in 1:J) { m[j] ~ dnorm(0, 1); for (i in 1:n[j]) { y[j,i] ~ dnorm(m[i], 1) } }
    }"""
    given = {"J": 3, "n": [1, 2, 1], "y": [[1, None], [2, 4], [5, None]], "m": [0, 0, 0]}
    draws = run_without_data(text, given, tmp_path, monkeypatch)
    np.testing.assert_allclose(draws["m"].mean(0), [2, 2, 0], atol=0.1)


def test_a_script_works_out_constants_and_shapes_for_itself(tmp_path, monkeypatch):
    """The longest row is not the last, m is written out, and c needs one of the helpers."""
    text = """model {
      for (j in 1:J) { for (i in 1:n[j]) { c[j,i] <- ilogit(x) } }
      t ~ dgamma(1, 1); for (j in 1:J) { m[j] <- t * c[j,n[j]] }; y ~ dpois(sum(m[]))
    }"""
    draws = run_without_data(
        text, {"J": 2, "n": [3, 1], "x": 0, "y": 3, "t": 1}, tmp_path, monkeypatch
    )
    assert draws["t"].mean() == pytest.approx(4 / 2, abs=0.1)


def test_a_script_with_gaps_in_a_triangle_keeps_its_guards():
    text = """model {
      for (i in 1:3) { u[i] ~ dnorm(0, 1); for (j in 1:(i-1)) { y[i,j] ~ dnorm(u[i] + u[j], 1) } }
    }"""
    y = np.full((3, 2), np.nan)
    y[2, 0] = 3
    exec(gb.Model.from_bugs(text, {"y": y}).export(), script := {"__name__": "exported"})
    np.testing.assert_allclose(script["sample"](2000)["u"].mean(0), [1, 0, 1], atol=0.1)
