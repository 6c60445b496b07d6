"""What is refused, what gets a caveat, and which models have a Bayes factor."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support.oracles import model_of

import gibbous as gb
from gibbous.cli import main
from gibbous.evidence.meaning import meaning_of

pytestmark = pytest.mark.quick

FAIR, ANY = "y ~ dbin(0.5, 10)", "p ~ dbeta(1, 1); y ~ dbin(p, 10)"
FACTOR = (1 / 11) / (10 / 1024)  # For 9 heads.


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("m ~ dflat(); y ~ dnorm(m, 1)", r"m \(dflat\) has an improper prior"),
        (
            "a ~ dflat(); b ~ dflat(); y ~ dnorm(a + b, 1)",
            r"a \(dflat\) and b \(dflat\) have improper",
        ),
        ("a ~ dnorm(0, 1); b ~ dnorm(0, 1); y ~ dsum(a, b)", "y fixes a sum of real unknowns"),
        ("k ~ dbin(0.5, 4); m[1] <- 0; m[2] <- 1; y ~ dnorm(m[k + 1], 1)", "does not have"),
        ("k ~ dbern(0.5); y ~ dbin(0.5, k * (1 - k))", "the probability 0"),
    ],
)
def test_a_model_with_no_evidence_is_refused_by_name(text, cause):
    with pytest.raises(gb.GibbousError, match=cause):
        model_of(text, y=1).log_evidence()


def test_a_flat_variable_in_python_is_a_prior_once_there_are_data():
    m = gb.Builder()
    x = m.random("x", gb.dist.Flat())
    m.factor("bell", -(x**2) / 2)
    assert m.build().log_evidence().value == pytest.approx(np.log(2 * np.pi) / 2)
    m.random("y", gb.dist.Normal(mean=x, sd=1), observed=1)
    with pytest.raises(gb.GibbousError, match=r"x .* has an improper prior"):
        m.build().log_evidence()


def test_conditionals_alone_and_bad_options_are_refused():
    with pytest.raises(gb.GibbousError, match="it has no evidence"):
        gb.Model.from_conditionals("x ~ dnorm(y / 2, 1); y ~ dnorm(x / 2, 1)").log_evidence()
    for option in ({"error": 0}, {"effort": "high"}, {"seed": -1}, {"threads": 0}):
        with pytest.raises(gb.GibbousError, match=next(iter(option))):
            model_of(FAIR, y=1).log_evidence(**option)


@pytest.mark.parametrize(
    ("text", "data", "caveat"),
    [
        ("y ~ dloglik(-m^2)", {"y": 0}, "The density of y counts as it is written"),
        ("zero ~ dpois(m^2 + 100)", {"zero": 0}, "The trick in zero"),
        ("ok ~ dinterval(m, 0); y ~ dnorm(m, 1)", {"ok": 1, "y": 1}, "The constraint of ok"),
        ("t ~ dnorm(m, 1); late ~ dinterval(t, 0)", {"late": 1}, None),
        ("a ~ dpois(1); b ~ dpois(2); y ~ dsum(a, b)", {"y": 3}, None),
    ],
)
def test_what_may_not_be_normalised_has_a_caveat(text, data, caveat):
    caveats = meaning_of(model_of(f"m ~ dnorm(0, 1); {text}", **data)._bound).caveats
    assert [x.startswith(caveat) for x in caveats] == [True] * bool(caveat)


def test_chains_that_do_not_converge_give_no_figure():
    text = "a ~ dt(0, 1e-6, 3); b ~ dt(0, 1e-6, 3); y ~ dunif(a - b - 1e-6, a - b + 1e-6)"
    with pytest.raises(gb.GibbousError, match="can be trusted: the chains"):
        model_of(text, y=0).log_evidence(seed=1, effort=1e-4, progress=False)


def test_a_bayes_factor_is_the_ratio_whatever_the_data_are_called():
    factor = gb.bayes_factor(model_of(ANY, y=9), model_of(FAIR.replace("y", "heads"), heads=9))
    assert (factor.value, factor.log_error) == (pytest.approx(FACTOR), 0)
    assert (
        str(factor)
        == "The data favour the first model by 9.31 to 1: the log Bayes factor is 2.2310."
    )


def test_a_bayes_factor_needs_the_same_data():
    with pytest.raises(gb.GibbousError, match="only the first observes these values of y"):
        gb.bayes_factor(model_of(ANY, y=9), model_of(FAIR, y=8))
    with pytest.raises(gb.GibbousError, match="only the second observes these values of x"):
        gb.bayes_factor(model_of(ANY, y=9), model_of(f"{FAIR}; x ~ dexp(1)", y=9, x=2))
    by_hand = model_of("o ~ dloglik(log(10 / 1024) + 0 * y)", y=9, o=0)
    assert gb.bayes_factor(model_of(ANY, y=9), by_hand).value == pytest.approx(FACTOR)
    mixed = gb.bayes_factor(model_of(FAIR, y=9), model_of("y ~ dnorm(5, 0.4)", y=9))
    assert "a probability and the other a density" in str(mixed)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"a.bug": f"model {{{ANY}}}", "b.bug": f"model {{{FAIR}}}"}.items():
        Path(name).write_text(text)
    Path("y.json").write_text('{"y": 9}')
    alone = CliRunner().invoke(main, "evidence a.bug -d y.json").output
    assert alone == f"The log evidence is {-np.log(11):.4f}.\nIt is exact, with p integrated out.\n"
    assert (
        "by 9.31 to 1"
        in CliRunner().invoke(main, "evidence a.bug --against b.bug -d y.json").output
    )
