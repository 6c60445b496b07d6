"""Questions about plates and elements of BUGS models."""

import itertools

import numpy as np
import pytest

from gibbous.api.graph import Graph
from gibbous.errors import GibbousError

pytestmark = pytest.mark.quick

PUMPS = """
for (i in 1:N) {
  theta[i] ~ dgamma(alpha, beta)
  lambda[i] <- theta[i] * t[i]
  x[i] ~ dpois(lambda[i])
}
beta ~ dgamma(1, 1)"""
PUMPS_DATA = {"N": 3, "alpha": 1, "t": [1, 2, 3], "x": [5, 1, 5]}
SERIES = """
x[1] ~ dnorm(0, 1)
for (t in 2:T) { x[t] ~ dnorm(phi * x[t - 1], 1) }
for (t in 1:T) { y[t] ~ dnorm(x[t], 1) }
phi ~ dunif(0, 1)"""
MIXTURE = """
for (k in 1:2) { mu[k] ~ dnorm(0, 1) }
for (i in 1:N) { z[i] ~ dcat(w[]); y[i] ~ dnorm(mu[z[i]], 1) }"""
VECTORS = """
s ~ dnorm(0, 1)
for (j in 1:2) { m[j] <- s }
for (i in 1:N) {
  b[i, 1:2] ~ dmnorm(m[], P[, ])
  c[i, 1:2] <- 2 * b[i, ]
  u[i] ~ dnorm(c[i, 1], 1)
  v[i] ~ dnorm(c[i, 2], 1)
}"""
FEEDBACK = """
a[1] ~ dnorm(0, 1)
for (t in 1:T) { b[t] ~ dnorm(a[t], 1) }
for (t in 2:T) { a[t] ~ dnorm(b[t - 1], 1) }"""
MOVING_AVERAGE = """
for (t in 1:T) { e[t] ~ dnorm(0, 1) }
for (t in 2:T) { m[t] <- e[t] + e[t - 1]; y[t] ~ dnorm(m[t], 1) }
total ~ dnorm(sum(e[1:2]), 1)"""


@pytest.mark.parametrize("data", [PUMPS_DATA, None])
def test_pumps(bugs_graph, data):
    graph = bugs_graph(PUMPS, data, observed=["x"])
    assert graph.nodes == ("beta", "theta", "lambda", "x")
    assert graph.markov_blanket("beta") == {"theta"}
    assert graph.markov_blanket("theta") == {"beta", "x"}
    assert graph.markov_blanket("theta[i]") == {"beta", "x[i]"}
    assert graph.markov_blanket("theta[ 3 ]") == {"beta", "x[3]"}
    for one, other in (("1", "2"), ("i", "j"), ("i", "-i")):
        assert graph.independent(f"theta[{one}]", f"theta[{other}]", given=["beta", "x", "t"])
        assert not graph.independent(f"theta[{one}]", f"theta[{other}]")
    assert graph.independent("x", "beta", given="theta")
    assert graph.independent("x[1]", "beta", given="lambda[1]")
    assert not graph.independent("x[1]", "beta", given="theta[2:3]")
    assert "one value for λ" in " ".join(str(graph.independent("lambda", "x", "theta")).split())
    assert "Π_{i=1..N} p(θ[i] | β)" in str(graph.factorization())
    assert "θ[i] ⊥ θ[-i], x[-i] | β" in str(graph.local_independences())
    dot = graph.draw().dot
    assert dot.count("subgraph") == 1
    assert [row.split('"')[1] for row in dot.splitlines() if "#c8c8c8" in row] == ["x[i]"]


@pytest.mark.parametrize("data", [{"T": 6, "y": np.zeros(6)}, None])
def test_a_recursion_is_not_a_cycle(bugs_graph, data):
    graph = bugs_graph(SERIES, data)
    assert graph.markov_blanket("x[t]") == {"phi", "x[t-1]", "x[t+1]", "y[t]"}
    assert graph.markov_blanket("x[1]") == {"phi", "x[2]", "y[1]"}
    assert graph.independent("x[<t]", "x[>t]", given="x[t], phi")
    assert graph.independent("y[2]", "y[5]", given="x[3], phi")
    assert not graph.independent("x[t-1]", "x[t+1]", given="x[t]")
    assert graph.independent("x[1]", "phi")
    assert ("x[t]", ("x[<t-1]", "y[<t]"), ("phi", "x[t-1]")) in graph.local_independences()


