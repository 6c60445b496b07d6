"""Which dialect a text is read in, and that a real ambiguity is never settled by a guess."""

import math

import pytest
from scipy import stats
from support.bugs_models import array, bound, log_densities, refusal, roles, value

from gibbous.errors import GibbousError, Source
from gibbous.model.binding import bind
from gibbous.read.bugs import read_bugs
from gibbous.read.data import read_data

pytestmark = pytest.mark.quick

NA = math.nan
LOOP = "m ~ dnorm(0, 1)  for (i in 1:n+1) { y[i] ~ dnorm(m, 1) }"
UNKNOWN_BOUND = "m ~ dnorm(0, 1)  z ~ dnorm(0, 1) I(m, )"


def passes(binding):
    statement = next(s for s in binding.pieces if s.name == "y")
    return [int(i) for i in next(iter(binding.store.table(statement).counters.values()))]


def law_of(binding, name):
    return next(s.law for s in binding.pieces if s.name == name)


@pytest.mark.parametrize(
    ("sign", "dialect", "first"),
    [
        ("", "jags", 2),
        ("", "bugs", 1),
        ("a <- 2^2", None, 2),
        ("a = 2", None, 2),
        ("a ~ dnorm(m + 1, 1)", None, 2),
        ("a <- ifelse(m, 1, 2)", None, 2),
        ("a <- ranked(y[], 1)", None, 1),
        ("a ~ dnorm(m, 1) C(0, )", None, 1),
        ("a <- 1  a ~ dnorm(m, 1)", None, 1),
        ("a ~ dnorm(m, 1) I(0, )", None, 1),
    ],
)
def test_the_rest_of_the_text_settles_the_colon(sign, dialect, first):
    assert passes(bound(f"{LOOP} {sign}", dialect, n=2, y=[1, 2, 3])) == [*range(first, 4)]


def test_the_only_valid_reading_is_taken():
    assert passes(bound(LOOP.replace("+", "-"), n=3, y=[1, 2, 3])) == [1, 2]


def test_a_data_file_that_only_bugs_reads_settles_it(tmp_path):
    text, path = Source(f"model {{ {LOOP} }}"), tmp_path / "data.txt"
    path.write_text("list(n = 2, y = c(1, 2, 3))")
    data = read_data(path)
    assert passes(bind(read_bugs(text, data), data)) == [1, 2, 3]
    assert passes(bind(read_bugs(text, data, "jags"), data)) == [2, 3]
    path.write_text("n <- 2; y <- c(1, 2, 3)")
    with pytest.raises(GibbousError, match="valid in both"):
        read_bugs(text, read_data(path))


def test_bugs_regroups_all_the_arithmetic_around_a_colon():
    assert value("sum(n - 1 : 2 * n + 1)", "bugs", n=2) == 15
    assert value("sum((1:n) + 1)", "bugs", n=2) == 5


@pytest.mark.parametrize(
    ("text", "data", "advice"),
    [
        (LOOP, {"n": 2, "y": [1, 2, 3]}, "brackets"),
        (LOOP + " a <- 2^2  b <- ranked(y[], 1)", {"n": 2, "y": [1, 2, 3]}, "brackets"),
        (UNKNOWN_BOUND, {}, "T(, ) or C(, )"),
        ("m ~ dnorm(0, 1)  k <- trunc(m)", {}, "rounds down"),
        ("k <- trunc(x)", {"x": -1.5}, "rounds down"),
        ("k ~ dhyper(4, 5, 8, 2)", {}, "(marked, drawn, total, odds)"),
        (
            "m[1] <- 0  m[2] ~ dnorm(0, 1)  z ~ dnorm(m[1], 1) I(m[2], )",
            {},
            "truncation",
        ),
    ],
)
def test_two_valid_readings_that_differ_are_put_to_the_user(text, data, advice):
    message = refusal(text, **data)
    assert all(words in message for words in ("line 1", "valid in both", "dialect=", advice))
    for dialect in ("jags", "bugs"):
        bound(text, dialect, **data)


@pytest.mark.parametrize(
    "text",
    [
        "m ~ dnorm(0, 1) I(0, )",
        "m ~ dunif(0, 5)  k <- trunc(m)",
        "k <- trunc(2.5)",
        "m ~ dnorm(0, 1)  z ~ dnorm(m, 1) I(, )",
    ],
)
def test_readings_that_agree_need_no_dialect(text):
    bound(text)
    read_bugs(Source(f"model {{ {text} }}"), None)


