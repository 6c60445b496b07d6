"""Sites, graphs and explanations of fields, their faults, and the cost of planning a large one."""

import warnings

import networkx as nx
import numpy as np
import pytest
from scipy import special

import gibbous as gb
from gibbous import dist, fields
from gibbous.derive.discrete import labels
from gibbous.model.sparse import sparsity
from gibbous.model.sparse.elimination import TooWide
from gibbous.model.sparse.minors import minor


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("shape", [(1,), (5,), (2, 4), (3, 1), (3, 4, 2)], ids=str)
def test_a_grid_has_the_edges_of_networkx(shape, periodic):
    sites = fields.grid(shape, periodic=periodic)
    expected = [(a, b) for a, b in nx.grid_graph(shape[::-1], periodic).edges if a != b]
    ends = (np.transpose(end).tolist() for end in sites.ends)
    found = sorted(sorted(pair) for pair in zip(*ends, strict=True))
    assert found == sorted(sorted(np.reshape(x, (2, -1)).tolist()) for x in expected)


def test_a_networkx_graph_gives_labels_and_weights():
    towns = nx.MultiGraph([("Ayr", "Oban", {"road": 2}), ("Ayr", "Oban", {"road": 1})])
    towns.add_node("Wick")
    fields.ising(m := gb.Builder(), "s", fields.graph(towns, weight="road"), coupling=0.1)
    model = m.build()
    rise = model.log_density({"s": [1, 1, 1]}) - model.log_density({"s": [1, -1, -1]})
    assert rise == pytest.approx(2 * 0.3)
    assert list(gb.summary(model.sample(10, seed=1)).index) == ["s[Ayr]", "s[Oban]", "s[Wick]"]


@pytest.fixture(scope="module")
def picture():
    m = gb.Builder()
    s = fields.ising(m, "s", fields.grid((3, 4)), coupling=0.4)
    signal = m.deterministic("signal", m.random("size", dist.Exponential(rate=1)) * s)
    m.random("y", dist.Normal(mean=signal, sd=1), observed=np.ones((3, 4)))
    return m.build()


def test_the_graph_is_undirected(picture):
    graph, around = picture.graph, {"s[0,1]", "s[1,0]", "s[1,2]", "s[2,1]", "y[1,1]", "size"}
    assert set(graph.nodes) == {"s", "size", "y"}
    assert graph.markov_blanket("s[1,1]") == around
    assert graph.independent("s[1,1]", "s[2,3]", given=around)
    assert not graph.independent("s[1,1]", "s[2,3]", given=around - {"s[2,1]"})
    assert not graph.independent("s[0,0]", "s[2,3]")  # As they would be, if factors were children.
    assert "s_pairs(s[" in str(graph.factorization())
    with pytest.raises(gb.GibbousError, match=r"signal\[0,0\] is not random"):
        graph.independent("signal[0,0]", "size")


def test_the_graph_sees_through_a_recursion_and_keeps_a_vector_whole():
    m = gb.Builder()
    x, total = m.random("x", dist.Spin(), shape=6), m.array("total", shape=5)
    total[0], total[1:] = x[0], total[:-1] + x[1:5]
    m.factor("tilt", total[4] ** 2 * m.random("w", dist.Dirichlet(concentration=np.ones(2)))[0])
    graph = m.build().graph
    assert graph.markov_blanket("x[0]") == {"x[1]", "x[2]", "x[3]", "x[4]", "w[0]"}
    assert graph.markov_blanket("w[1]") == {"w[0]"}


def test_a_spin_is_explained(picture):
    conditional, s = picture.conditional("s[0,1]"), np.ones((3, 4))
    assert conditional.support == "-1 or 1"
    chances = conditional.at({"s": s, "size": 0.5}).pmf([-1, 0, 1])
    assert chances == pytest.approx([special.expit(-3.4), 0, special.expit(3.4)])
    assert "child" not in str(conditional.derivation())
    assert "in turn" in str(picture.pseudocode())


@pytest.mark.parametrize("is_observed", [False, True])
def test_an_unknown_coupling_is_not_passed_in_silence(is_observed):
    m = gb.Builder()
    coupling = m.random("J", dist.Normal(mean=0, sd=1))
    with pytest.raises(gb.GibbousError, match="normalising constant"):
        fields.ising(m, "s", fields.grid(5), coupling=coupling)
    s = m.random("s", dist.Spin(), shape=5, observed=np.ones(5) if is_observed else None)
    m.factor("pairs", coupling * s[1:] * s[:-1])
    with pytest.warns(gb.GibbousWarning, match="by the unknown J"):
        m.build()
    m.factor("normaliser", -4 * np.log(np.cosh(coupling)))
    with warnings.catch_warnings(action="error"):
        m.build()


LINE = fields.grid(3)
FAULTS = {
    "not the shape of a grid": lambda m: fields.grid((4, 0)),
    "20,000,000,000 sites or edges": lambda m: fields.grid((10**5, 10**5)),
    r"the shape \(3, 3\)": lambda m: fields.graph(np.eye(3)),
    "edge 1 ends at -1": lambda m: fields.graph([(0, 1), (1, -1)]),
    "edge 0 ends at 3": lambda m: fields.graph([(0, 3)], size=3),
    "edge 0 ends at 0.5": lambda m: fields.graph([(0, 0.5)]),
    "0 sites": lambda m: fields.graph([]),
    "is directed": lambda m: fields.graph(nx.DiGraph([(0, 1)])),
    "has no 'road'": lambda m: fields.graph(nx.path_graph(3), weight="road"),
    r"coupling has the shape \(3,\)": lambda m: fields.ising(m, "s", LINE, coupling=[1, 2, 3]),
    "not finite": lambda m: fields.ising(m, "s", LINE, coupling=np.inf),
    "must be -1 or 1": lambda m: fields.ising(m, "s", LINE, coupling=1, observed=[1, 0, np.nan]),
    "states is 1": lambda m: fields.potts(m, "s", LINE, states=1, coupling=1),
    "negative": lambda m: fields.gaussian(m, "s", LINE, precision=1, weights=-1),
    "one positive number": lambda m: fields.gaussian(m, "s", LINE, precision=0),
    "observations have the shape": lambda m: fields.gaussian(
        m, "s", LINE, precision=1, observed=[1]
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_named_at_the_users_line(message):
    with pytest.raises(gb.GibbousError, match=message) as caught:
        FAULTS[message](m := gb.Builder())
        m.build()
    assert "test_field_structure.py" in str(caught.value)


def test_a_large_field_is_found_too_wide_without_ordering_its_sites(monkeypatch):
    sizes, eliminate = [], labels.eliminate
    monkeypatch.setattr(
        labels, "eliminate", lambda counts, *x: sizes.append(len(counts)) or eliminate(counts, *x)
    )
    fields.ising(m := gb.Builder(), "s", fields.grid((80, 80)), coupling=0.3)
    assert [x.method for x in m.build().compile().plan.updates] == ["enumeration"]
    assert 0 < max(sizes) <= 400


def test_a_minor_of_a_long_strip_is_narrow_and_that_of_a_square_is_not():
    strip, square = fields.grid((3, 1200)), fields.grid((60, 60))
    assert nx.is_planar(nx.Graph(minor(square.size, *square.edges.T, 300).T.tolist()))
    sparsity.refuse_early(strip.size, *strip.edges.T, max_products=3000, regions=300)
    with pytest.raises(TooWide):
        sparsity.refuse_early(square.size, *square.edges.T, max_products=3000, regions=300)