def test_an_index_that_is_random_may_be_any_even_when_it_is_observed(bugs_graph):
    graph = bugs_graph(MIXTURE, {"N": 2, "w": [0.5, 0.5], "y": [0, 1], "z": [1, 2]})
    assert graph.markov_blanket("mu[k]") == {"mu[-k]", "y", "z"}
    assert graph.markov_blanket("z[1]") == {"y[1]", "mu[1]", "mu[2]"}
    assert graph.independent("mu[1]", "mu[2]")
    assert not graph.independent("mu[1]", "mu[2]", given="y[1]")


def test_an_index_that_is_data_is_followed(bugs_graph):
    text = "for (k in 1:2) { a[k] ~ dnorm(0, 1) }\nfor (i in 1:3) { y[i] ~ dnorm(a[g[i]], 1) }"
    graph = bugs_graph(text, {"g": [1, 2, 1]})
    assert graph.markov_blanket("a[1]") == {"y[1]", "y[3]"}
    assert graph.independent("y[1]", "y[2]")
    assert not bugs_graph(text).independent("y[1]", "y[2]")


def test_a_function_of_an_observation_keeps_its_edge(bugs_graph):
    text = "u ~ dbern(0.5)\n k <- u + 1\n w <- 2 * u\n v ~ dnorm(m[k], 1)\n r ~ dnorm(w, 1)"
    graph = bugs_graph(text, {"u": 1, "m": [0, 1]})
    assert graph.markov_blanket("u") == {"v", "r"}
    assert graph.independent("v", "r", "u")
    assert not graph.independent("v", "r")


@pytest.mark.parametrize("data", [{}, None])
def test_whole_arrays_are_not_tied_by_an_array_that_they_share(bugs_graph, data):
    text = "for (k in 1:2) { b[k] ~ dnorm(0, 1) }\n u ~ dnorm(b[1], 1)\n v ~ dnorm(b[2], 1)"
    assert bugs_graph(text, data).independent("u", "v")


@pytest.mark.parametrize("data", [{"N": 2, "P": np.eye(2)}, None])
def test_the_elements_of_one_draw_are_tied(bugs_graph, data):
    graph = bugs_graph(VECTORS, data)
    assert not graph.independent("b[1,1]", "b[1,2]", given="s")
    assert not graph.independent("u[i]", "v[i]", given="s")
    assert graph.independent("u[1]", "v[1]", given="b[1,1]")
    assert graph.independent("b[1,]", "b[2,]", given="s")
    assert graph.markov_blanket("b[1,1]").roles == {
        "parents": {"s"},
        "drawn with it": {"b[1,2]" if data else "b[1,>1]"},
        "children": {"u[1]"},
    }


def test_two_letters_along_one_index_are_said_to_differ(bugs_graph):
    graph = bugs_graph(
        "for (i in 1:N) { a[i] ~ dnorm(0, 1)\n for (j in 1:N) { y[i, j] ~ dnorm(a[i] - a[j], 1) } }"
    )
    assert graph.markov_blanket("y[i,j]") == {"a[i]", "a[j]"}
    assert "Here i and j differ." in str(graph.markov_blanket("y[i,j]"))
    assert "Here i and j differ." in " ".join(str(graph.independent("a[i]", "a[j]")).split())
    assert not graph.independent("a[i]", "a[j]", given="y[j,i]")


