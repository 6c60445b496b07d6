"""Verdicts against the joint distributions of random small networks, and paths against networkx."""

import itertools
import re

import networkx as nx
import numpy as np
import pytest

from gibbous.api.graph import Graph
from gibbous.errors import GibbousError

SIZE = 6


def random_parents(rng):
    return [[p for p in range(node) if rng.random() < 0.4] for node in range(SIZE)]


def product(tables):
    """Of (table, its axes) pairs, with an axis for each node."""
    return np.einsum(*itertools.chain(*tables), range(SIZE))


def conditional(rng, parents):
    chance = rng.uniform(0.05, 0.95, (2,) * len(parents))
    return np.stack([chance, 1 - chance], axis=-1)


def are_independent(joint, a, b, given):
    def margin(*kept):
        return joint.sum(axis=tuple(set(range(SIZE)).difference(*kept)), keepdims=True)

    gap = margin(a, b, given) * margin(given) - margin(a, given) * margin(b, given)
    return np.abs(gap).max() < 1e-14


def questions(rng, count):
    for _ in range(count):
        order = rng.permutation(SIZE).tolist()
        first, second = rng.choice([1, 1, 2], 2)
        rest = [node for node in order[first + second :] if rng.random() < 0.5]
        yield order[:first], order[first : first + second], rest


def ask(graph, question):
    return graph.independent(*([f"v{node}" for node in nodes] for nodes in question))


def text_of(parents, edge):
    edges = [f"v{p} {edge} v{node}" for node, found in enumerate(parents) for p in found]
    return "; ".join([*edges, *(f"v{node}" for node in range(SIZE))])


@pytest.mark.parametrize("seed", range(12))
def test_directed_verdicts_paths_and_algebra(seed):
    rng = np.random.default_rng(seed)
    parents = random_parents(rng)
    joint = product((conditional(rng, p), [*p, node]) for node, p in enumerate(parents))
    graph = Graph(text_of(parents, "->"))
    skeleton = nx.Graph(dict(enumerate(parents)))
    for a, b, given in questions(rng, 25):
        answer = ask(graph, (a, b, given))
        assert bool(answer) == are_independent(joint, a, b, given)
        assert bool(answer) == ("This splits" in str(answer.algebra()))
        shown = " ".join(str(answer).split())
        paths = re.findall(r"\d\. (v[^.]*) is (open|blocked)", shown)
        assert any(state == "open" for _, state in paths) != bool(answer)
        every = [p for start in a for p in nx.all_simple_paths(skeleton, start, b)]
        expected = {tuple(p) for p in every if not set(p[1:-1]) & {*a, *b}}
        listed = {tuple(map(int, re.findall(r"\d", path))) for path, _ in paths}
        assert listed <= expected
        assert ("further paths" in shown) == (listed != expected)


@pytest.mark.parametrize("seed", range(6))
def test_undirected_verdicts(seed):
    rng = np.random.default_rng(seed)
    parents = random_parents(rng)
    scopes = [[p, node] for node, found in enumerate(parents) for p in found]
    scopes += [[node] for node in range(SIZE)]
    joint = product((rng.uniform(0.2, 1, (2,) * len(scope)), scope) for scope in scopes)
    by_factors = Graph.from_factors([f"v{node}" for node in scope] for scope in scopes)
    for graph in (Graph(text_of(parents, "--")), by_factors):
        for question in questions(rng, 15):
            answer = ask(graph, question)
            assert bool(answer) == are_independent(joint / joint.sum(), *question)
            assert bool(answer) == ("This splits" in str(answer.algebra()))


@pytest.mark.parametrize("seed", range(12))
def test_deterministic_nodes(seed, bugs_graph):
    """The verdict is true exactly when the independence holds for each of many sets of tables."""
    rng = np.random.default_rng(seed)
    parents = random_parents(rng)
    computed = [bool(found) and rng.random() < 0.45 for found in parents]
    lines = []
    for node, found in enumerate(parents):
        value = " + ".join(["0", *(f"v{p}" for p in found)])
        lines.append(f"v{node} <- {value}" if computed[node] else f"v{node} ~ dnorm({value}, 1)")
    graph = bugs_graph("\n".join(lines))

    def table(node):
        if not computed[node]:
            return rng.dirichlet(np.ones(3), (3,) * len(parents[node]))
        return np.eye(3)[rng.integers(3, size=(3,) * len(parents[node]))]

    joints = [product((table(n), [*p, n]) for n, p in enumerate(parents)) for _ in range(120)]
    for question in questions(rng, 20):
        answer = ask(graph, question)
        assert bool(answer) == all(are_independent(joint, *question) for joint in joints)
        assert bool(answer) != ("does not split" in str(answer.algebra()))


@pytest.mark.parametrize("seed", range(6))
def test_blankets_are_the_neighbours_in_the_moral_graph(seed):
    graph = Graph(text_of(random_parents(np.random.default_rng(seed)), "->"))
    directed = nx.empty_graph(graph.nodes, nx.DiGraph)
    directed.add_edges_from(graph.edges)
    for node, neighbours in nx.moral_graph(directed).adjacency():
        assert graph.markov_blanket(node) == set(neighbours)
    for node, others, given in graph.local_independences():
        assert set(others) == set(directed) - nx.descendants(directed, node) - {node, *given}
        assert graph.independent(node, others, given)


def test_a_graph_with_2_to_the_1000_paths_lists_a_few():
    graph = Graph("; ".join(f"n{k} -> a{k}, b{k} -> n{k + 1}" for k in range(1000)))
    blocked, passable = graph.independent("n0", "n1000", "n500"), graph.independent("n0", "n1000")
    assert blocked
    assert "n500 is the middle of a chain and is given" in str(blocked)
    assert len(passable.open_path) == 2001
    for answer in (blocked, passable, graph.independent("n0", "n20")):
        assert "further paths are not listed" in str(answer)
        assert len(str(answer)) < 3000
    with pytest.raises(GibbousError, match="argues by paths"):
        passable.algebra()
    assert "all other factors sum to 1" in " ".join(
        str(graph.independent("a0", "b0", "n0").algebra()).split()
    )


def test_the_open_path_is_shown_however_many_shorter_ones_are_blocked():
    given = [f"m{k}" for k in range(30)]
    graph = Graph(f"a -> {', '.join(given)} -> b; a -> c -> d -> e -> b")
    assert "1. a -> c -> d -> e -> b is open" in str(graph.independent("a", "b", given))
