"""Ranges that an unknown starts or ends, against enumeration in NumPy."""

import numpy as np
import pytest
from scipy import stats

import gibbous as gb

X = np.array([0.5, 1.5, -0.7, 1.2])
DATA = {"n": 4, "p": [1, 2, 1, 1], "x": X, "y": 1.4}
MEANS = {
    "sum(x[1:k])": lambda k: X[:k].sum(),
    "prod(x[k:n])": lambda k: X[k - 1 :].prod(),
    "sum(x[(k+1):n]) + prod(x[1:(k-1)])": lambda k: X[k:].sum() + X[: k - 1].prod(),
    "mean(x[1:k]) - max(x[k:n])": lambda k: X[:k].mean() - X[k - 1 :].max(),
    "inprod(x[1:k], x[(n-k+1):n])": lambda k: X[:k] @ X[4 - k :],
    "sum(x[min(k, 2):max(k, 3)]^2)": lambda k: (X[min(k, 2) - 1 : max(k, 3)] ** 2).sum(),
}


def text_with(mean, prior="dcat(p[1:n])"):
    return f"model {{ k ~ {prior}; y ~ dnorm({mean}, 1) }}"


def chances(mean):
    weights = DATA["p"] * stats.norm.pdf(DATA["y"], [mean(k) for k in range(1, 5)])
    return weights / weights.sum()


@pytest.mark.parametrize("mean", MEANS)
def test_the_conditional_with_data_and_without(mean):
    bound = gb.Model.from_bugs(text_with(mean), DATA).conditional("k").at({})
    bare = gb.Model.from_bugs(text_with(mean), observed="y").conditional("k").at(DATA)
    for law in bound, bare:
        np.testing.assert_allclose(law.pmf([1, 2, 3, 4]), chances(MEANS[mean]))


def test_sampling_export_and_the_graph():
    model = gb.Model.from_bugs(text_with(mean := " + ".join(MEANS) + " - 5"), DATA)
    expected = chances(lambda k: sum(f(k) for f in MEANS.values()) - 5)
    exec(model.export(), script := {"__name__": "exported"})
    for draws in model.sample(2000, seed=1, progress=False)["posterior"], script["sample"](4000):
        shares = [np.mean(np.asarray(draws["k"]) == k) for k in range(1, 5)]
        np.testing.assert_allclose(shares, expected, atol=0.03)
    for own in model, gb.Model.from_bugs(text_with(mean), observed="y"):
        assert "y" in str(own.graph.markov_blanket("k"))


def test_coefficients_up_to_an_unknown_order_stay_normal():
    text = """model {
      k ~ dcat(p[]); for (j in 1:n) { b[j] ~ dnorm(0, 1) }; y ~ dnorm(inprod(b[1:k], x[1:k]), 1)
    }"""
    conditional = gb.Model.from_bugs(text, DATA).conditional("b[2]")
    assert conditional.at({"k": 1, "b": [1, 0, 0, 0]}).var() == pytest.approx(1)
    assert conditional.at({"k": 2, "b": [1, 0, 0, 0]}).var() == pytest.approx(1 / (1 + 1.5**2))


def test_rows_of_unequal_lengths_are_not_read_past_their_ends():
    text = "model { for (i in 1:2) { k[i] ~ dcat(p[1:n[i]]); y[i] ~ dnorm(sum(x[i,1:k[i]]), 1) } }"
    data = {"p": [1, 1, 1], "n": [2, 3], "x": [[1, 1, np.nan], [1, 1, 1]], "y": [2, 3]}
    law = gb.Model.from_bugs(text, data).conditional("k[1]").at({"k": [1, 1]})
    assert law.pmf(2) == pytest.approx(1 / (1 + np.exp(-0.5)))


@pytest.mark.parametrize("prior", ["dpois(4)", "dunif(1, 4)"])
def test_an_end_that_the_array_does_not_have_is_reported(prior):
    model = gb.Model.from_bugs(text_with("sum(x[1:k])", prior), DATA)
    with pytest.raises(gb.GibbousError, match=r"reads x\[k\] with a subscript"):
        model.sample(200, seed=1, progress=False)


@pytest.mark.parametrize(
    ("mean", "message"),
    [("sort(x[1:k])[1]", "length k of a vector"), ("inprod(x[1:k], x[])", "lengths .* differ")],
)
def test_other_sizes_must_be_fixed(mean, message):
    with pytest.raises(gb.GibbousError, match=message):
        gb.Model.from_bugs(text_with(mean), DATA)


@pytest.mark.parametrize("child", ["for (i in 1:n) { y[i] ~ dnorm(0, 1) }", "y ~ dcat(p[1:n])"])
def test_an_unknown_size_has_a_graph_but_no_conditional(child):
    model = gb.Model.from_bugs(f"model {{ n ~ dpois(3); {child} }}", observed="y")
    assert "n ~ Poisson" in str(model) and model.graph.draw().dot
    with pytest.raises(gb.GibbousError, match="length of a loop or a vector"):
        model.conditional("n")


def test_the_equations_and_the_graph_of_elements():
    text = "model { k ~ dcat(p[]); for (j in 1:n) { b[j] ~ dflat() }; y ~ dnorm(sum(b[1:k]), 1) }"
    model = gb.Model.from_bugs(text, DATA)
    assert "Σ[j = 1, …, k] bⱼ" in str(model)
    assert "k" in model.graph.markov_blanket("b[4]")


def test_a_running_sum_that_an_unknown_picks_from():
    text = """model {
      k ~ dcat(p[]); a ~ dnorm(0, 1); y ~ dnorm(m[k], 1)
      for (j in 1:n) { m[j] <- a * sum(x[1:j]) + x[j] }
    }"""
    law = gb.Model.from_bugs(text, DATA).conditional("k").at({"a": 2, "k": 1})
    np.testing.assert_allclose(law.pmf([1, 2, 3, 4]), chances(lambda k: 2 * X[:k].sum() + X[k - 1]))


STICKS = """model {
  for (k in 1:K) { v[k] ~ dbeta(1, alpha); u[k] <- 1 - v[k] }
  w[1] <- v[1]
  for (k in 2:K) { w[k] <- v[k] * prod(u[1:(k - 1)]) }
  z ~ dcat(w[1:K])
  y ~ dnorm(z, 1)
}"""


def test_stick_breaking():
    data, v = {"K": 3, "alpha": 1, "y": 2.5}, np.random.default_rng(0).random((200_000, 3))
    w = v * np.cumprod(np.c_[np.ones(len(v)), 1 - v[:, :2]], axis=1)
    w = w / w.sum(1, keepdims=True) * stats.norm.pdf(2.5, [1, 2, 3])
    law = gb.Model.from_bugs(STICKS, observed="y").conditional("z").at(data | {"v": v[0]})
    np.testing.assert_allclose(law.pmf([1, 2, 3]), w[0] / w[0].sum())
    z = gb.Model.from_bugs(STICKS, data).sample(4000, seed=1, progress=False)["posterior"]["z"]
    assert float(z.mean()) == pytest.approx(w.sum(0) @ [1, 2, 3] / w.sum(), abs=0.04)
