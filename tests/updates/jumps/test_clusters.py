"""Cluster moves, with no other update, against the enumeration of all the states of small fields.

Errors and false alarms are as in `oracles`.
"""

import itertools

import numpy as np
import pytest
from scipy import special
from support.jumps import jumps_alone
from support.oracles import LIMIT, model_of, run

import gibbous as gb
from gibbous import dist, fields
from gibbous.plan.planner import plan
from gibbous.updates.jumps import clusters

GRID = fields.grid((3, 3))
A, B = np.array(GRID.edges).T
Y = np.array([0.8, 0.3, -0.3, 1.4, 0.1, 0.6, -1.0, 0.2, 0.5])
NEIGHBOURS = [[*B[k == A], *A[k == B]] for k in range(9)]
LISTS = {
    "a": A + 1,
    "b": B + 1,
    "near": np.concatenate(NEIGHBOURS) + 1,
    "start": np.cumsum([1, *map(len, NEIGHBOURS)]),
    "one": np.ones(12),
    "zero": np.zeros(9),
    "flat": np.ones(3),
    "m": [-0.5, 0.2, 0.9],
    "y": Y,
}


def agreements(s):
    return (s[:, A] == s[:, B]).sum(axis=1)


def fit_of(means):
    return -((Y - means) ** 2).sum(axis=1) / 8


def bugs(text):
    return model_of(text, **{name: x for name, x in LISTS.items() if f"{name}[" in text})


def spins_with_a_field_and_data():
    m, field = gb.Builder(), np.linspace(-0.3, 0.2, 9)
    s = fields.ising(m, "s", fields.graph(GRID.edges), coupling=0.7, field=field)
    m.random("y", dist.Normal(mean=s, sd=2), observed=Y)
    return m.build(), (-1, 1), lambda s: 1.4 * agreements(s) + s @ field + fit_of(s)


def either_sign_with_a_loop_and_a_known_site():
    m, a, b = gb.Builder(), np.r_[A, 2, 1], np.r_[B, 2, 0]
    coupling, given = np.linspace(-0.8, 1.1, 14), np.where(np.arange(9) == 8, -1, np.nan)
    fields.ising(m, "s", np.c_[a, b], coupling=coupling, observed=given)
    return m.build(), (-1, 1), lambda s: s[:, a] * s[:, b] @ coupling - 1e9 * (s[:, 8] == 1)


def potts_with_data():
    m = gb.Builder()
    s = fields.potts(m, "s", fields.graph(GRID.edges), states=3, coupling=1.3)
    m.random("y", dist.Normal(mean=s, sd=2), observed=Y)
    return m.build(), (0, 1, 2), lambda s: 1.3 * agreements(s) + fit_of(s)


def ones_trick():
    model = bugs("""for (i in 1:9) { s[i] ~ dcat(flat[]); y[i] ~ dnorm(m[s[i]], 0.25) }
      for (e in 1:12) { one[e] ~ dbern(exp(1.2 * equals(s[a[e]], s[b[e]])) / 10) }""")
    return model, (1, 2, 3), lambda s: 1.2 * agreements(s) + fit_of(np.take(LISTS["m"], s - 1))


def zeros_trick_over_neighbours():
    model = bugs("""for (i in 1:9) {
        s[i] ~ dbern(0.45); x[i] <- 2 * s[i] - 1
        zero[i] ~ dpois(10 - 0.3 * x[i] * sum(x[near[start[i]:(start[i+1] - 1)]]))
      }""")
    return model, (0, 1), lambda s: 1.2 * agreements(s) + s.sum(axis=1) * special.logit(0.45)


def one_sum_of_sums():
    model = bugs("""for (i in 1:9) {
        s[i] ~ dbern(0.2); around[i] <- sum(s[near[start[i]:(start[i+1] - 1)]])
      }
      total <- inprod(s[], around[]); zero[1] ~ dpois(100 - 0.7 * total)""")
    return model, (0, 1), lambda s: 1.4 * (s[:, A] * s[:, B]).sum(1) - np.log(4) * s.sum(1)


def a_term_in_every_site():
    model = bugs("""for (i in 1:9) { s[i] ~ dbern(0.5) }
      for (e in 1:12) { one[e] ~ dbern(exp(1.2 * (s[a[e]] == s[b[e]]) - 1.2)) }
      y[4] ~ dnorm(mean(s[]), 1)""")
    return model, (0, 1), lambda s: 1.2 * agreements(s) - (Y[3] - s.mean(axis=1)) ** 2 / 2


def a_forbidden_pair():
    """Only single updates move the first two sites, so they start at the one possible state."""
    model = bugs("""for (i in 1:9) { s[i] ~ dbern(0.5) }
      for (e in 1:12) { one[e] ~ dbern(exp(1.2 * (s[a[e]] == s[b[e]]) - 1.2)) }
      zero[1] ~ dbern(1 - s[1] * (1 - s[2]))""")
    return model, (0, 1), lambda s: 1.2 * agreements(s) - 1e9 * (s[:, 0] <= s[:, 1])


