"""Reading scripts, and writing numbers."""

import numpy as np
import pytest

from gibbous.errors import GibbousError, Source
from gibbous.jags import files
from gibbous.jags.script import USAGE, Node, read_script
from gibbous.jags.session import Session

pytestmark = pytest.mark.quick


def commands(text):
    return [(x.verb, *x.arguments, x.options) for x in read_script(Source(text))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('model in "my #1; /* model.bug"  # the first', ("model in", "my #1; /* model.bug", {})),
        ("model   in ../a-b/c_d.bug", ("model in", "../a-b/c_d.bug", {})),
        (r"data in C:\work\d.R", ("data in", r"C:\work\d.R", {})),
        ('data in <"data.txt">', ("data in", "data.txt", {})),
        ("data in “d.R”", ("data in", "d.R", {})),
        ("/* two\nlines */ compile , nchains( 3 )", ("compile", {"nchains": 3})),
        ("inits in i.R,chain(2)", ("parameters in", "i.R", {"chain": 2})),
        ("update 10, by(2)\r", ("update", 10, {"by": 2})),
        ("monitor set a.b", ("monitor", Node("a.b"), {})),
        ("monitor set.size", ("monitor", Node("set.size"), {})),
        ("monitor x, type(mean) thin(2)", ("monitor", Node("x"), {"type": "mean", "thin": 2})),
        ("monitor x[1:2, 3, ]", ("monitor", Node("x", ((1, 2), (3, 3), None)), {})),
        ("monitor clear x[]", ("monitor clear", Node("x"), {})),
        ("coda *, stem(sim.1/CODA)", ("coda", Node("*"), {"stem": "sim.1/CODA"})),
        ("exit\nnotes for later", ("exit", {})),
    ],
)
def test_a_command(text, expected):
    assert commands(text) == [expected]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('system "rm x"', "may not run other programs"),
        ("updat 10", "Did you mean update"),
        ("model m.bug", "Write model in or model clear"),
        ("update", "update is incomplete"),
        ("update -1", "Write it as: update N"),
        ("update 1e4", "Write it as: update N"),
        ("update " + "9" * 5000, "Write it as: update N"),
        ("compile, chains(2)", r"compile, nchains\(N\)"),
        ("monitor x, thin(2) thin(3)", "does not take this"),
        ("monitor x y", "does not take this"),
        ("monitor x[n]", "n cannot be a subscript"),
        ('data in "d.R', "not how data in goes on"),
        ("/* update 10", "never ends"),
        ("model {\n  x ~ dnorm(0, 1)\n}", "a model, not a script"),
    ],
    ids=lambda text: text[:20],
)
def test_a_slip_is_named_with_its_line(text, message):
    with pytest.raises(GibbousError, match=f"(?s)line 2: .*{message}"):
        commands(f"initialize\n{text}")


def test_every_command_is_carried_out():
    assert [verb for verb in USAGE if not hasattr(Session, verb.replace(" ", "_"))] == []


def test_numbers_are_written_as_printf_writes_them():
    rng, powers = np.random.default_rng(0), 10.0 ** np.arange(-305, 305)
    values = np.concatenate(
        [
            rng.normal(size=10_000) * 10.0 ** rng.integers(-320, 308, 10_000),
            rng.normal(size=10_000) * 10.0 ** rng.integers(-6, 8, 10_000),
            rng.integers(-2000, 2000, 2000) / 8 * 10.0 ** rng.integers(0, 5, 2000),
            powers,
            np.nextafter(powers, 0),
            [0, 999_999.6, 9.999996e-5, 100_100, 1.0001, 1.00001],
        ]
    )
    written = files.format_lines("9 %g\n" * len(values), values).decode()
    assert written.splitlines() == [f"9 {x:g}" for x in values]
    rare = np.array([np.nan, np.inf, -np.inf])
    assert files.format_lines("1 %g\n" * 3, rare) == b"1 NA\n1 Inf\n1 -Inf\n"
