"""A model meets its data: shapes, roles, constants, data blocks, and how they can disagree."""

import math
import tracemalloc

import numpy as np
import pytest
from support.bugs_models import array, bound, refusal, roles

pytestmark = pytest.mark.quick

NA = math.nan
CAR = "b[1:3] ~ car.normal(adj[], w[], num[], 1)  y ~ dnorm(b[1], 1)"
PATH = {"adj": [2, 1, 3, 2], "w": [1, 1, 1, 1], "num": [1, 2, 1], "y": 0}


def test_roles():
    text = """m ~ dnorm(0, 1)  next ~ dnorm(m, 1)  v[1:2] ~ dmnorm(c(m, m), P)
              for (i in 1:2) { y[i] ~ dnorm(m, 1)  x[i] ~ dnorm(0, 1)  w[i] ~ dnorm(x[i], 1) }"""
    assert roles(bound(text, y=[1, NA], x=[NA, 1], w=[1, 2], v=[1, NA], P=np.eye(2))) == {
        "m": {"UNKNOWN"},
        "next": {"PREDICTED"},
        "v": {"PARTLY_OBSERVED"},
        "y": {"OBSERVED", "PREDICTED"},
        "x": {"OBSERVED", "UNKNOWN"},
        "w": {"OBSERVED"},
    }


def test_ragged_empty_and_listed_loops():
    text = """for (g in 1:3) { for (j in 1:n[g]) { a[g, j] <- 10 * g + j } }
              for (k in c(3, 1)) { b[k] <- k }"""
    model = bound(text, n=[2, 0, 1])
    np.testing.assert_array_equal(array(model, "a"), [[11, 12], [NA, NA], [31, NA]])
    np.testing.assert_array_equal(array(model, "b"), [1, NA, 3])


def test_statements_run_in_the_order_of_their_rows():
    text = "for (t in 1:3) { a[t + 1] <- 2 * b[t]  b[t] <- a[t] + 1 }  a[1] <- 0"
    assert list(array(bound(text), "a")) == [0, 2, 6, 14]


def test_a_constraint_is_a_function_wherever_it_is_not_observed():
    text = "for (i in 1:2) { t[i] ~ dnorm(0, 1)  y[i] ~ dinterval(t[i], 0) }  r ~ dround(t[2], 0)"
    model = bound(text, y=[1, NA])
    assert roles(model) == {"t": {"UNKNOWN", "PREDICTED"}, "y": {"OBSERVED"}}
    store = model.at_state({"t": np.array([0.5, -1.7])})
    assert [*store.values("y"), *store.values("r")] == [1, 0, -2]


def test_dsum_of_arrays_is_one_constraint_for_each_element():
    model = bound("for (k in 1:2) { a[k] ~ dpois(1) }  y ~ dsum(a, b)", y=[3, 4], b=[1, 2])
    statement = next(s for s in model.pieces if s.name == "y")
    assert model.store.table(statement).size == 2 and not statement.axes.loops


def test_an_unobserved_pick_is_a_bernoulli_choice():
    model = bound("x ~ dpick(0.3, -1.5, 4)  y ~ dnorm(x, 1)", y=1)
    assert roles(model) == {"x′": {"UNKNOWN"}, "y": {"OBSERVED"}}
    assert model.at_state({"x′": np.ones(1)}).values("x") == -1.5


def test_a_data_block_draws_reproducibly_and_in_order():
    text = """data { x[1] ~ dnorm(100, 1)
                     for (t in 2:20) { m[t] <- x[t - 1] + 10  x[t] ~ dnorm(m[t], 1) }
                     for (g in 2:3) { p[g, 1:g] ~ ddirch(x[1:g]) } }
              model { s ~ dnorm(0, 1)  for (t in 1:20) { x[t] ~ dnorm(s, 1) } }"""
    first, again, other = (bound(text, seed=seed) for seed in (1, 1, 2))
    assert roles(first)["x"] == {"OBSERVED"}
    assert (array(first, "x") == array(again, "x")).all()
    assert (array(first, "x") != array(other, "x")).all()
    assert np.abs(np.diff(array(first, "x")) - 10).max() < 6
    np.testing.assert_allclose(np.nansum(array(first, "p"), axis=1), [0, 1, 1])


