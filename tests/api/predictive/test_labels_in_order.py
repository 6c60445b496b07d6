"""Values are matched by position, so labels that disagree must not pass in silence."""

import pandas as pd
import pytest

import gibbous as gb
from gibbous import dist

TEXT = "model { for (i in 1:length(e)) { lam[i] ~ dgamma(2, 2); y[i] ~ dpois(lam[i] * e[i]) } }"


def by_shop(**values):
    return pd.Series(values).rename_axis("shop")


E, Y = by_shop(north=1.0, south=2.0, east=3.0), by_shop(north=1, south=38, east=498)


@pytest.fixture(scope="module", params=["builder", "BUGS"])
def model(request):
    if request.param == "BUGS":
        return gb.Model.from_bugs(TEXT, {"e": E, "y": Y})
    m = gb.Builder()
    e = m.data("e", E)
    lam = m.random("lam", dist.Gamma(shape=2, rate=2), dims="shop")
    m.random("y", dist.Poisson(rate=lam * e), observed=Y.tolist())
    return m.build()


def test_arrays_of_one_loop_in_two_orders():
    with pytest.raises(gb.GibbousError, match="y lists the labels of e in another order"):
        gb.Model.from_bugs(TEXT, {"e": E, "y": Y[::-1]})


def test_new_values_in_another_order(model):
    with pytest.raises(gb.GibbousError, match="e lists the labels of y in another order"):
        model.with_data({"e": E[::-1]})
    with pytest.raises(gb.GibbousError, match="another order"):
        model.simulate({"lam": E[::-1]})
    turned = model.with_data({"e": E[::-1], "y": Y[::-1]}).sample(200, seed=1)
    assert turned["posterior"]["lam"].sel(shop="east").mean() == pytest.approx(100, rel=0.02)


def test_predictions_for_units_that_have_moved(model):
    fit = model.sample(200, seed=1)
    for e in E[::-1], E[2:], by_shop(a=1.0, b=2.0, c=3.0):
        with pytest.raises(gb.GibbousError, match="where the fitted lam has 'north'"):
            model.predict(fit, {"e": e}, keep="lam")
    same = model.predict(fit, {"e": 2 * E}, keep="lam", seed=1)["predictions"]["y"]
    other = model.predict(fit, {"e": E[::-1]}, fresh="lam", seed=1)["predictions"]["y"]
    assert same.sel(shop="east").mean() == pytest.approx(600, rel=0.02)
    assert other.sel(shop="east").mean() == pytest.approx(3, rel=0.15)


def test_questions_by_label(model):
    assert model.check_conditional("lam[east] ~ dgamma(2 + y[east], 5)")
    assert not model.check_conditional("lam[south] ~ dgamma(500, 5)")
    assert not model.graph.independent("lam[east]", "y[east]")
    assert model.graph.independent("lam[east]", "y[north]")
    with pytest.raises(gb.GibbousError, match="Did you mean east"):
        model.conditional("lam[esat]")
