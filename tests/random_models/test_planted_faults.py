"""Each oracle of the random models fails when a fault of its own kind is planted."""

from dataclasses import replace

import numpy as np
import pytest

from gibbous.derive import families
from gibbous.lanes import elementary
from gibbous.lower import blanket
from gibbous.primitives import PRIMITIVES
from gibbous.updates.exact import ExactDraw
from random_models import forms
from random_models.cases import Case
from random_models.search import judged

BLOCKS = (
    forms.Block("", ("a1 ~ dgamma(2, 1)",)),
    forms.Block("i", ("u2[i] ~ dnorm(0, 1)", "f3[i] <- 1.5 + cos(u2[i])")),
    forms.Block("i", ("y4[i] ~ dpois(a1 * f3[i])",)),
)
FORM = forms.Form(BLOCKS, {"N": 2}, {})
TRUTH = {"a1": np.array(1.2), "u2": np.array([0.3, -1])}
CASE = Case(FORM, FORM, {"N": 2, "y4": np.array([1.0, 4])}, TRUTH, (), ())


def assert_fails(oracle, case=CASE):
    assert "AssertionError" in judged(case, [oracle])["failed"][oracle]


def spoil_cosine(monkeypatch, **forms):
    monkeypatch.setitem(PRIMITIVES, "cos", replace(PRIMITIVES["cos"], **forms))


def test_a_wrong_function_in_numpy(monkeypatch):
    spoil_cosine(monkeypatch, numpy=np.sin)
    assert_fails("joint")


def test_two_forms_that_differ():
    other = replace(FORM, blocks=(forms.Block("", ("a1 ~ dgamma(3, 1)",)), *BLOCKS[1:]))
    assert_fails("rewriting", replace(CASE, written=other))


def test_a_wrong_function_in_machine_code(monkeypatch):
    spoil_cosine(monkeypatch, lanes=elementary.sin)
    assert_fails("lanes")


@pytest.mark.parametrize("lowered", [(), ("spare lanes",)], ids=["64 chains", "2 chains"])
def test_a_wrong_derivative(monkeypatch, lowered):
    spoil_cosine(monkeypatch, derivatives=lambda f, y, x: (0,))
    assert_fails("gradient", replace(CASE, lowered=lowered))


def test_stored_nodes_that_go_stale(monkeypatch):
    monkeypatch.setattr(blanket, "refresh", lambda *_: None)
    assert_fails("invariance, textbook", replace(CASE, lowered=("stored nodes",)))


@pytest.mark.parametrize("oracle", ["conditionals", "invariance, textbook"])
def test_a_shape_that_is_too_large(monkeypatch, oracle):
    named = families._named
    monkeypatch.setattr(families, "_named", lambda law, a, *rest: named(law, a + 0.5, *rest))
    assert_fails(oracle)


def test_an_update_that_never_moves(monkeypatch):
    """It leaves the posterior as it is, so only convergence can tell."""
    form = replace(FORM, blocks=(BLOCKS[0], forms.Block("i", ("y4[i] ~ dpois(a1)",))))
    case = replace(CASE, form=form, written=form, truth={"a1": TRUTH["a1"]})
    monkeypatch.setattr(ExactDraw, "emit", lambda *_: None)
    assert [*judged(case)["failed"]] == ["convergence"]


def test_an_update_that_reaches_only_some_states(use_heuristics):
    """Without a joint draw, neither label can move alone. That looks like slow mixing."""
    lines = "a1 ~ dbern(0.5)", "u2 ~ dbern(0.5)", "y4 ~ dbern(equals(a1, u2) * (0.1 + a1) / 2)"
    form = replace(FORM, blocks=(forms.Block("", lines),))
    truth = {"a1": np.array(1.0), "u2": np.array(1.0)}
    use_heuristics(skipped_rules=("draw across zeros", "variable elimination"))
    assert_fails("convergence", Case(form, form, {"y4": np.array(1.0)}, truth, (), ()))
