"""Multistate models as ecologists write them, with matrices for each animal and year.

The oracle is the forward algorithm in NumPy, on a grid of the two parameters.
"""

import numpy as np
import pytest
from support.blocks import planned, run_blocks
from support.oracles import model_of

from gibbous.derive.discrete import repeats, zeros
from gibbous.derive.discrete.labels import LabelGraph
from gibbous.derive.discrete.repeats import Repeats

pytestmark = pytest.mark.usefixtures("blocks_alone")

TEXT = """
a ~ dbeta(3, 3); b ~ dbeta(3, 3)
for (i in 1:n) {
    for (t in f[i]:3) {
        lives[i, t] <- pow(a, sex[i] + t / 4)
        ps[1, i, t, 1] <- lives[i, t] * 0.7; ps[1, i, t, 2] <- lives[i, t] * 0.3
        ps[2, i, t, 1] <- 0; ps[2, i, t, 2] <- lives[i, t]
        ps[3, i, t, 1] <- 0; ps[3, i, t, 2] <- 0
        for (s in 1:3) { ps[s, i, t, 3] <- 1 - ps[s, i, t, 1] - ps[s, i, t, 2] }
        po[1, i, t, 1] <- b; po[1, i, t, 2] <- 0; po[1, i, t, 3] <- 1 - b
        po[2, i, t, 1] <- 0; po[2, i, t, 2] <- b / 2; po[2, i, t, 3] <- 1 - b / 2
        po[3, i, t, 1] <- 0; po[3, i, t, 2] <- 0; po[3, i, t, 3] <- 1
    }
    z[i, f[i]] <- y[i, f[i]]
    for (t in (f[i] + 1):4) {
        z[i, t] ~ dcat(ps[z[i, t - 1], i, t - 1, ]); y[i, t] ~ dcat(po[z[i, t], i, t - 1, ])
    }
}"""
HISTORIES = [[1, 3, 3, 3], [1, 3, 1, 3], [1, 3, 3, 2], [3, 2, 3, 3], [3, 1, 2, 2], [3, 3, 1, 3]]


def animals(copies, extra="", **more):
    y = np.tile(HISTORIES, (copies, 1))
    data = {"y": y, "n": len(y), "f": (y < 3).argmax(axis=1) + 1, "sex": np.arange(len(y)) % 4 // 3}
    return model_of(TEXT + extra, **data, **more), data


def enumerated(data):
    """The posterior on a grid, and the chance that the first animal is dead at the end."""
    grid = (np.arange(60) + 0.5) / 60
    a, b = np.meshgrid(grid, grid, indexing="ij")
    weights, dead, o = (a * (1 - a) * b * (1 - b)) ** 2, [], 0 * a
    seen = np.array([[b, o, 1 - b], [o, b / 2, 1 - b / 2], [o, o, o + 1]])
    for y, first, sex in zip(data["y"], data["f"], data["sex"], strict=True):
        state = np.eye(3)[y[first - 1] - 1][:, None, None] + o
        for t in range(first, 4):
            s = a ** (sex + t / 4)
            step = np.array([[0.7 * s, 0.3 * s, 1 - s], [o, s, 1 - s], [o, o, o + 1]])
            state = np.einsum("jab,jkab->kab", state, step) * seen[:, y[t] - 1]
        weights *= state.sum(axis=0)
        dead.append(state[2] / state.sum(axis=0))
    return weights / weights.sum(), (a, b, dead[0])


def assert_animals():
    model, data = animals(8)
    draws = run_blocks(planned(model, "units merged"), 200, warmup=100, monitor=["a", "b", "z"])
    weights, means = enumerated(data)
    found = draws["a"], draws["b"], draws["z"][..., 0, 3] == 3
    for drawn, exact in zip(found, means, strict=True):
        own = drawn.mean(axis=1)  # 5 errors are a false alarm a few times in a million.
        assert abs(own.mean() - (weights * exact).sum()) < 5 * own.std(ddof=1) / 8, "wrong mean"
    assert (draws["z"][..., 1, :3] == 1).all()
    assert set(np.unique(draws["z"][..., 3, 2:])) == {2, 3}


def test_the_posterior_and_the_redrawn_states():
    assert_animals()


def test_single_updates_find_every_matrix_up_to_date(use_heuristics):
    use_heuristics(interleaving_period=1)
    assert_animals()


def test_the_work_of_a_gradient_does_not_grow_with_the_animals():
    samplers = [animals(copies)[0].compile() for copies in (24, 96)]
    works = [
        x.kernel.programs.main.works[x.plan.updates[0].movers[0].fields.prefix][0] for x in samplers
    ]
    assert works[1] < 1.05 * works[0]


def test_an_array_that_another_factor_reads_is_computed_in_full():
    model = animals(4, "; x ~ dnorm(ps[1, n, 3, 1], 1)", x=0.5)[0]._bound
    assert Repeats(model, model.readers(["z"]), "test").thinned == {"po"}


def test_states_that_the_data_settle_are_no_labels():
    labels = LabelGraph(animals(1)[0]._bound, ["z"]).narrowed()
    lower, upper = labels.ranges["z"].reshape(2, 6, 4) + 1
    assert (lower[1].tolist(), upper[1].tolist()) == ([1, 1, 1, 1], [1, 1, 1, 3])
    assert (lower[2].tolist(), upper[2].tolist()) == ([1, 1, 1, 2], [1, 2, 2, 2])
    assert len(labels.positions["z"]) == 9


def test_data_that_settle_every_label():
    text = "a ~ dbeta(3, 3); for (i in 1:5) { z[i] ~ dbern(a); y[i] ~ dbern(z[i] * sqrt(a)) }"
    draws = run_blocks(planned(model_of(text, y=np.ones(5)), "z summed out"))
    assert (draws["z"] == 1).all()
    assert abs(draws["a"].mean() - 10.5 / 13.5) < 0.005


def test_slices_taken_for_duplicates_are_caught(monkeypatch):
    def planted(model, names, right=repeats.element_kinds):
        kinds = right(model, names)
        for statement in (x for name in names for x in model.store.definitions[name]):
            table = model.store.elements(statement)
            positions = table.flat_positions(statement.element)
            kinds[statement.name].flat[positions] = -statement.span.start
        return kinds

    monkeypatch.setattr(repeats, "element_kinds", planted)
    with pytest.raises(AssertionError, match="wrong mean"):
        assert_animals()


def test_a_value_ruled_out_wrongly_is_caught(monkeypatch):
    def planted(values, tables, right=zeros.rule_out):
        right(values, tables)
        values[3, 2] = False

    monkeypatch.setattr(zeros, "rule_out", planted)
    with pytest.raises(AssertionError, match="wrong mean"):
        assert_animals()
