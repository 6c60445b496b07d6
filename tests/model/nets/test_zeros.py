"""Propagation, search and the proof of reachability, against brute force."""

import itertools

import networkx as nx
import numpy as np
import pytest

from gibbous.model.nets.potentials import PotentialTable, product
from gibbous.model.nets.zeros import Impossible, Zeros
from gibbous.model.sparse.orders import best_order, greedy_order, overlapping_orders

pytestmark = pytest.mark.quick


def random_constraints(seed):
    rng = np.random.default_rng(seed)
    counts, potentials = rng.integers(2, 4, 5).tolist(), []
    for _ in range(rng.integers(2, 8)):
        scope = tuple(rng.permutation(5)[: rng.integers(2, 4)].tolist())
        is_zero = rng.random([counts[v] for v in scope]) < rng.uniform(0.1, 0.5)
        potentials.append(PotentialTable(scope, np.where(is_zero, -np.inf, 0.0)))
    return counts, potentials, product(potentials, range(5), counts) == 0


def parts(possible, moves):
    """How many sets of states there are that the moves cannot leave."""
    states = [*map(tuple, np.argwhere(possible).tolist())]
    graph = nx.empty_graph(states)
    for k, moved in enumerate(moves):
        graph.add_edges_from(
            (state, (k, tuple(x for v, x in enumerate(state) if v not in moved)))
            for state in states
        )
    return nx.number_connected_components(graph)


def test_search_finds_a_state_just_when_there_is_one():
    outcomes = set()
    for seed in range(300):
        counts, potentials, possible = random_constraints(seed)
        try:
            state = Zeros(counts, potentials).possible_state(np.random.default_rng(seed))
            assert possible[tuple(state)]
        except Impossible:
            assert not possible.any()
        outcomes.add(possible.any())
    assert len(outcomes) == 2


def test_search_refutes_what_propagation_cannot():
    differ = np.where(np.eye(4), -np.inf, 0)
    zeros = Zeros([4] * 5, [PotentialTable(x, differ) for x in itertools.combinations(range(5), 2)])
    with pytest.raises(Impossible):
        zeros.possible_state(np.random.default_rng(0))


def test_tied_groups_and_single_moves_reach_every_state():
    needed = cleared = 0
    for seed in range(300):
        counts, potentials, possible = random_constraints(seed)
        if possible.any():
            groups, singles = Zeros(counts, potentials).tied_groups(), [[v] for v in range(5)]
            assert parts(possible, singles + groups) == 1
            needed += parts(possible, singles) > 1
            cleared += not groups
    assert needed > 20
    assert cleared > 20


def grid(side):
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side))
    return dict.fromkeys(graph, 2), list(graph.edges)


def test_more_trials_find_an_order_no_worse():
    counts, scopes = grid(14)
    first, best = greedy_order(counts, scopes, 1 << 40), best_order(counts, scopes, 1 << 40)
    assert sorted(best.variables) == list(counts)
    assert best.entries < first.entries


def test_overlapping_blocks_hold_everything():
    counts, scopes = grid(12)
    orders = overlapping_orders(counts, scopes, 16, 2)
    assert {v for order in orders for v in order} == set(counts)
    assert len(counts) / 2 < len(orders[0]) < len(counts)
