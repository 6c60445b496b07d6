"""Graphs written as text, and faults in them and in questions."""

import pytest

from gibbous.api.graph import Graph
from gibbous.errors import GibbousError

pytestmark = pytest.mark.quick


def test_forms():
    graph = Graph('# weather\nrain,sprinkler->"wet grass" → y[1,2];; x.1 ← rain\n\nalone')
    assert set(graph.edges) == {
        ("rain", "wet grass"),
        ("sprinkler", "wet grass"),
        ("wet grass", "y[1,2]"),
        ("rain", "x.1"),
    }
    assert graph.markov_blanket("alone") == set()
    assert graph.markov_blanket("y[1,2]") == {"wet grass"}
    assert "no path joins them" in str(graph.independent("alone", "rain"))


def test_undirected_factorization():
    assert str(Graph("a -- b -- c -- a; c -- d").factorization()).endswith("∝ ψ₁(a, b, c) ψ₂(c, d)")
    graph = Graph.from_factors([["x", "z"], ["z"], "z, n"])
    assert str(graph.factorization()) == "p(x, z, n) ∝ ψ₁(x, z) ψ₂(z) ψ₃(z, n)"
    assert graph.markov_blanket("z").roles == {"neighbours": {"x", "n"}}
    assert "x ⊥ n | z" in str(graph.local_independences())


def test_an_error_gives_the_place_the_cause_and_the_cure():
    with pytest.raises(GibbousError) as caught:
        Graph("a -> b -> c\nc -> a")
    assert str(caught.value) == (
        "line 2: there is a cycle: a -> b -> c -> a\n"
        "    c -> a\n"
        "      ^^\n"
        "No node may be its own ancestor. Remove or reverse one of these arrows."
    )


@pytest.mark.parametrize(
    ("text", "place", "message"),
    [
        ("a -> a", "->", "cycle: a -> a"),
        ("a -- a", "--", "joined to itself"),
        ("a ->", "->", "a name must follow ->"),
        ("a -> -> b", "->", "a name must follow ->"),
        ("a, ; b", ",", "a name must follow ,"),
        ("<- b", "<-", "a name must come before <-"),
        ("wet grass -> b", "grass", "nothing joins wet and grass"),
        ("a -> b -- c", "--", "mixes arrows and plain edges"),
        ("a -- b -> c", "->", "mixes arrows and plain edges"),
        ("a <-> b", "<->", "common cause"),
        ("a --> b", "-->", "not a name or an edge"),
        ('a -> "b', '"', "not a name or an edge"),
        ("a -> open('x')", "(", "not a name or an edge"),
    ],
)
def test_bad_text(text, place, message):
    with pytest.raises(GibbousError) as caught:
        Graph(text)
    assert message in str(caught.value)
    assert caught.value.span.text == place
    assert caught.value.cure


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: Graph(" # nothing"), "no nodes"),
        (lambda g: Graph([("a", "b")]), "written as text, not as list"),
        (lambda g: Graph("a -> b", observed="c"), "no node c"),
        (lambda g: Graph.from_factors([[]]), "no factor has a variable"),
        (lambda g: g.markov_blanket("harvets"), "Did you mean harvest?"),
        (lambda g: g.local_independences("rain, snow"), "no node snow"),
        (lambda g: g.independent("rain", "rain"), "rain is on both sides"),
        (lambda g: g.independent("rain", "harvest", "rain"), "rain is asked about and given"),
        (lambda g: g.independent([], "rain"), "one side of the question is empty"),
        (lambda g: g.independent(1, "rain"), "1 is not the name of a node"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(GibbousError) as caught:
        str(call(Graph("rain -> insects -> harvest")))
    assert message in str(caught.value)
    assert caught.value.cure
