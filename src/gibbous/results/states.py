"""The draws of a run as a list of states."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gibbous.model.tables import Floats

if TYPE_CHECKING:
    import xarray as xr


def states_of(fit: xr.DataTree) -> dict[str, Floats]:
    """Each array, with chains and draws on one axis."""
    arrays = {str(name): x.values for name, x in fit["posterior"].data_vars.items()}
    return {
        name[:-1] if name in ("chain_", "draw_") else name: x.reshape(-1, *x.shape[2:])
        for name, x in arrays.items()
    }