def test_plates_that_feed_each_other(bugs_graph):
    graph = bugs_graph(FEEDBACK)
    assert graph.markov_blanket("b[t]") == {"a[t]", "a[t+1]"}
    assert all(f"a {arrow} b is open" in str(graph.independent("a", "b")) for arrow in ("->", "<-"))
    with pytest.raises(GibbousError, match="feed each other"):
        graph.independent("a", "b").algebra()


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        (SERIES, "x[{t}], phi -> x[{next}]; x[{t}] -> y[{t}]; x[{next}] -> y[{next}]"),
        (FEEDBACK, "a[{t}] -> b[{t}] -> a[{next}] -> b[{next}]"),
        (MOVING_AVERAGE, "e[{t}], e[{next}] -> y[{next}]; e[1], e[2] -> total"),
    ],
    ids=["series", "feedback", "moving average"],
)
def test_elements_and_plates_against_the_graph_written_out(bugs_graph, text, edges):
    """With data the verdict is exact. One that uses letters must hold for all their values."""
    length, rng = 6, np.random.default_rng(0)
    written = Graph("; ".join(edges.format(t=t, next=t + 1) for t in range(1, length)))
    bound, unbound = bugs_graph(text, {"T": length}), bugs_graph(text)
    for _ in range(40):
        a, b, *given = rng.choice(written.nodes, rng.integers(2, 6), replace=False)
        expected = bool(written.independent(a, b, given))
        assert bound.independent(a, b, given) == expected
        assert expected or not unbound.independent(a, b, given)
        assert bound.markov_blanket([a]) <= {*written.markov_blanket(a), *bound.nodes}
    arrays = [name for name in bound.nodes if f"{name}[2]" in written.nodes]
    confirmed = 0
    for indices in (["i", "i+1", "i+2"], ["i", "i+1", "j"]):
        names = [f"{array}[{index}]" for array in arrays for index in indices]
        for _ in range(25):
            question = [*rng.choice(names, rng.integers(2, 5), replace=False)]
            question += ["phi"] * ("phi" in bound.nodes)
            if not unbound.independent(question[0], question[1], question[2:]):
                continue
            for i, j in itertools.product((2, 3), range(2, length + 1)):
                values = {"i": i, "i+1": i + 1, "i+2": i + 2, "j": j}
                if j not in (i, i + 1):
                    cells = {f"{x}[{k}]": f"{x}[{v}]" for x in arrays for k, v in values.items()}
                    a, b, *given = (cells.get(name, name) for name in question)
                    assert written.independent(a, b, given)
                    confirmed += 1
    assert confirmed


def test_rows_that_share_a_long_slice_take_linear_space(bugs_graph):
    text = "for (i in 1:N) { c[i] ~ dnorm(0, 1); y[i] ~ dnorm(c[i] - mean(c[]), 1) }"
    graph = bugs_graph(text, {"N": 20_000})
    assert graph.independent("c[1]", "c[2]")
    assert graph.independent("y[1]", "y[2]", given="c")
    assert "c[1] -> c[1:20000] <- c[2] is open" in str(graph.independent("c[1]", "c[2]", "y[7]"))
    blanket = graph.markov_blanket("y[1]")
    assert len(blanket) == 20_000
    assert "(20,000 nodes in all)" in " ".join(str(blanket).split())
    assert len(graph._structure.elements.network.tails) <= 3 * 20_000


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("thetta[1]", "no node thetta\nDid you mean theta?"),
        ("theta[4]", "there is no theta[4]: theta is a vector of 3"),
        ("theta[0]", "a number from 1"),
        ("theta[1,2]", "theta has 1 index"),
        ("beta[1]", "beta has no index"),
        ("theta[__import__('os')]", "cannot read the indices of theta"),
        ("theta[1", "cannot read the indices of theta"),
        ("theta[i:j]", "a range needs an order"),
        ("alpha", "alpha is a constant"),
        ("lambda[2]", "lambda[2] is not random"),
    ],
)
def test_bad_names(bugs_graph, name, message):
    with pytest.raises(GibbousError) as caught:
        bugs_graph(PUMPS, PUMPS_DATA).markov_blanket(name)
    assert message in str(caught.value)


def test_a_cycle_is_found_without_data(bugs_graph):
    with pytest.raises(GibbousError, match=r"line 3: there is a cycle: b -> a -> b"):
        bugs_graph("a ~ dnorm(b, 1)\nb ~ dnorm(a, 1)")


def test_unrolling_needs_data(bugs_graph):
    assert 'label="θ[3]"' in bugs_graph(PUMPS, PUMPS_DATA).draw(unrolled=True).dot
    with pytest.raises(GibbousError, match="Give the model data"):
        bugs_graph(PUMPS).draw(unrolled=True)
