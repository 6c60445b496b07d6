"""The summary table and its diagnostics, with ArviZ and NumPy as the oracles."""

import warnings

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_equal

from gibbous.errors import GibbousError
from gibbous.results.diagnostics import scalars
from gibbous.results.diagnostics.summary import summary

with warnings.catch_warnings(action="ignore"):
    import arviz as az

pytestmark = [pytest.mark.quick, pytest.mark.filterwarnings("error")]
DIAGNOSTICS = ["mcse_mean", "ess_bulk", "ess_tail", "r_hat"]


def fit_of(**arrays):
    """A fit whose arrays are labelled from 1."""
    variables = {}
    for name, draws in arrays.items():
        coords = {"chain": range(draws.shape[0]), "draw": range(draws.shape[1])}
        coords |= {f"{name}_{n}": range(1, size + 1) for n, size in enumerate(draws.shape[2:])}
        variables[name] = xr.DataArray(draws, dims=list(coords), coords=coords)
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape)


def awkward_draws(chains, length):
    """Antithetic to sticky chains; then also skewed, apart, tied, and equal in most digits."""
    x = normal(chains, length, 5)
    for t in range(1, length):
        x[:, t] += np.array([-0.8, 0, 0.5, 0.9, 0.999]) * x[:, t - 1]
    apart = x + np.arange(chains)[:, None, None]
    return np.concatenate([x, np.exp(x / 3), apart, np.round(x), 1e12 + x], axis=2)


@pytest.mark.parametrize(("chains", "length"), [(4, 400), (3, 101), (2, 30), (4, 9), (1, 200)])
def test_agrees_with_arviz(chains, length):
    draws = awkward_draws(chains, length)
    table = summary(fit_of(x=draws))
    assert list(table) == ["mean", "sd", "2.5%", "50%", "97.5%", *DIAGNOSTICS]
    for row, x in zip(table.to_numpy(), np.moveaxis(draws, 2, 0), strict=True):
        assert_allclose(row[:2], [x.mean(), x.std(ddof=1)], rtol=1e-6, atol=1e-12)
        assert_allclose(row[2:5], np.quantile(x, [0.025, 0.5, 0.975]), rtol=1e-12)
        with warnings.catch_warnings(action="ignore"):
            mcse = az.mcse(x - x.mean(), method="mean")
            sizes = az.ess(x, method="bulk"), az.ess(x, method="tail", prob=(0.05, 0.95))
            assert_allclose(row[5:8], [np.squeeze(mcse), *sizes], rtol=1e-4)
            if chains > 1:
                assert_allclose(row[8], az.rhat(x), rtol=1e-5)


def test_rows_are_labelled_in_order_whatever_the_layout(monkeypatch):
    monkeypatch.setattr(scalars, "CHUNK_DRAWS", 100)
    w = normal(3, 2, 20, 2).T
    w[:, :, 0, 1] = np.nan
    fit = fit_of(mu=normal(2, 20), W=w)
    table = summary(fit)
    assert list(table.index) == ["mu", "W[1,1]", "W[1,3]", "W[2,1]", "W[2,2]", "W[2,3]"]
    assert_allclose(table["mean"].iloc[1:], np.delete(w.mean(axis=(0, 1)).ravel(), 1))
    assert list(summary(fit, "mu").index) == ["mu"]
    assert list(summary(fit, ["W", "mu"], prob=0.9))[2:5] == ["5%", "50%", "95%"]


@pytest.mark.parametrize("value", [0.1, 0, 1e308, -np.inf])
def test_constant(value):
    row = summary(fit_of(x=np.full((3, 50), value))).loc["x"]
    assert_equal(row.to_numpy(), [value, 0, value, value, value, *[np.nan] * 4])


@pytest.mark.parametrize("scale", [1e300, 1e-300])
def test_extreme_scales(scale):
    table = summary(fit_of(x=normal(4, 100), y=normal(4, 100) * scale)).to_numpy()
    assert_allclose(table[1] / np.repeat([scale, 1], [6, 3]), table[0], rtol=1e-3)


def test_infinite_draws_keep_their_ranks():
    x = normal(4, 100)
    table = summary(fit_of(x=np.where(x > 1, np.inf, x), y=np.where(x > 1, 1e9, x)))
    assert_equal(table.loc["x", ["mean", "sd", "97.5%"]].to_numpy(), [np.inf, np.nan, np.inf])
    assert_equal(*table[["50%", *DIAGNOSTICS[1:]]].to_numpy())


def test_a_missing_draw_spoils_only_its_own_row():
    x = normal(2, 50, 2)
    x[0, 3, 1] = np.nan
    assert summary(fit_of(x=x)).isna().sum(axis=1).tolist() == [0, 9]


@pytest.mark.parametrize(("length", "defined"), [(0, 0), (1, 4), (3, 5), (4, 9), (5, 9)])
def test_few_draws_of_one_chain(length, defined):
    assert summary(fit_of(x=normal(1, length, 2))).count(axis=1).tolist() == [defined] * 2


def test_nothing_to_summarise():
    assert summary(fit_of(x=np.full((2, 9), np.nan), y=normal(2, 9, 0))).shape == (0, 9)


def test_r_hat_flags_stuck_and_drifting_chains():
    stuck = np.repeat([[False], [True]], 100, axis=1)
    assert summary(fit_of(z=stuck)).loc["z", "r_hat"] > 100
    assert summary(fit_of(x=normal(1, 100) + np.arange(100))).loc["x", "r_hat"] > 1.5


def test_bad_calls_are_explained():
    fit = fit_of(theta=normal(2, 9))
    with pytest.raises(GibbousError, match="Did you mean theta"):
        summary(fit, "theat")
    with pytest.raises(GibbousError, match="between 0 and 1"):
        summary(fit, prob=95)
    with pytest.raises(GibbousError, match="no posterior group"):
        summary(xr.DataTree())
