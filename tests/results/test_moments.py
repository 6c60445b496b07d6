"""Running means and variances, against those of the draws that they stand for."""

import numpy as np
import pytest
from support import fits
from support.fits import OPTIONS, draws_of, pumps

import gibbous as gb
from gibbous.results import draws

pytestmark = pytest.mark.quick


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(draws, "BATCH_BYTES", 16_000)


def test_they_are_those_of_the_draws_and_resume():
    whole = pumps().sample(300, **OPTIONS)
    fit = pumps().resume(pumps().sample(77, moments="theta", **OPTIONS), 223)
    theta = draws_of(whole, "theta")
    assert list(fit["posterior"].data_vars) == ["beta"]
    np.testing.assert_array_equal(draws_of(fit, "beta"), draws_of(whole, "beta"))
    np.testing.assert_allclose(fit["posterior_mean"]["theta"], theta.mean(axis=1), rtol=1e-12)
    np.testing.assert_allclose(fit["posterior_variance"]["theta"], theta.var(axis=1), rtol=1e-12)

    table, expected = gb.summary(fit), gb.summary(whole)
    assert table.index.equals(expected.index) and table.columns.equals(expected.columns)
    np.testing.assert_allclose(table[["mean", "sd"]], expected[["mean", "sd"]], rtol=1e-12)
    rows = gb.summary(fit, "theta")
    within, between = theta.var(axis=1, ddof=1).mean(axis=0), theta.mean(axis=1).var(axis=0, ddof=1)
    np.testing.assert_allclose(rows["r_hat"], np.sqrt(299 / 300 + between / within))
    np.testing.assert_allclose(rows["mcse_mean"], np.sqrt(between / 5))
    assert rows[["50%", "ess_bulk"]].isna().all(axis=None)


def test_large_offsets_constants_and_gaps():
    text = "model { e ~ dnorm(0, 1); x[1] <- 1e12 + e; x[2] <- 0.1; x[4] <- e }"
    model = gb.Model.from_bugs(text)
    for chains in (1, 5):
        options = OPTIONS | {"chains": chains, "monitor": "x"}
        table = gb.summary(model.sample(500, moments="x", **options))
        expected = gb.summary(model.sample(500, **options))
        assert list(table.index) == ["x[1]", "x[2]", "x[4]"]
        np.testing.assert_allclose(table["sd"], expected["sd"], rtol=1e-4)
        assert table.loc["x[2]", "mean"] == 0.1 and np.isnan(table.loc["x[2]", "r_hat"])


def test_automatic_lengths_forget_the_draws_that_they_drop():
    fit = fits.slow().sample(moments="y", **fits.SLOW_OPTIONS)
    assert "leaves out y" in fit.attrs["verdict"]
    assert fit.attrs["warmup"] > 0 and fit.attrs["thin"] > 1
    table = gb.summary(fit)
    assert abs(table.loc["y", "mean"]) < 4 * table.loc["x", "mcse_mean"]
    assert table.loc["y", "sd"] == pytest.approx(1, rel=0.15)


def test_a_report_shows_the_arrays_with_draws(tmp_path):
    fit = fits.functions().sample(50, moments="y", store=tmp_path / "fit.zarr", **OPTIONS)
    gb.report(fit, tmp_path / "fit.html")
    assert f"{gb.summary(fit).loc['x', 'r_hat']:.3f}" in (tmp_path / "fit.html").read_text("utf-8")


def test_names(tmp_path):
    fit = pumps().sample(9, monitor=[], moments=["theta"], store=tmp_path / "fit.zarr", **OPTIONS)
    assert fit["posterior"].sizes["draw"] == 9 and len(gb.summary(fit)) == 10
    with pytest.raises(gb.GibbousError, match="only moments"):
        gb.diagnose(fit)
    with pytest.raises(gb.GibbousError, match="Did you mean theta"):
        pumps().sample(9, moments="thet")
    with pytest.raises(gb.GibbousError, match="every array is in moments"):
        pumps().sample(moments=["beta", "theta"])
