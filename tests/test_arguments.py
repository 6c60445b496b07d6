"""An argument of the wrong type is refused in the user's terms."""

import functools

import pytest
from support.pumps import pumps

import gibbous as gb

pytestmark = pytest.mark.quick

model = functools.cache(pumps)


@functools.cache
def fit():
    return model().sample(4, warmup=0, log_likelihood=True, seed=1, progress=False)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: model().sample(4, moments=5), "5 cannot be monitored"),
        (lambda: model().sample(4, moments="theta", monitor=5), "5 cannot be monitored"),
        (lambda: model().compile(order=5), "the order names 5"),
        (lambda: model().compile(order=[["beta"]]), "the order names"),
        (lambda: model().compile(["auto"]), "there is no method"),
        (lambda: gb.summary(fit(), 5), "the posterior has no variable 5"),
        (lambda: gb.summary(fit(), [["beta"]]), "the posterior has no variable"),
        (lambda: gb.waic(fit(), 5), "the log likelihood has no variable 5"),
        (lambda: gb.Model.from_bugs("model { x ~ dexp(1) }", observed=5), "5 cannot be observed"),
        (
            lambda: gb.Model.from_conditionals({"x": lambda rng: rng.normal()}).sample(
                4, monitor=5
            ),
            "5 is monitored, but no conditional",
        ),
    ],
)
def test_names_that_are_no_names(call, words):
    with pytest.raises(gb.GibbousError, match=words):
        call()


def test_only_a_fit_is_saved(tmp_path):
    with pytest.raises(gb.GibbousError, match="is not a fit"):
        gb.save(gb.summary(fit()), tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())