@pytest.mark.parametrize(
    ("text", "data", "words"),
    [
        ("for (i in 1:3) { a[i] <- x[i] }", {"x": [1, 2]}, ["no x[3]", "a vector of 2"]),
        ("a <- x[g[2]]", {"x": [1, 2], "g": [1, 0]}, ["no x[0]", "g[2] is 0", "add 1"]),
        ("a <- x[1.5]", {"x": [1, 2]}, ["no x[1.5]", "whole number"]),
        ("for (i in 1:2-1) { a[i] = 1 }", {}, ["no a[0]", "1:(n-1)"]),
        ("a <- x[2]", {"x": [1, NA]}, ["x[2] is NA", "impute"]),
        ("a <- A[1]", {"A": np.eye(2)}, ["1 subscript", "2 by 2"]),
        ("a[1] <- 1  a[3] <- 1  b <- sum(a[])", {}, ["a[2] is used but never defined"]),
        ("a <- x[2:1]", {"x": [1, 2]}, ["range is empty"]),
        ("a[1:3] <- x", {"x": [1, 2]}, ["2 and 3 differ"]),
        ("a[1:2] ~ dnorm(0, 1)", {}, ["a vector", "for loop"]),
        ("a[1:2] ~ dmnorm(x, P)", {"x": [1, 2], "P": np.eye(3)}, ["differ"]),
        ("a ~ ddirch(2:1)", {}, ["an argument is empty"]),
        ("a <- inverse(B)", {"B": np.ones((2, 3))}, ["2 by 3, not square"]),
        ("a <- 1  a <- 2", {}, ["a is already defined"]),
        ("for (i in 1:2) { a <- i }", {}, ["more than once", "subscript"]),
        ("a <- 1", {"a": 3}, ["set it to 3", "Remove a"]),
        ("a <- b  b ~ dnorm(a, 1)", {}, ["cycle", "which depends on"]),
        ("for (i in 1:2) { a[i] <- a[3 - i] }", {}, ["cycle", "a[1]", "a[2]"]),
        ("n ~ dpois(3)  for (i in 1:n) { a[i] <- 1 }", {}, ["n is not fixed", "largest range"]),
        ("for (i in 1:n) { a[i] <- 1 }", {"n": 2.5}, ["limit n is 2.5"]),
        ("for (i in 1:n) { a[i] <- 1 }", {"n": NA}, ["limit n is NA"]),
        ("for (i in 1:1e12) { a[i] <- 1 }", {}, ["limit is 500,000,000"]),
        ("for (i in 1:1e5) { for (j in 1:1e5) { a[i, j] <- 1 } }", {}, ["500,000,000"]),
        ("a[1e12] <- 1", {}, ["at most 500,000,000"]),
        ("a[] <- a[]", {}, ["depends on itself"]),
        ("var x[3]; model { a <- x[1] }", {"x": [1, 2]}, ["declared as a vector of 3"]),
        ("for (i in 1:2) { y[i] ~ dbin(0.5, 5) }", {"y": [1, 7]}, ["y[2] = 7", "at most 5"]),
        ("y ~ dpois(1)", {"y": 1.5}, ["y = 1.5", "whole number"]),
        ("y ~ dnorm(0, 1) T(0, )", {"y": -1}, ["y = -1", "at least 0"]),
        ("y ~ dgamma(0, 0)", {}, ["shape 0", "positive"]),
        ("y ~ ddirch(c(1, 1))", {"y": [0.5, 0.6]}, ["y[1:2] = (0.5, 0.6)", "sum to 1"]),
        ("y ~ dwish(R, 3)", {"R": [[1, 2], [2, 1]]}, ["positive definite"]),
        ("y ~ dordered.logit(0, c(1, 0))", {}, ["cutpoints that increase"]),
        ("y ~ dmstate(1, 1, Q)", {"Q": np.eye(2)}, ["rows sum to 0"]),
        ("y ~ drw1(1, c(1, 2, 4))", {}, ["steps of 1"]),
        ("y ~ dsum(1, 2)", {"y": 4}, ["y = 4", "the sum"]),
        ("n ~ dpois(4)  y ~ dbetabin(1, 1, n) T(1, )", {"y": 2}, ["only if the data fix"]),
        ("m ~ dflat()", {}, ["improper", "proper prior"]),
        ("m ~ dnorm(0, 1)  y ~ dloglik(m)", {}, ["not observed", "set it to 0"]),
        ("data { x ~ dnorm(0, 1) } model { }", {"x": 1}, ["set it to 1"]),
        ("data { x ~ dnorm(0, -1) } model { }", {}, ["precision -1"]),
        ("data { x ~ dflat() } model { }", {}, ["cannot draw"]),
        ("data { x <- m } model { m ~ dnorm(0, 1) }", {}, ["m has no value here"]),
        (CAR, PATH | {"num": [1, 2, 2]}, ["add up to 5", "4 neighbours"]),
        (CAR, PATH | {"adj": [2, 1, 3, 9]}, ["entry 4 makes 9"]),
        (CAR, PATH | {"adj": [2, 1, 3, 1]}, ["area 2 has the neighbour 3", "other way round"]),
        (CAR, PATH | {"w": [1, 1, 1, 2]}, ["same weight"]),
        (CAR, PATH | {"num": [1, NA, 1]}, ["num[2] is NA"]),
    ],
)
def test_a_fault_is_shown_with_its_line_element_value_and_cure(text, data, words):
    message = refusal(text, **data)
    assert message.startswith("line 1: ") and len(message.splitlines()) == 4
    assert all(word in message for word in words), message


def test_all_the_faults_of_a_pass_come_together():
    message = refusal("y ~ dpois(1)\nz ~ dbeta(1, 1)", y=-1, z=2)
    assert all(words in message for words in ("2 problems", "y = -1", "z = 2"))


def test_memory_stays_near_that_of_the_arrays():
    text = """for (i in 1:N) { theta[i] ~ dgamma(1.8, beta)  x[i] ~ dpois(theta[i]) }
              beta ~ dgamma(0.1, 1)"""
    bound(text, N=2, x=[1, 1])
    x = np.ones(200_000)
    tracemalloc.start()
    try:
        bound(text, N=len(x), x=x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 14 * x.nbytes
