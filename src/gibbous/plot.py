"""Pictures for teaching. Each is a matplotlib figure; ArviZ has the rest."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gibbous.api.model import Model
from gibbous.errors import GibbousError
from gibbous.explain import plots
from gibbous.explain.plots import autocorrelation, traces
from gibbous.model.factors import BoundFactors

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

__all__ = ["autocorrelation", "contours", "marginals", "traces"]


def contours(
    model: Model,
    fit: xr.DataTree | None = None,
    *,
    steps: int = 30,
    chain: int = 0,
    first: str | None = None,
) -> Figure:
    """Plot a density of two variables, and a chain's path through its first `steps` sweeps.

    `first` names the variable that each sweep updated first, if the fit had another order.
    """
    factors = _joint(model)
    draws = model.sample(1000, method="textbook", seed=0, progress=False) if fit is None else fit
    return plots.contours(factors, draws, 0 if fit is None else steps, chain, first)


def marginals(model: Model, fit: xr.DataTree, *, bins: int = 50) -> Figure:
    """Plot histograms against the marginals by quadrature, for up to three variables."""
    return plots.marginals(_joint(model), fit, bins)


def _joint(model: Model) -> BoundFactors:
    if not isinstance(model, Model):
        raise GibbousError(f"this takes a model first, not a {type(model).__name__}")
    return model._with_formulae("there is none to plot").bound
