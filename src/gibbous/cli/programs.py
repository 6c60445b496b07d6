"""The installed programs. Each has its process to itself, and sets that up for a quick start."""

from __future__ import annotations

import atexit
import gc
import sys

from gibbous.cli.commands import main
from gibbous.cli.streams import tolerant_streams

_BETWEEN_FULL_COLLECTIONS = 200  # Collections of younger objects. Python's own is 10.


def program(*verb: str) -> None:
    """`gibbous`."""
    arguments = [*verb, *sys.argv[1:]]
    # Most objects come from imports and live to the end, so searching them for garbage is wasted.
    gc.set_threshold(*gc.get_threshold()[:2], _BETWEEN_FULL_COLLECTIONS)
    atexit.register(gc.freeze)
    with tolerant_streams():
        main(arguments, "gibbous")


def jags_program() -> None:
    """`gibbous-jags`, for callers that take the path of one program."""
    program("jags")
