"""The whole state of a run, in a form that netCDF can hold."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from gibbous.errors import GibbousError
from gibbous.run.fit.coordinates import labelled
from gibbous.run.fit.trees import Contents

if TYPE_CHECKING:
    import xarray as xr

GROUP = "sampler_state"  # Of a fit.


@dataclass(frozen=True)
class Snapshot:
    """It shares no memory with its run, and depends on no vector's width. Notes are as in JSON."""

    notes: dict[str, Any]
    arrays: dict[str, NDArray[Any]]

    def contents(self) -> Contents:
        found = labelled(self.arrays, {}, is_numbered=False)
        return found._replace(attributes={"notes": json.dumps(self.notes)})

    @staticmethod
    def of(fit: xr.DataTree) -> Snapshot:
        if GROUP not in fit.children:
            cause = f"this fit cannot be resumed: it has no group {GROUP}"
            cure = "A run that failed, or was stopped in mid-sweep, leaves none. Sample again."
            raise GibbousError(cause, cure=cure)
        arrays = {str(name): x.values for name, x in fit[GROUP].data_vars.items()}
        return Snapshot(json.loads(fit[GROUP].attrs["notes"]), arrays)
