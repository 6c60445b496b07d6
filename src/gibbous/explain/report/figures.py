"""The report's plots, each as SVG. They use no window and leave pyplot's state alone."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gibbous.errors import printable
from gibbous.explain.plots import BARS, CURVE, PATH
from gibbous.model.tables import Floats

MAX_CHAINS, MAX_INTERVALS = 8, 200
_MAX_DRAWS = 400  # Of each chain in a trace: about one for each pixel.
_MAX_CURVES, _CELLS, _MAX_BARS = 30, 120, 30
_MAX_NAMED, _LONGEST_NAME = 20, 12
_MIN_FOR_A_DENSITY = 8
_FENCE = 4  # Interquartile ranges, beyond which a long tail is out of view.
_STYLE = {
    "svg.fonttype": "none",  # The browser sets the text, so any script has its glyphs.
    "svg.hashsalt": "gibbous",
    "text.parse_math": False,
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.formatter.limits": (-3, 5),
    "legend.frameon": False,
}


@contextmanager
def drawing() -> Iterator[None]:
    """Set the report's style, and silence harmless warnings, while plots are made."""
    style = matplotlib.style.context(["default", _STYLE])
    with style, np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.simplefilter("ignore", RuntimeWarning)  # Of draws that are all missing.
        yield


def trace_and_density(draws: Floats) -> str:
    """Plot the trace and the density of one scalar, from its draws by chain."""
    draws = _drawable(draws[:MAX_CHAINS])
    figure, (trace, density) = _panels((5.4, 1.5), [0.09, 0.2, 0.54, 0.7], [0.67, 0.2, 0.3, 0.7])
    step = -(-draws.shape[1] // _MAX_DRAWS)
    counts, path = np.arange(1, draws.shape[1] + 1), draws
    if np.isin(draws, (0, 1)).all():  # Its plain trace would be a solid block.
        path = draws.cumsum(axis=1) / counts
        trace.set_title("share of 1s so far", loc="right", y=1, pad=2, fontsize=7)
    trace.plot(counts[::-step], path[:, ::-step].T, linewidth=0.5, alpha=0.7)
    trace.margins(x=0)
    points, densities, is_discrete = _densities(draws)
    density.plot(points, densities.T, "o" if is_discrete else "-", linewidth=0.8, ms=3, alpha=0.8)
    _as_density(density, is_discrete, 3)
    return _svg(figure)


def intervals(labels: Sequence[str], low: Floats, middle: Floats, high: Floats) -> str:
    """Plot the median and the interval of each element of an array."""
    figure, (panel,) = _panels((5.4, 1.9), [0.09, 0.27, 0.88, 0.65])
    places, (low, middle, high) = np.arange(len(labels)), map(_drawable, (low, middle, high))
    if len(labels) <= MAX_INTERVALS:
        panel.vlines(places, low, high, color=CURVE, linewidth=min(1.2, 100 / len(labels)))
        panel.plot(places, middle, "o", color=CURVE, markersize=min(3.5, 300 / len(labels)))
    else:  # Neighbours share a column, which spans all their intervals, and all their medians.
        starts = np.linspace(0, len(labels), MAX_INTERVALS, endpoint=False).astype(int)
        for bottom, top, colour in ((low, high, BARS), (middle, middle, CURVE)):
            ends = np.fmin.reduceat(bottom, starts), np.fmax.reduceat(top, starts)
            panel.fill_between(starts, *ends, color=colour, linewidth=0.6)
    step = 1 if len(labels) <= _MAX_NAMED else len(labels) // 8
    names = [_shortened(label) for label in labels[::step]]
    is_crowded = len(names) * (max(map(len, names)) + 1) > 70
    slant: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    panel.set_xticks(places[::step], names, **(slant if is_crowded else {}))
    panel.set_xlim(-0.5, len(labels) - 0.5)
    return _svg(figure)


def predictive(observed: Floats, replicates: Floats, groups: Floats, bands: Floats) -> str:
    """Plot whole data sets on the left, and groups of observations in their bands on the right."""
    figure, (whole, parts) = _panels((10.8, 2.3), [0.01, 0.19, 0.44, 0.7], [0.53, 0.19, 0.46, 0.7])
    observed, replicates = _drawable(observed), _drawable(replicates)
    _data_sets(whole, observed, replicates)

    places, (low, high) = np.arange(1, len(groups) + 1), _drawable(bands)
    is_out = (groups < low) | (groups > high)
    parts.vlines(places, low, high, color=BARS, linewidth=4, label="90% of replicates")
    parts.plot(places[~is_out], groups[~is_out], "o", color=CURVE, ms=3, label="observed")
    parts.plot(places[is_out], groups[is_out], "o", color=PATH, ms=3)
    what = "observations" if len(groups) == len(observed) else "means of groups of observations"
    parts.set(xlabel=f"{what}, in the order of their predictions", xticks=[])
    for panel in (whole, parts):
        panel.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=2)
    return _svg(figure)