def test_an_ambiguity_is_found_without_data():
    with pytest.raises(GibbousError, match="valid in both"):
        read_bugs(Source(f"model {{ {UNKNOWN_BOUND} }}"), None)


def test_a_model_that_fails_both_ways_shows_both_failures():
    message = refusal("for (i in 1:n-1) { a[i] <- x[i + 9] }", n=3, x=[1, 2])
    assert "As JAGS reads it" in message and "x[10]" in message


def test_the_two_meanings_of_i():
    assert not law_of(bound(UNKNOWN_BOUND, "jags"), "z").is_censored
    assert law_of(bound(UNKNOWN_BOUND, "bugs"), "z").is_censored
    unfixed = "m ~ dnorm(0, 1)  z ~ dnorm(m, 1) I(2, )"
    assert roles(bound(unfixed)) == {"m": {"UNKNOWN"}, "z": {"UNKNOWN"}}
    assert "only if the parameters are fixed" in refusal(unfixed, "jags")


def test_censoring_is_ignored_where_the_value_is_seen():
    model = bound("m ~ dnorm(0, 1)  for (i in 1:2) { t[i] ~ dnorm(m, 1) C(5, ) }", t=[1, NA])
    pieces = next(found for s, found in model.pieces.items() if s.name == "t")
    bounded = {role.name: piece.law.is_bounded for role, piece in pieces.items()}
    assert bounded == {"OBSERVED": False, "UNKNOWN": True}


def test_the_bugs_forms_of_functions_and_distributions():
    assert (value("trunc(-1.7)", "bugs"), value("trunc(-1.7)", "jags")) == (-2, -1)
    urn = bound("x ~ dhyper(9, 8, 14, 1.7)", "bugs", x=5)
    assert log_densities(urn, "x") == pytest.approx(
        stats.nchypergeom_fisher.logpmf(5, 14, 9, 8, 1.7)
    )
    shifted = bound("x ~ df(3, 7, 1, 4)", x=2)
    assert log_densities(shifted, "x") == pytest.approx(stats.f.logpdf(2, 3, 7, 1, 0.5))


def test_functions_that_take_the_distribution_from_a_node():
    text = """for (i in 1:2) { y[i] ~ dnorm(m[i], 4) }
              for (j in 1:2) { p[j] <- cumulative(y[3 - j], x)  d[j] <- deviance(y[j], y[j]) }
              f <- density(y[2], x)"""
    model, normal = bound(text, y=[1, 2], m=[0.5, 3], x=1), stats.norm([0.5, 3], 0.5)
    assert array(model, "p") == pytest.approx(normal.cdf(1)[::-1])
    assert array(model, "d") == pytest.approx(-2 * normal.logpdf([1, 2]))
    assert array(model, "f") == pytest.approx(normal.pdf(1)[1])


@pytest.mark.parametrize(
    "text",
    [
        "y[1] <- 2",
        "y[1] ~ dnorm(0, 1) T(0, )",
        "y[1] ~ dnorm(0, 1)  y[2] ~ dexp(1)",
        "for (i in 0:1) { y[i + 1] ~ dnorm(i, 1) }",
    ],
)
def test_a_node_without_one_plain_distribution_is_refused(text):
    assert "Name the distribution" in refusal(f"{text}  p <- cumulative(y[1], 0)")


def test_fractional_counts_need_the_bugs_dialect():
    text = "m ~ dexp(1)  y ~ dpois(m)"
    assert 'dialect="bugs"' in refusal(text, y=2.5)
    bound(text, "bugs", y=2.5)
    assert "whole number" in refusal("y ~ dcat(c(1, 1, 1))", "bugs", y=2.5)


def test_transform_then_observe():
    text = """for (i in 1:2) { half[i] <- y[i] / 2  z[i] <- sqrt(half[i]) }
              for (i in 1:3) { z[i] ~ dnorm(m, 1) }  m ~ dflat()"""
    model = bound(text, y=[8, 18])
    assert list(array(model, "z")[:2]) == [2, 3]
    assert roles(model) == {"z": {"OBSERVED", "PREDICTED"}, "m": {"UNKNOWN"}}
    assert "from the unknown m" in refusal("m ~ dnorm(0, 1)  z <- m  z ~ dnorm(0, 1)")
    assert "y[2] is NA" in refusal(text, y=[8, NA])


def test_an_unknown_dialect_is_refused():
    assert '"bugs" for WinBUGS' in refusal("a <- 1", "winbugs")
