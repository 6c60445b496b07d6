"""Pesticide w and rain x act on insects y, which act on the harvest z."""

import copy
import itertools

import pytest

from gibbous.api.graph import Graph

pytestmark = pytest.mark.quick

FARM = Graph("w -> y <- x; y -> z")
SEPARATED = {("w", "x", ""), ("w", "z", "y"), ("w", "z", "xy"), ("x", "z", "y"), ("x", "z", "wy")}
STATEMENTS = [
    (a, b, "".join(given))
    for a, b in itertools.combinations("wxyz", 2)
    for count in range(3)
    for given in itertools.combinations(sorted(set("wxyz") - {a, b}), count)
]


def words(printable):
    return " ".join(str(printable).split())


def test_factorization():
    assert str(FARM.factorization()) == "p(w, x, y, z) = p(w) p(x) p(y | w, x) p(z | y)"
    assert FARM.nodes == ("w", "x", "y", "z")
    assert FARM.edges == (("w", "y"), ("x", "y"), ("y", "z"))


@pytest.mark.parametrize(("a", "b", "given"), STATEMENTS)
def test_every_statement(a, b, given):
    assert len(STATEMENTS) == 24
    expected = (a, b, given) in SEPARATED
    for answer in (FARM.independent(a, b, list(given)), FARM.independent(b, a, set(given))):
        assert bool(answer) is expected
        assert answer == expected
        for shown in (words(answer), words(answer.algebra())):
            assert ("not guaranteed independent" in shown) is not expected
            assert " dependent" not in shown
        assert ("This splits" in words(answer.algebra())) is expected


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        (("w", "x"), "y is a common effect and neither it nor any descendant is given"),
        (("w", "x", "y"), "y is a common effect and is given, which opens"),
        (("w", "x", "z"), "y is a common effect and its descendant z is given, which opens"),
        (("w", "z"), "w -> y -> z is open. - y is the middle of a chain and is not given"),
        (("w", "z", "y"), "y is the middle of a chain and is given, which blocks"),
        (("w", "y"), "nothing can block a single edge"),
        (("w, x", "z", "y"), "{w, x} and z are independent given y"),
    ],
)
def test_reasons(question, reason):
    assert reason in words(FARM.independent(*question))


def test_algebra_sums_out_one_variable_at_a_time():
    shown = words(FARM.independent("w", "x").algebra())
    assert "p(w, x) = p(w) p(x) Σ_{y, z} p(y | w, x) p(z | y)" in shown
    assert "= p(w) p(x) Σ_{y} p(y | w, x) = p(w) p(x) This splits" in shown
    assert "p(y | w, x) ties w to y and p(z | y) ties y to z" in words(
        FARM.independent("w", "z").algebra()
    )


@pytest.mark.parametrize(
    ("name", "blanket", "conditional"),
    [
        ("w", "xy", "p(w) p(y | w, x)"),
        ("x", "wy", "p(x) p(y | w, x)"),
        ("y", "wxz", "p(y | w, x) p(z | y)"),
        ("z", "y", "p(z | y)"),
    ],
)
def test_blankets(name, blanket, conditional):
    found = FARM.markov_blanket(name)
    assert found == set(blanket) == copy.deepcopy(found)
    assert str(found).endswith(f"p({name} | rest) ∝ {conditional}")


def test_blanket_by_role():
    found = FARM.markov_blanket("w")
    assert found.roles == {"children": {"y"}, "children's other parents": {"x"}}
    assert "- children's other parents: x" in repr(found)
    assert repr(found | {"z"}).startswith("frozenset(")


def test_local_independences():
    assert list(FARM.local_independences()) == [
        ("w", ("x",), ()),
        ("x", ("w",), ()),
        ("z", ("w", "x"), ("y",)),
    ]
    assert "z ⊥ w, x | y" in str(FARM.local_independences("z"))