def _data_sets(panel: Any, observed: Floats, replicates: Floats) -> None:
    if is_short := len(observed) < _MIN_FOR_A_DENSITY:
        points, densities, is_discrete = _densities(replicates.reshape(1, -1))
        panel.plot(observed, 0 * observed, "^", color=CURVE, clip_on=False, label="observed")
    else:
        some = replicates[:: -(-len(replicates) // _MAX_CURVES)]
        points, densities, is_discrete = _densities(np.vstack([some, observed]))
        densities, of_data, style = densities[:-1], densities[-1], "o" if is_discrete else "-"
        panel.plot(points, of_data, style, color=CURVE, lw=1.8, ms=4, zorder=3, label="observed")
    style = "_" if is_discrete else "-"
    panel.plot(points, densities.T, style, color=BARS, linewidth=2 if is_short else 0.7, ms=14)
    panel.plot([], [], color=BARS, label="replicates")
    panel.set_xlabel("value")
    _as_density(panel, is_discrete, 7)


def _densities(rows: Floats) -> tuple[Floats, Floats, bool]:
    """Estimate each row's density by a Gaussian kernel, or its shares of whole numbers.

    Returns the points, the estimates there, and whether they are shares.
    """
    is_whole = not np.nansum(rows % 1)
    smallest, lower, upper, largest = np.nanquantile(
        rows, [0, 0.25, 0.75, 1], axis=1, method="nearest"
    )
    reach = np.where(upper > lower, _FENCE * (upper - lower) + is_whole * _MAX_BARS / 2, np.inf)
    low, high = (
        np.nanmin(np.fmax(smallest, lower - reach)),
        np.nanmax(np.fmin(largest, upper + reach)),
    )
    if not high - low > 1e-300 or (is_whole and high - low < _MAX_BARS):
        points = np.nan_to_num(low) + np.arange(np.nan_to_num(high - low) // 1 + 1)
        return points, np.stack([(rows == x).mean(axis=1) for x in points], axis=1), True
    width, count = (high - low) / _CELLS, _CELLS
    if is_whole:  # Each cell must hold equally many of them.
        low, width = low - 0.5, np.ceil(width)
        count = int((high - low) // width) + 1
    cells = (rows - low) / width
    counts = [np.bincount(x[(x >= 0) & (x < count)].astype(int), minlength=count) for x in cells]
    # Silverman's rule for a typical row. That of all together would blur separate modes.
    spread = np.fmin(np.nanstd(cells, axis=1), (upper - lower) / width / 1.34)
    bandwidth = np.fmax(0.9 * np.nanmedian(spread) * rows.shape[1] ** -0.2, 0.6)
    kernel = np.exp(-0.5 * (np.subtract.outer(*[np.arange(count)] * 2) / bandwidth) ** 2)
    # Weights that sum to 1 within the range keep the density at a hard bound.
    densities = np.array(counts) @ kernel / kernel.sum(axis=0)
    return low + width * (np.arange(count) + 0.5), densities / rows.shape[1], False


def _as_density(panel: Any, is_discrete: bool, ticks: int) -> None:
    panel.set(yticks=[], ylim=(0, 1.05 * panel.get_ylim()[1]))
    panel.spines["left"].set_visible(False)
    panel.margins(x=0.1 if is_discrete else 0.01)
    panel.xaxis.set_major_locator(MaxNLocator(ticks + 1, steps=[1, 2, 5], integer=is_discrete))


def _drawable(values: Floats) -> Floats:
    """Blank the values near the end of the doubles, for which matplotlib cannot lay out an axis."""
    return np.where(np.abs(values) < 1e300, values, np.nan)


def _shortened(label: str) -> str:
    label = printable(label)
    return label if len(label) <= _LONGEST_NAME else f"{label[: _LONGEST_NAME - 1]}…"


def _panels(size: tuple[float, float], *boxes: Any) -> tuple[Figure, list[Any]]:
    """Make a figure with panels at fixed places. A layout engine would draw each figure twice."""
    figure = Figure(figsize=size)
    panels = [figure.add_axes(box) for box in boxes]
    for panel in panels:
        panel.locator_params(nbins=4)
    return figure, panels


def _svg(figure: Figure) -> str:
    file = io.StringIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    # A tenth of a point is fine enough for a path, and halves the size.
    return re.sub(r"(?m)^L (-?\d+\.\d)\d* (-?\d+\.\d)\d* $", r"L\1 \2", file.getvalue())
