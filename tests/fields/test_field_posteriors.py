"""Small fields against the enumeration of all their states, and large ones against closed forms.

Errors and false alarms are as in `oracles`.
"""

import itertools

import networkx as nx
import numpy as np
import pytest
from scipy import special
from support.oracles import LIMIT, assert_moments, run, samplers

import gibbous as gb
from gibbous import dist, fields

# With a loop, an edge that comes three times in two directions, and the isolated site 5.
EDGES = np.array([(0, 1), (1, 0), (0, 1), (1, 2), (2, 2), (2, 3), (3, 0), (3, 4), (6, 7), (4, 8)])
SITES, (A, B) = fields.graph(EDGES, size=9), EDGES.T
COUPLING = np.array([0.3, 0.2, -0.1, 0.6, 0.9, -0.5, 0.4, 0.7, -0.8, 0.3])
FIELD = np.linspace(-0.4, 0.5, 9)
Y = np.array([0.8, np.nan, -0.3, 1.4, 0.1, np.nan, -1.0, np.nan, 0.5])


def likelihood(states):
    return -np.nansum((Y - states) ** 2, axis=1) / 2


def spins(m):
    s = fields.ising(m, "s", SITES, coupling=COUPLING, field=FIELD)
    m.random("y", dist.Normal(mean=s, sd=1), observed=Y)
    return (-1, 1), lambda s: s[:, A] * s[:, B] @ COUPLING + s @ FIELD + likelihood(s)


def clamped_spins(m):
    given = np.array([1, *[np.nan] * 5, -1, np.nan, np.nan])
    fields.ising(m, "s", SITES, coupling=0.4, observed=given)

    def log_density(s):
        return np.where((s[:, [0, 6]] == [1, -1]).all(1), 0.4 * (s[:, A] * s[:, B]).sum(1), -np.inf)

    return (-1, 1), log_density


def zeros_and_ones(m):
    s = m.random("s", dist.Flat(lower=0, upper=1, integer=True), shape=9)
    m.factor("pairs", COUPLING * s[A] * s[B])
    return (0, 1), lambda s: s[:, A] * s[:, B] @ COUPLING


def labels(m):
    s = fields.potts(m, "s", SITES, states=3, coupling=COUPLING)
    m.random("y", dist.Normal(mean=s, sd=1), observed=Y)
    return (0, 1, 2), lambda s: (s[:, A] == s[:, B]) @ COUPLING + likelihood(s)


def slices_of_a_grid(m):
    s = m.random("s", dist.Spin(), shape=(3, 3))
    m.factor("down", 0.5 * s[1:] * s[:-1])
    m.factor("across", -0.3 * s[:, 1:] * s[:, :-1])
    m.factor("corner", s[0, 0])

    def log_density(s):
        s = s.reshape(-1, 3, 3)
        down, across = s[:, 1:] * s[:, :-1], s[:, :, 1:] * s[:, :, :-1]
        return 0.5 * down.sum((1, 2)) - 0.3 * across.sum((1, 2)) + s[:, 0, 0]

    return (-1, 1), log_density


def torus(m):
    fields.ising(m, "s", fields.grid((3, 3), periodic=True), coupling=0.2, field=[0.2, 0, -0.1])
    a, b = np.array(nx.convert_node_labels_to_integers(nx.grid_2d_graph(3, 3, True)).edges).T
    return (-1, 1), lambda s: 0.2 * (s[:, a] * s[:, b]).sum(1) + s @ np.tile([0.2, 0, -0.1], 3)


def worst_error(sampler, values, log_density):
    """In standard errors, over the chance of each value at each site and of each pair agreeing."""

    def events(s):
        agree = (s[..., a] == s[..., b] for a, b in itertools.combinations(range(9), 2))
        return np.dstack([*agree, *(s == value for value in values)])

    states = np.array(list(itertools.product(values, repeat=9)))
    exact = special.softmax(log_density(states)) @ events(states[None])[0]
    found = events(run(sampler, 1000, monitor="s")["s"].reshape(64, -1, 9)).mean(axis=1)
    return (abs(found.mean(axis=0) - exact) / (found.std(axis=0, ddof=1) / 8 + 1e-9)).max()


@pytest.mark.parametrize(
    "define", [spins, clamped_spins, zeros_and_ones, labels, slices_of_a_grid, torus]
)
def test_a_small_field_matches_enumeration(define):
    exact = define(m := gb.Builder())
    for sampler in samplers(m.build()):
        assert worst_error(sampler, *exact) < LIMIT


@pytest.mark.parametrize("define", [spins, clamped_spins, labels])
def test_so_do_the_paths_of_large_fields(define, use_heuristics):
    use_heuristics(min_rows_to_unroll=1, staggered_rows=4, skipped_rules=("variable elimination",))
    exact = define(m := gb.Builder())
    sampler = m.build().compile()
    assert sampler.plan.updates[0].is_staggered
    assert worst_error(sampler, *exact) < LIMIT


def test_an_edge_that_is_lost_would_be_seen():
    values, log_density = spins(m := gb.Builder())
    sampler = m.build().compile("textbook")
    assert worst_error(sampler, values, lambda s: log_density(s) + 0.1 * s[:, 0] * s[:, 1]) > LIMIT


@pytest.mark.parametrize(("coupling", "energy"), [(0.3, -0.704499), (0.6, -1.909086)])
def test_the_energy_of_a_large_torus_is_onsagers(coupling, energy):
    """The size of the torus changes it by under 1e-6."""
    sites = fields.grid((40, 40), periodic=True)
    s = fields.ising(m := gb.Builder(), "s", sites, coupling=coupling)
    m.deterministic("energy", -(s[sites.ends[0]] * s[sites.ends[1]]).sum() / sites.size)
    found = run(m.build().compile(), monitor="energy", inits={"s": np.ones((40, 40))})["energy"]
    error = found.mean(axis=1).std(ddof=1) / 8
    assert abs(found.mean() - energy) < LIMIT * error < 0.003


@pytest.mark.parametrize("shrinkage", [0, 0.5])
def test_a_gaussian_field_and_its_precision_match_quadrature(shrinkage):
    m, weights, y = gb.Builder(), abs(COUPLING), np.where(np.arange(9) == 5, 0.3, Y)
    tau = m.random("tau", dist.Gamma(shape=4, rate=2))
    x = fields.gaussian(m, "x", SITES, precision=tau, weights=weights, shrinkage=shrinkage)
    m.random("y", dist.Normal(mean=x, sd=1), observed=y)

    differences, taus = np.eye(9)[A] - np.eye(9)[B], np.linspace(0.005, 20, 2000)
    structure = differences.T * weights @ differences + shrinkage * np.eye(9)
    covariances = np.linalg.inv(taus[:, None, None] * structure + np.diag(~np.isnan(y)))
    means = covariances @ np.nan_to_num(y)
    log_prior = (3 + np.linalg.matrix_rank(structure) / 2) * np.log(taus) - 2 * taus
    evidence = np.linalg.slogdet(covariances)[1] + means @ np.nan_to_num(y)
    chances = special.softmax(log_prior + evidence / 2)
    sds = np.sqrt(chances @ (means**2 + covariances.diagonal(0, 1, 2)) - (chances @ means) ** 2)

    plans = samplers(m.build())
    assert "Gaussian block" in str(plans[-1].plan)
    for found in map(run, plans):
        mean = chances @ taus
        assert_moments(found["tau"], mean, np.sqrt(chances @ taus**2 - mean**2))
        for k in range(9):
            assert_moments(found["x"][..., k], (chances @ means)[k], sds[k], f"x[{k}]")
