"""Whatever a model that is written in Python tells its user, or is told, counts from 0."""

from pathlib import Path

import numpy as np
import pytest
import sympy
from scipy import stats

import gibbous as gb
from gibbous import dist

Y, GUESS = np.array([0.2, 2.5, 3.1, -0.4]), np.array([0.0, 3.0])
STATE = {"mu": [0.5, 2.0], "P": [[0.9, 0.1], [0.3, 0.7]], "z": [0, 1, 1, 0]}


@pytest.fixture(scope="module")
def model():
    m = gb.Builder()
    state, time = m.plate("state", ["low", "high"]), m.plate("time", 4)
    P = m.random("P", dist.Dirichlet(concentration=1), dims=(state, state))
    mu = m.random("mu", dist.Normal(mean=m.data("guess", GUESS, dims=state), sd=2))
    z = m.array("z", dims=time)
    z[0] = dist.Categorical(weights=[1, 1])
    z[1:] = dist.Categorical(weights=P[z[:-1]])
    m.random("y", dist.Normal(mean=mu[z], sd=1), observed=Y)
    m.deterministic("later", z[1:])
    return m.build()


def test_equations(model):
    assert [line.strip() for line in str(model.equations()).splitlines()] == [
        "Pₛ ~ Dirichlet(concentration = 1),   s = 0, …, n_state - 1",
        "μₛ ~ Normal(mean = guess[s], sd = 2),   s = 0, …, n_state - 1",
        "z₀ ~ Categorical(c1)",
        "zₜ ~ Categorical(P[zₜ₋₁]),   t = 1, …, n_time - 1",
        "yₜ ~ Normal(mean = μ[zₜ], sd = 1),   t = 0, …, n_time - 1",
        "later[i] = zᵢ₊₁,   i = 0, …, n_time - 2",
    ]


def test_a_notebook_shows_any_model_as_maths(model):
    assert r"t = 1, \ldots, {n_{\mathrm{time}}} - 1" in model._repr_markdown_()
    bugs = gb.Model.from_bugs("model { for (i in 1:n) { x[i] ~ dnorm(0, 4) T(0, ) } }", observed=[])
    assert " ".join(str(bugs.equations()).split()) == (
        "xᵢ ~ Normal(mean = 0, precision = 4) truncated to [0, ∞), i = 1, …, n"
    )

    network = gb.Model.from_network(Path(__file__).parents[3] / "examples" / "pond.bif")
    assert r"\mid" in network._repr_markdown_()


def test_the_fit(model):
    fit = model.sample(20, warmup=5, seed=1, inits={"z": [0, 1, 1, 0]}, progress=False)
    draws = fit["posterior"]
    assert (draws["mu"].dims[2:], draws["z"].dims[2:]) == (("state",), ("time",))
    assert set(np.unique(draws["z"])) == {0, 1}
    rows = "P[low,low] mu[high] z[0] z[3] later[0] later[2]"
    assert set(rows.split()) <= set(gb.summary(fit).index)
    with pytest.raises(gb.GibbousError, match=r"z\[3\] = 2 is impossible under Categorical"):
        model.sample(1, inits={"z": [0, 1, 1, 2]})


def test_conditionals(model):
    precision = 0.25 + 2
    expected = stats.norm((0.25 * GUESS[1] + Y[1:3].sum()) / precision, precision**-0.5)
    for name, more in (("mu[1]", {}), ("mu[high]", {}), ("mu[k]", {"k": 1})):
        assert model.conditional(name).at(STATE | more).pdf(2) == pytest.approx(expected.pdf(2))
    weights = np.array(STATE["P"])[:, 1] * stats.norm.pdf(Y[0] - STATE["mu"])
    assert model.conditional("z[0]").at(STATE).pmf([0, 1]) == pytest.approx(weights / sum(weights))
    assert "P[k,z₃] P[z₁,k]" in str(model.conditional("z[2]"))
    assert "zₜ = 0" in str(model.conditional("mu[0]"))
    assert "t = 1, …, n_time - 1" in str(model.conditional("z[t]").derivation())
    assert "μ₀" in str(model.conditional("mu[0]").metropolis_hastings())
    weight = model.conditional("z[2]").parameters["weights"](0)
    assert sympy.IndexedBase("mu")[0] in weight.atoms(sympy.Indexed)
    with pytest.raises(gb.GibbousError, match=r"no ~ statement defines mu\[2\]"):
        model.conditional("mu[2]")


def test_answers_and_updates_in_bugs_text(model):
    law = "dnorm((guess[{}] / 4 + sum(y * (z == 0))) / {q}, {q})"
    right, wrong = (law.format(k, q="(0.25 + sum(z == 0))") for k in (0, 1))
    assert model.check_conditional(f"mu[0] ~ {right}")
    assert not model.check_conditional(f"mu[0] ~ {wrong}")
    assert model.check_conditional("z[3] ~ dcat(P[z[2], ] * exp(-(y[3] - mu)^2 / 2))")
    update = right.replace("== 0", "== k").replace("[0]", "[k]")
    assert "mu[k]" in str(model.compile(updates=f"for (k in 0:1) {{ mu[k] ~ {update} }}").plan)


def test_the_graph(model):
    graph = model.graph
    assert {x for x in graph.markov_blanket("z[0]") if x[0] in "yz"} == {"z[1]", "y[0]"}
    assert graph.independent("z[0]", "z[2:]", given="z[1], P")
    assert graph.independent("z[0:2]", "z[3]", given="z[2], P")
    assert "t=1..n_time-1" in str(graph.factorization())
    with pytest.raises(gb.GibbousError, match="from 0 to 3"):
        graph.markov_blanket("z[4]")


def test_the_exported_script(model):
    names = {"__name__": "script"}
    exec(model.export(), names)
    theirs = names["sample"](1500, 50)["z"].mean(0)
    own = model.sample(seed=1, progress=False)["posterior"]["z"].mean(["chain", "draw"])
    assert theirs == pytest.approx(own.values, abs=0.1)