def worst_error(sampler, values, log_density, **options):
    """In standard errors, over the chance of each value at each site and of each pair agreeing."""

    def events(s):
        agree = (s[..., a] == s[..., b] for a, b in itertools.combinations(range(9), 2))
        return np.dstack([*agree, *(s == value for value in values)])

    states = np.array(list(itertools.product(values, repeat=9)))
    exact = special.softmax(log_density(states)) @ events(states[None])[0]
    found = events(run(sampler, 600, monitor="s", **options)["s"].reshape(64, -1, 9)).mean(axis=1)
    return (abs(found.mean(axis=0) - exact) / (found.std(axis=0, ddof=1) / 8 + 1e-9)).max()


@pytest.mark.parametrize(
    ("define", "is_exact"),
    [
        (spins_with_a_field_and_data, True),
        (either_sign_with_a_loop_and_a_known_site, True),
        (potts_with_data, True),
        (ones_trick, True),
        (zeros_trick_over_neighbours, False),
        (one_sum_of_sums, False),
        (a_term_in_every_site, False),
        (a_forbidden_pair, True),
    ],
)
def test_cluster_moves_alone_match_enumeration(define, is_exact):
    model, *exact = define()
    (move,) = plan(model._bound).periodic_moves
    assert is_exact == isinstance(move, clusters.ClusterFlips)
    assert worst_error(jumps_alone(model), *exact) < LIMIT


def test_labels_that_pick_unknown_parameters(use_heuristics):
    """Nothing moves those here. The loops are emitted as those of a large field are."""
    use_heuristics(skipped_rules=("swap of components", "jump of an index"), min_hot_rows=1)
    model = bugs("""for (k in 1:3) { mu[k] ~ dnorm(0, 1); tau[k] ~ dexp(1) }
      for (i in 1:9) { s[i] ~ dcat(flat[]); y[i] ~ dnorm(mu[s[i]], tau[s[i]]) }
      for (e in 1:12) { one[e] ~ dbern(exp(1.2 * equals(s[a[e]], s[b[e]])) / 10) }""")
    mu, tau = np.array(LISTS["m"]), np.array([1.2, 0.7, 1])

    def log_density(s):
        fit = np.log(tau[s - 1]) - tau[s - 1] * (Y - mu[s - 1]) ** 2
        return 1.2 * agreements(s) + fit.sum(axis=1) / 2

    inits = {"mu": mu, "tau": tau}
    assert worst_error(jumps_alone(model), (1, 2, 3), log_density, inits=inits) < LIMIT


def test_bonds_that_are_too_weak_would_be_seen(monkeypatch):
    exponential = clusters.random.exponential
    monkeypatch.setattr(clusters.random, "exponential", lambda stream: 1.1 * exponential(stream))
    model, *exact = spins_with_a_field_and_data()
    assert worst_error(jumps_alone(model), *exact) > LIMIT


def test_an_unknown_coupling_with_its_normaliser(use_heuristics):
    use_heuristics(skipped_rules=("variable elimination", "marginalisation", "jump of an index"))
    states, couplings = np.array(list(itertools.product((0, 1), repeat=9))), np.array([0.5, 3, 6])
    log_priors = np.outer(couplings, agreements(states))
    sums = special.logsumexp(log_priors, axis=1)
    text = """k ~ dcat(flat[]); zero ~ dpois(sums[k])
      for (i in 1:9) { s[i] ~ dbern(0.5); y[i] ~ dnorm(s[i], 0.25) }
      for (e in 1:12) { one[e] ~ dbern(exp(J[k] * equals(s[a[e]], s[b[e]]) - 6)) }"""
    data = {x: LISTS[x] for x in ("a", "b", "one", "flat", "y")}
    sampler = model_of(text, **data, zero=0, sums=sums, J=couplings).compile()
    assert "flip of clusters" in str(sampler.plan)
    exact = special.logsumexp(log_priors - sums[:, None], axis=0) + fit_of(states)
    assert worst_error(sampler, (0, 1), lambda _: exact) < LIMIT


def test_each_phase_of_a_cold_lattice_gets_its_weight():
    """The odds are exp(2 field × sites × m), where m is Yang's spontaneous magnetisation."""
    m, sites = gb.Builder(), fields.grid((24, 24), periodic=True)
    s = fields.ising(m, "s", sites, coupling=0.6, field=0.5 / sites.size)
    m.deterministic("up", s.sum() > 0)
    options = {"monitor": "up", "inits": {"s": -np.ones(sites.shape)}, "progress": False}
    fit = m.build().sample(2000, chains=16, seed=1, **options)
    shares = fit["posterior"]["up"].values.mean(axis=1)
    error, exact = shares.std(ddof=1) / 4, special.expit((1 - np.sinh(1.2) ** -4) ** (1 / 8))
    assert abs(shares.mean() - exact) < LIMIT * error < 0.08


def test_hot_fields_chains_and_block_models_get_none():
    hot, chain = gb.Builder(), gb.Builder()
    fields.ising(hot, "s", fields.grid((8, 8), periodic=True), coupling=0.3)
    fields.ising(chain, "s", fields.grid((50,)), coupling=2)
    blocks = bugs("""for (i in 1:9) { s[i] ~ dcat(flat[]) }
      for (j in 1:3) { for (k in 1:3) { P[j, k] ~ dbeta(1, 1) } }
      for (e in 1:12) { one[e] ~ dbern(P[s[a[e]], s[b[e]]]) }""")
    for model in (hot.build(), chain.build(), blocks):
        assert "clusters" not in str(plan(model._bound))
