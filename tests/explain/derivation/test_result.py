"""What a conditional prints, without its derivation, is the whole of it."""

import pytest

import gibbous as gb

pytestmark = pytest.mark.quick


def test_a_support_that_is_cut_short_is_stated():
    disc = gb.Model.from_density("1, x^2 + y^2 < 1", {"x": "(-1, 1)", "y": "(-1, 1)"})
    assert "x² + y² < 1" in str(disc.conditional("x"))
    square = gb.Model.from_density("exp(-x * y)", {"x": "(0, 5)", "y": "(0, 5)"})
    assert "for 0 < x < 5" in str(square.conditional("x"))


def test_the_precision_cancels_from_a_mean():
    text = "model { mu ~ dflat(); tau ~ dgamma(1, 1); for (i in 1:n) { y[i] ~ dnorm(mu, tau) } }"
    model = gb.Model.from_bugs(text, observed=["y"])
    assert "Normal(Σᵢ yᵢ / n, " in str(model.conditional("mu"))
    with pytest.raises(gb.GibbousError, match="Did you mean mu"):
        model.conditional("μ")


def test_an_answer_that_lacks_its_shift_is_told_so():
    text = "model { n ~ dpois(5); x ~ dbin(0.4, n) }"
    verdict = gb.Model.from_bugs(text, {"x": 2}).check_conditional("n ~ dpois(3)")
    assert not verdict
    assert "shifted by" in str(verdict)


def test_habits_of_notation_get_their_cures():
    with pytest.raises(gb.GibbousError, match="Leave out the bar"):
        gb.Model.from_conditionals("x | y ~ dnorm(y / 2, 1)\ny | x ~ dnorm(x / 2, 1)")
    with pytest.raises(gb.GibbousError, match="For cases"):
        gb.Model.from_density(r"\begin{cases} x & 0 < x < 1 \end{cases}", {"x": "real"})


def test_two_values_are_bernoulli_and_rising_weights_are_not_geometric():
    constants = {"J": "positive", "h": "positive"}
    for values, family in ("{0, 1}", "Bernoulli"), ("0..3", "Categorical"):
        model = gb.Model.from_density("exp(J*x*y + h*x)", {"x": values, "y": values}, constants)
        assert model.conditional("x").family == family


def test_the_concentration_of_sticks_is_gamma():
    text = "model { for (k in 1:K) { v[k] ~ dbeta(1, alpha) }; alpha ~ dgamma(a, b) }"
    model = gb.Model.from_bugs(text, observed="v")
    assert model.conditional("alpha").family == "Gamma"
    assert model.check_conditional("alpha ~ dgamma(a + K, b - sum(log(1 - v)))")


def test_a_test_that_a_value_settles_is_gone_from_the_parameters():
    text = "model { z ~ dbern(0.5); y ~ dbin(ifelse((u > 0) || (z == 0), p, 0.5), 3) }"
    chance = gb.Model.from_bugs(text, observed="y").conditional("z").parameters["probability"]
    values = {symbol: {"u": -1, "p": 0.25, "y": 3}[symbol.name] for symbol in chance.free_symbols}
    assert float(chance.subs(values)) == pytest.approx(8 / 9)


def test_a_precision_that_may_be_zero_between_bounds_comes_with_its_kernel():
    text = "model { for (i in 1:n) { u[i] ~ dunif(0, 1) }; y ~ dnorm(u[n], 1) }"
    assert "outside its usual range" in str(gb.Model.from_bugs(text, observed="y").conditional("u"))


@pytest.mark.parametrize(
    ("prior", "child"),
    [
        ("p[1:K] ~ ddirch(a[])", "y ~ dcat(p[1:2])"),
        ("p[1:K,1:K] ~ dwish(R[,], d)", "y[1:2] ~ dmnorm(m[], p[1:2,1:2])"),
    ],
)
def test_without_data_a_part_is_not_taken_for_the_whole(prior, child):
    model = gb.Model.from_bugs(f"model {{ {prior}; {child} }}", observed="y")
    assert model.conditional("p").family is None


def test_without_data_a_test_of_a_length_is_not_taken_to_hold():
    walk = """model {
      x[1] ~ dexp(y[1]); for (t in 2:length(y)) { x[t] ~ dnorm(x[t-1], 1) }
    }"""
    state = {"x": [0, 1, 5], "y": [1, 1, 1], "t": 3}
    assert gb.Model.from_bugs(walk, observed=[]).conditional("x[t]").at(state).var() == 1
    ordinal = "model { m ~ dnorm(0, 1); y ~ dordered.probit(m, c[]) }"
    data = {"y": 2, "c": [-1, 1]}
    law = gb.Model.from_bugs(ordinal, observed="y").conditional("m").at(data)
    assert law.mean() == pytest.approx(0, abs=1e-6)


def test_sympy_takes_bounds_and_slopes_of_inner_choices():
    text = """model {
      u ~ dunif(0, 5); v ~ dnorm(0, 1)
      y ~ dunif(u - inprod(rank(c(v, 0.1)), c(1, -1)), u + 1)
    }"""
    assert gb.Model.from_bugs(text, {"y": 1}).conditional("u").parameters.keys() == {
        "lower",
        "upper",
    }
