"""The three styles of the printer agree on brackets, signs and fractions."""

import math
import random

import numpy as np
import pytest
from support.bugs_models import bound, value
from support.random_expressions import random_expression

from gibbous.algebra.expressions import Ref, call, ifelse
from gibbous.algebra.printing import text
from gibbous.explain.formulae.notation import Notation
from gibbous.explain.sweep.helpers import helpers
from gibbous.explain.sweep.python import PythonCode
from gibbous.model.factors import BoundFactors

pytestmark = pytest.mark.quick

a, b, c = map(Ref, "abc")
VALUES = {"a": 0.7, "b": 1.9, "c": -0.4}


@pytest.fixture(scope="module")
def python():
    model = bound("a ~ dnorm(0, 1); b ~ dnorm(0, 1); c ~ dnorm(0, 1)")
    return PythonCode(BoundFactors(model), set())


@pytest.mark.parametrize(
    ("x", "as_text", "as_maths", "as_python"),
    [
        (-a + b + 2, "b + 2 - a", "2 + b - a", "b + 2 - a"),
        (a - 2 * (b + c), "a - 2 * (b + c)", "a - 2 (b + c)", "a - 2 * (b + c)"),
        (-a / (b * c), "-a / (b * c)", "-a / (b c)", "-a / (b * c)"),
        (1 / (a + b) ** 2, "1 / (a + b)^2", "1 / (a + b)²", "1 / (a + b) ** 2"),
        (a / 2, "0.5 * a", "a/2", "0.5 * a"),
        ((-a) ** b, "(-a)^b", "(-a)^b", "np.float_power(-a, b)"),
        (c * (a < b), "c * (a < b)", "c · 1[a < b]", "c * (1 * (a < b))"),
        (
            2 * ifelse(call("or", a < b, call("and", b < c, c < 0)), a, b),
            "2 * ifelse(a < b || b < c && c < 0, a, b)",
            "2 (a if (a < b) or (b < c, c < 0), else b)",
            "2 * (a if a < b or (b < c and c < 0) else b)",
        ),
    ],
)
def test_styles(python, x, as_text, as_maths, as_python):
    assert (text(x), Notation()(x).text, python(x)) == (as_text, as_maths, as_python)


def test_what_is_printed_reads_back_with_the_same_value(python):
    """Plain text is read as BUGS, wherever that has its functions."""
    rng, names, compared = random.Random(1), {"np": np, "math": math, **VALUES}, 0
    exec("".join(helpers().values()), names)
    for _ in range(300):
        try:
            with np.errstate(all="raise"):
                x, expected = random_expression(rng, VALUES, 3)
        except FloatingPointError:
            continue
        with np.errstate(all="ignore"):
            assert eval(python(x), names) == pytest.approx(expected, 1e-8, 1e-12), python(x)
        if x.functions.isdisjoint({"softplus", "expm1", "log_phi"}):
            assert value(text(x), **VALUES) == pytest.approx(expected, 1e-6, 1e-9), text(x)
            compared += 1
    assert compared > 100
