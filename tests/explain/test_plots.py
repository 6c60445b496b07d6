"""What the plots draw, read back from the figures."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import gibbous as gb

plt.switch_backend("agg")


@pytest.fixture(autouse=True)
def rendered_and_closed():
    yield
    for number in plt.get_fignums():
        plt.figure(number).savefig(io.BytesIO(), format="svg")
    plt.close("all")


def fitted(model):
    return model, model.sample(2000, seed=1, method="textbook", progress=False)


@pytest.fixture(scope="module")
def normal():
    return fitted(
        gb.Model.from_density("exp(-(x^2 - 1.6*x*y + y^2) / 0.72)", {"x": "real", "y": "real"})
    )


@pytest.fixture(scope="module")
def mixed():
    return fitted(gb.Model.from_bugs("model { theta ~ dbeta(2, 4)\n x ~ dbin(theta, 16) }"))


@pytest.mark.parametrize(("first", "moving"), [(None, 0), ("y", 1)])
def test_the_path_moves_one_variable_at_a_time(normal, first, moving):
    model, fit = normal
    path = gb.plot.contours(model, fit, steps=5, chain=2, first=first).axes[0].lines[0].get_path()
    draws = np.stack([fit["posterior"][name].values[2, :6] for name in "xy"], axis=1)
    np.testing.assert_array_equal(path.vertices[::2], draws)
    changes = np.diff(path.vertices, axis=0) != 0
    assert changes[::2, moving].all()
    assert (changes.sum(axis=1) == 1).all()


def test_the_contours_follow_the_density(normal):
    lines = gb.plot.contours(normal[0]).axes[0].collections[-1]
    x, y = lines.get_paths()[2].vertices.T  # The one around 80% of the mass.
    np.testing.assert_allclose((x * x - 1.6 * x * y + y * y) / 0.36, stats.chi2.ppf(0.8, 2), 0.02)


def test_marginals_of_a_count_and_a_share(mixed):
    share, count = (panel.lines[0].get_xydata().T for panel in gb.plot.marginals(*mixed).axes)
    np.testing.assert_allclose(share[1], stats.beta.pdf(share[0], 2, 4), atol=2e-3)
    np.testing.assert_allclose(count[1], stats.betabinom.pmf(count[0], 16, 2, 4), atol=1e-4)
    assert gb.plot.contours(*mixed).axes[0].get_xlabel() == "θ"


def test_a_marginal_with_a_heavy_tail_and_a_pole():
    model, fit = fitted(gb.Model.from_density("x^-0.5 / (1 + x)^2", {"x": "positive"}))
    x, curve = gb.plot.marginals(model, fit).axes[0].lines[0].get_xydata().T
    np.testing.assert_allclose(curve, stats.betaprime.pdf(x, 0.5, 1.5), 0.01)


def test_autocorrelation_is_that_of_the_known_chain(normal):
    bars = gb.plot.autocorrelation(normal[1], "x", lags=3).axes[0].patches
    # Five standard errors of 16,000 draws.
    np.testing.assert_allclose([bar.get_height() for bar in bars], 0.64 ** np.arange(4), atol=0.055)


def test_traces_label_the_elements():
    _, fit = fitted(gb.Model.from_bugs("model { for (i in 1:20) { mu[i] ~ dnorm(0, 1) } }"))
    with pytest.raises(gb.GibbousError, match="20 quantities"):
        gb.plot.traces(fit)
    panels = gb.plot.traces(fit.sel(mu_dim_0=[3, 7]), draws=50).axes
    assert [panel.get_ylabel() for panel in panels] == ["μ[3]", "μ[7]"]
    np.testing.assert_array_equal(panels[1].lines[0].get_ydata(), fit["posterior"]["mu"][0, :50, 6])


def test_refusals(normal, mixed):
    model, fit = normal
    single = gb.Model.from_density("x", {"x": "(0, 1)"})
    given = gb.Model.from_conditionals({"x": lambda rng: rng.normal()})
    for draw, message in [
        (lambda: gb.plot.contours(single), "needs 2 unknowns"),
        (lambda: gb.plot.contours(given), "no joint density"),
        (lambda: gb.plot.contours(fit), "takes a model"),
        (lambda: gb.plot.contours(model, fit, chain=8), "from 0 to 7"),
        (lambda: gb.plot.contours(model, fit, first="z"), "x or y"),
        (lambda: gb.plot.contours(model, model.sample(9, thin=2)), "thinned"),
        (lambda: gb.plot.marginals(model, mixed[1]), "no variable y"),
        (lambda: gb.plot.traces(model), "no posterior"),
        (lambda: gb.plot.autocorrelation(fit, lags=0), "1 or more"),
    ]:
        with pytest.raises(gb.GibbousError, match=message):
            draw()
