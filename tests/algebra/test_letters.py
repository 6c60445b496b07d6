"""What is printed has the user's names and plain letters, never the compiler's own."""

import numpy as np
import pytest

import gibbous as gb
from gibbous import dist

pytestmark = pytest.mark.quick

VECTORS = """model {
  for (g in 1:2) { p[g, 1:3] ~ ddirch(a[]); r[g] ~ dcat(p[g, ]) }
  W[1:2, 1:2] ~ dwish(R, 3)
  m[1:2] ~ dmnorm(j, R)
  z[1:2] ~ dmnorm(m, W)
  v[1:2] ~ dmnorm(j, R); u ~ dpois(exp(v[2]))
  c[1:3] ~ dmulti(a, 4); w ~ dnorm(c[1], 1)
}"""
DATA = {"a": [1, 1, 1], "r": [1, 3], "R": np.eye(2), "j": [0, 0], "z": [1, 2], "v": [1, np.nan]}


def test_a_plan_of_vectors_and_matrices():
    model = gb.Model.from_bugs(VECTORS, DATA | {"u": 2, "w": 1})
    plan = str(model.compile("textbook").plan)
    assert "linear in log(p[g,j])" in plan
    assert "W[j,k]" in plan and "logdet(W[1:2,1:2])" in plan
    assert "v[k] " in plan  # The data have taken j.
    assert not set("#κ′") & set(plan + str(model.pseudocode()))


def test_a_plan_counts_from_zero_in_python():
    m = gb.Builder()
    precision = m.random("W", dist.Wishart(df=3, rate=np.eye(2)))
    m.random("y", dist.MultivariateNormal(precision=precision), observed=[1, 2])
    plan = str(m.build().compile("textbook").plan)
    assert "W[j,k]" in plan and "logdet(W[0:2,0:2])" in plan


@pytest.mark.parametrize(
    ("limit", "shown"),
    [("length(x)", "length(x)"), ("length(A[, 1])", "nrow(A)"), ("dim(A)[2]", "ncol(A)")],
)
def test_the_length_of_an_array_as_a_limit(limit, shown):
    text = f"model {{ m ~ dnorm(0, 1); for (i in 1:{limit}) {{ x[i] ~ dnorm(m, A[i, i]) }} }}"
    model = gb.Model.from_bugs(text, {"x": [1, 2], "A": np.eye(2)})
    assert f'label="i in 1:{shown}"' in model.graph.draw().dot
    assert shown in str(model) and shown in str(model.graph.factorization())
