"""Conditionals written as text. The limits are those of `oracles`: one false alarm in a million."""

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats
from support.oracles import assert_follows, assert_moments, run

import gibbous as gb
from gibbous.cli import main

NORMALS = "x ~ dnorm(0.8 * y, 1 / 0.36)\ny ~ dnorm(0.8 * x, 1 / 0.36)"
FIELD = """x[1] ~ dnorm(r * x[2], 1)
for (i in 2:(n - 1)) { x[i] ~ dnorm(r * (x[i - 1] + x[i + 1]), 1) }
x[n] ~ dnorm(r * x[n - 1], 1)"""
PUMPS = {"n": 10, "k": 1.8, "X": [5, 1, 5, 14, 3, 19, 1, 1, 4, 22]}


def draws_of(text, data=None, order=None, **options):
    return run(gb.Model.from_conditionals(text, data).compile(order=order), **options)


@pytest.mark.parametrize(("order", "newer", "older"), [(None, "x", "y"), (["y", "x"], "y", "x")])
def test_updates_run_in_order(order, newer, older):
    draws = draws_of(NORMALS, order=order)
    assert draws.keys() == {"x", "y"}
    assert_follows(draws["x"], stats.norm())
    assert_moments(draws[newer][:, 1:] - 0.8 * draws[older][:, :-1], 0, 0.6)


def test_a_random_scan():
    assert_follows(draws_of(NORMALS, order="random")["y"], stats.norm())


def test_loops_and_deterministic_nodes():
    text = """for (i in 1:n) { theta[i] ~ dgamma(k + X[i], 1 + beta) }
    total[1] <- theta[1]
    for (i in 2:n) { total[i] <- total[i - 1] + theta[i] }
    beta ~ dgamma(0.1 + n * k, 1 + total[n])
    scale <- 1 / beta"""
    draws = draws_of(text, PUMPS)
    assert_moments(draws["beta"], 0.240827593849, 0.0633663216256)
    np.testing.assert_allclose(draws["scale"], 1 / draws["beta"])


def test_a_field_with_some_values_known():
    known = [np.nan, np.nan, 2, np.nan, np.nan]
    x = draws_of(FIELD, {"n": 5, "r": 0.4, "x": known})["x"]
    assert (x[..., 2] == 2).all()
    assert_moments(x[..., 1], 0.8 / 0.84, 0.84**-0.5)


@pytest.mark.parametrize(
    ("text", "law"),
    [
        ("model {\n x ~ dbin(p, 16)\n p ~ dbeta(x + 2, 20 - x)\n}", stats.betabinom(16, 2, 4)),
        ("x ~ dunif(0, y); y ~ dunif(x, 1)", stats.beta(1, 2)),
        ("x ~ dexp(1) T(, y)\ny ~ dexp(1) T(x, )", stats.expon(scale=0.5)),
        ("x ~ dnorm(y / 3, 1)\ny ~ dnorm(0.333333 * x, 1)", stats.norm(0, (9 / 8) ** 0.5)),
        (
            "for (k in 1:3) { a[k] <- k + (x == k) }\np[1:3] ~ ddirch(a[])\nx ~ dcat(p[])",
            stats.rv_discrete(values=([1, 2, 3], [1 / 6, 2 / 6, 3 / 6])),
        ),
    ],
)
@pytest.mark.filterwarnings("error::gibbous.GibbousWarning")
def test_known_marginal(text, law):
    assert_follows(draws_of(text)["x"], law)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NORMALS.replace("0.8 * x", "0.79 * x"), r"line 2: .*incompatible.*Going from \(x = "),
        ("x ~ dnorm(y, 1)\ny ~ dnorm(0, 1)", "incompatible"),
        ("x ~ dnorm(y, 1)\ny ~ dnorm(x^2, 1)", "incompatible"),
        ("x ~ dbern(0.2 + 0.6 * y)\ny ~ dbern(0.3 + 0.4 * x)", "incompatible"),
        ("x ~ dunif(0, y)\ny ~ dunif(0, 1)", "incompatible.*x cannot be"),
        (FIELD.replace("x[i - 1] +", "0.5 * x[i - 1] +"), r"incompatible.*x\[\d+\] ="),
        ("x ~ dnorm(x / 2, 1)", "depends on x itself"),
        ("x ~ dexp(y)\ny ~ dexp(x)", "improper.*as x goes to 0"),
        ("x ~ dnorm(y, 1)\ny ~ dnorm(x, 1)", "improper"),
        (FIELD.replace("r *", "0.51 *"), "improper.*not positive definite"),
        ("x ~ dnorm(z, 1)", "line 1: z is neither defined"),
        ("x ~ dnorm(0, 1)\nx ~ dnorm(0, 1)", "line 2: x is already defined"),
        ("x ~ dnorm(0, 1)\ny ~ dnorm(0, -1)", "line 2: .*precision -1"),
        ("x ~ dnorm(y, 1\ny ~ dnorm(0, 1)", r"line 1: this '\(' is never closed\n    x ~"),
        ("x ~ dnorm(0, 1)\ny ~", "line 2: syntax error"),
        ("x ~ dflat()", "cannot be drawn"),
        ("n ~ dpois(1)", "also values in the data"),
        ("a <- b\nb <- a\nx ~ dnorm(a, 1)", "cycle"),
        ("a <- 1\n", "no conditional"),
    ],
)
def test_refusal(text, message):
    with pytest.raises(gb.GibbousError, match="(?s)" + message):
        gb.Model.from_conditionals(text, {"n": 50, "r": 0.4})


def test_what_needs_a_joint_density_is_refused():
    model = gb.Model.from_conditionals(NORMALS + "\nz ~ dexp(1)")
    assert model.graph.edges == (("x", "y"),)
    assert model.graph.independent("x", "z")
    assert "2. Draw x ~ dnorm(0.8 * y" in str(model.pseudocode(["z"]))
    for ask in (model.conditional, model.check_conditional, model.log_density, model.export):
        with pytest.raises(gb.GibbousError, match="no joint density"):
            ask("x")


@pytest.mark.parametrize(
    ("verb", "status", "shown"),
    [
        ("sample", 0, "r_hat"),
        ("check", 0, "you wrote"),
        ("graph", 0, "y"),
        ("explain", 0, "Draw x ~"),
    ],
)
def test_command_line(verb, status, shown, tmp_path):
    (path := tmp_path / "sweep.txt").write_text(NORMALS)
    result = CliRunner().invoke(main, [verb, str(path), "--conditionals"], catch_exceptions=False)
    assert result.exit_code == status
    assert shown in result.output
