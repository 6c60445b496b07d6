"""Contours with a chain's path, histograms against quadrature, traces, autocorrelation, ranks."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gibbous.arguments import check_whole, chosen
from gibbous.errors import GibbousError, listing
from gibbous.explain.names import unicode_name
from gibbous.model.evaluation.grid import Grid
from gibbous.model.factors import BoundFactors
from gibbous.model.tables import Floats
from gibbous.results.diagnostics.scalars import drawn_variables, element_names, posterior_of
from gibbous.results.diagnostics.speed import lagged_products

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure

MAX_PANELS = 12

PATH, BARS, CURVE = "#c8401e", "#a9c6e2", "#14375e"
_SHARES = (0.99, 0.95, 0.8, 0.6, 0.4, 0.2)  # Of the mass in view, within each contour.
_CELLS = 200
_MAX_CHAINS_SHOWN = 4


def contours(
    model: BoundFactors, fit: xr.DataTree, steps: int, chain: int, first: str | None
) -> Figure:
    """Plot the contours of a posterior of two unknowns, with the first steps of one chain."""
    grid = Grid(model, 2, 2)
    draws = dict(_series(fit, grid.names))
    check_whole(0, steps=steps)
    check_whole(0, len(draws[grid.names[0]]) - 1, chain=chain)
    if first not in (None, *grid.names):
        raise GibbousError(f"first is {first!r}, but must be {listing(grid.names, 'or')}")
    if steps and fit.attrs.get("thin", 1) != 1:
        raise GibbousError("a thinned fit does not hold the path", cure="Sample with thin=1.")
    across, up = (grid.window(name, draws[name], _CELLS) for name in grid.names)
    log_densities = grid.log_density([across, up]).T
    density = np.exp(log_densities - log_densities.max())
    figure, (panel,) = _panels(1, 1, (4.6, 4.2))
    if across.is_integer or up.is_integer or (levels := _levels(density)).size < 3:
        panel.pcolormesh(across.points, up.points, density, cmap="Blues", vmin=0, rasterized=True)
    else:
        shades = [(0.9 - 0.09 * k, 0.94 - 0.06 * k, 0.98 - 0.03 * k) for k in range(len(levels))]
        panel.contourf(across.points, up.points, density, levels, colors=shades)
        panel.contour(across.points, up.points, density, levels[:-1], colors=CURVE, linewidths=0.5)
    if steps:
        x, y = (draws[name][chain, : steps + 1] for name in grid.names)
        corner = "steps-pre" if first == up.name else "steps-post"
        panel.plot(x, y, drawstyle=corner, color=PATH, linewidth=1, marker="o", markersize=3)
        panel.plot(x[:1], y[:1], "s", color="black", markersize=5, label="start")
        panel.legend(frameon=False)
    panel.set(xlabel=_label(across.name), ylabel=_label(up.name))
    return figure


def _levels(density: Floats) -> Floats:
    """Find densities that enclose fixed shares of the mass, so that a sharp peak takes only one."""
    ordered = np.sort(density, axis=None)[::-1]
    places = np.searchsorted(np.cumsum(ordered), np.array(_SHARES) * ordered.sum())
    return np.unique([*ordered[places], ordered[0]])


def marginals(model: BoundFactors, fit: xr.DataTree, bins: int) -> Figure:
    """Plot a histogram of each of up to three unknowns, against its marginal by quadrature."""
    check_whole(1, 10_000, bins=bins)
    grid = Grid(model, 1, 3)
    draws = {name: x.reshape(-1) for name, x in _series(fit, grid.names)}
    axes = [grid.whole(name, x) for name, x in draws.items()]
    curves = grid.marginals(axes)
    figure, panels = _panels(len(axes), len(axes), (3.3, 2.7))
    for panel, axis, curve in zip(panels, axes, curves, strict=True):
        view = grid.window(axis.name, x := draws[axis.name], bins)
        half = view.widths // 2 + 0.5 if axis.is_integer else view.widths / 2
        edges = np.append(view.points - half, view.points[-1] - half[-1] + view.widths[-1])
        bars = np.histogram(x, edges)[0] / (len(x) * view.widths)
        panel.stairs(bars, edges, fill=True, color=BARS, label="draws")
        shown = (edges[0] <= axis.points) & (axis.points <= edges[-1])
        style = "o" if axis.is_integer else "-"
        panel.plot(axis.points[shown], curve[shown], style, color=CURVE, ms=3, label="quadrature")
        panel.set(xlabel=_label(axis.name), ylim=(0, 1.3 * bars.max()))
        panel.set_ylabel("probability" if axis.is_integer else "density")
        panel.locator_params("x", integer=axis.is_integer)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2, frameon=False
    )
    return figure


def traces(
    fit: xr.DataTree, var_names: str | Iterable[str] | None = None, *, draws: int = 500
) -> Figure:
    """Plot the traces of the first `draws` draws of the first four chains."""
    check_whole(1, draws=draws)
    series = list(_series(fit, var_names))
    figure, panels = _panels(len(series), 1, (7.0, 1.5))
    for panel, (name, x) in zip(panels, series, strict=True):
        panel.plot(x[:_MAX_CHAINS_SHOWN, :draws].T, linewidth=0.6, alpha=0.8)
        panel.set_ylabel(_label(name))
        panel.margins(x=0)
    panels[-1].set_xlabel("draw")
    return figure


def autocorrelation(
    fit: xr.DataTree, var_names: str | Iterable[str] | None = None, *, lags: int = 30
) -> Figure:
    """Plot the autocorrelation by lag.

    It is taken about the mean of all chains, so chains that disagree show.
    """
    check_whole(1, lags=lags)
    series = list(_series(fit, var_names))
    figure, panels = _panels(len(series), min(len(series), 3), (3.3, 2.4))
    for panel, (name, x) in zip(panels, series, strict=True):
        products = lagged_products((x - x.mean())[None], min(lags + 1, x.shape[1]))[0]
        panel.bar(np.arange(len(products)), products / (products[0] or 1), 0.6, color=CURVE)
        panel.axhline(0, color="black", linewidth=0.6)
        panel.set(xlabel="lag", ylabel=f"autocorrelation of {_label(name)}")
    return figure


def ranks(by_scalar: Mapping[str, NDArray[np.int64]], upper: int) -> Figure:
    """Plot histograms of ranks, with the band that holds 99% of bars if they are uniform."""
    from scipy.stats import binom

    figure, panels = _panels(len(by_scalar), min(len(by_scalar), 4), (2.2, 1.6))
    for panel, (name, values) in zip(panels, by_scalar.items(), strict=True):
        panel.axhspan(*binom.interval(0.99, len(values), 1 / 8), color="0.9", zorder=0)
        panel.hist(values, np.linspace(-0.5, upper + 0.5, 9), color=BARS, edgecolor=CURVE)
        panel.set_title(_label(name), fontsize="medium")
        panel.margins(x=0)
    figure.supxlabel("rank of the true value among the chains", fontsize="medium")
    return figure


def ladder(name: str, betas: Floats, values: Floats, are_swapped: NDArray[np.bool_]) -> Figure:
    """Plot the path of each state through the rungs, coloured by one element's `values`."""
    from matplotlib.collections import LineCollection

    cold, last = int(betas.argmax()), len(betas) - 1
    figure, (panel,) = _panels(1, 1, (8.0, 1.4 + 0.22 * len(betas)))
    panel.axhspan(cold - 0.5, cold + 0.5, color="0.92", linewidth=0)
    segments, colours = [], []
    for scan, gaps in enumerate(are_swapped):
        moves = np.append(gaps, 0) - np.insert(1 * gaps, 0, 0)
        for rung, move in enumerate(moves):
            if betas[rung] > 0 or move:  # A reference keeps no state.
                segments.append([(scan, rung), (scan + 1, rung + move)])
                colours.append(values[scan + 1, rung + move])
    lines = LineCollection(segments, array=colours, cmap="coolwarm", linewidths=2, capstyle="round")
    lines.set_clim(*np.quantile(values[:, cold], [0.02, 0.98]))
    panel.add_collection(lines)
    labels = [f"{x:.2g}" if x < 0.99 else f"{x:.6g}" for x in betas]
    labels[last] = "wide reference, 0"
    labels[0], labels[cold] = "fitted reference, 0", "the chain, 1"
    panel.set_yticks(range(len(betas)), labels, fontsize=8)
    panel.set(xlim=(0, len(are_swapped)), ylim=(last + 0.5, -0.5), xlabel="sweep")
    panel.set_ylabel("inverse temperature")
    figure.colorbar(lines, ax=panel, label=_label(name), extend="both", pad=0.02)
    return figure


