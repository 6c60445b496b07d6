"""The whole state of a run, in a form that netCDF can hold."""

from __future__ import annotations

import json
import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError
from gibbous.results.coordinates import labelled
from gibbous.results.trees import Contents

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
        notes = json.dumps(self.notes)
        return found._replace(attributes={"notes": notes, "checksum": _checksum(self.arrays)})

    @staticmethod
    def of(fit: xr.DataTree) -> Snapshot:
        if GROUP not in fit.children:
            cause = f"this fit cannot be resumed: it has no group {GROUP}"
            cure = "A run that failed, or was stopped in mid-sweep, leaves none. Sample again."
            raise GibbousError(cause, cure=cure)
        arrays = {str(name): x.values for name, x in fit[GROUP].data_vars.items()}
        # The machine code takes positions in its arrays from the state, and trusts them.
        if (expected := fit[GROUP].attrs.get("checksum")) and expected != _checksum(arrays):
            cause = "the state of the chains in this fit has been changed or damaged"
            raise GibbousError(cause, cure="Resume the fit as it was saved, or sample again.")
        return Snapshot(json.loads(fit[GROUP].attrs["notes"]), arrays)


def _checksum(arrays: dict[str, NDArray[Any]]) -> str:
    return f"{sum(zlib.crc32(np.ascontiguousarray(x).data) for x in arrays.values()):x}"
