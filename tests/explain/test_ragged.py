"""Printed parameters and exported scripts, where the length of one loop depends on another."""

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