def _series(fit: Any, var_names: str | Iterable[str] | None) -> Iterator[tuple[str, Floats]]:
    """Yield each element's label, and its draws by chain."""
    posterior = posterior_of(fit)
    names = chosen(list(drawn_variables(posterior)), var_names)
    arrays = [posterior[name].transpose("chain", "draw", ...) for name in names]
    count = sum(int(np.prod(x.shape[2:])) for x in arrays)
    if not 0 < count <= MAX_PANELS or not arrays[0].size:
        cause = f"there are {count:,} quantities to draw"
        cure = f"Name from 1 to {MAX_PANELS}, select with fit.sel(...), or use ArviZ."
        raise GibbousError(cause if count > MAX_PANELS else "there are no draws", cure=cure)
    for x in arrays:
        elements = np.moveaxis(x.values.reshape(*x.shape[:2], -1), -1, 0).astype(float)
        yield from zip(element_names(posterior, str(x.name)), elements, strict=True)


def _panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Any]]:
    import matplotlib.pyplot as plt

    rows = -(-count // columns)
    figure = plt.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    for panel, side in itertools.product(panels, ("top", "right")):
        panel.spines[side].set_visible(False)
    return figure, panels


def _label(name: str) -> str:
    return unicode_name(name).replace("$", r"\$")  # Between two of these, matplotlib sees maths.
