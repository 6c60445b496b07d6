"""NumPy's .npz archives."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gibbous.errors import GibbousError
from gibbous.read.data.arrays import Entry
from gibbous.read.data.objects import read_object
from gibbous.read.text import reading


def read_npz(path: Path) -> Iterator[Entry]:
    with reading(path), path.open("rb") as file:
        try:
            # Unpickling would run code from the file.
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
        except Exception as error:  # Damage shows as errors of zipfile, zlib, NumPy and more.
            raise GibbousError(
                f"{path} is not a readable .npz file ({error})",
                cure="Write it again with numpy.savez, from arrays of numbers with NaN for None.",
            ) from None
    return read_object(arrays)
