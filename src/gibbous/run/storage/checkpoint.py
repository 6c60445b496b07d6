"""Saving a long run as it goes, so that little is lost if it is killed."""

from __future__ import annotations

import gc
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from gibbous.arguments import File, path_of
from gibbous.errors import GibbousError, warn
from gibbous.run.storage.files import save
from gibbous.writing import check_writable

if TYPE_CHECKING:
    import xarray as xr

_PERIOD_SECONDS = 10.0
_LARGEST_SHARE = 0.05  # Of a run's time. Where writing is slow, the period grows.


class Checkpoint:
    """A file that holds a run so far, as a fit that can be resumed.

    It takes the last fit too, unless its owner will save that elsewhere.
    """

    def __init__(self, path: File, takes_last: bool = True) -> None:
        self.path, self.takes_last = path_of(path), takes_last
        check_writable(self.path)
        self.is_written = self._has_warned = False
        self._due = time.perf_counter() + _PERIOD_SECONDS

    def save_if_due(self, make_fit: Callable[[], xr.DataTree]) -> None:
        if (began := time.perf_counter()) >= self._due:
            self.save(make_fit())
            gc.collect()  # A tree is a cycle, and holds a copy of the chains' state.
            taken = time.perf_counter() - began
            self._due = began + max(_PERIOD_SECONDS, taken / _LARGEST_SHARE)

    def save(self, fit: xr.DataTree) -> None:
        """A full disk is no reason to give up the draws that are in memory."""
        try:
            save(fit, self.path)
            self.is_written = True
        except GibbousError as error:
            if not self._has_warned:
                text = f"{error.cause}. Any earlier checkpoint is whole, and the run is unharmed."
                warn(text)
            self._has_warned = True
