"""NumPy's .npz archives."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gibbous.errors import GibbousError
from gibbous.read.data.arrays import Entry
from gibbous.read.data.objects import read_object
from gibbous.read.text import reading

LARGEST_NPZ = 4_000_000_000  # Bytes unpacked: as many doubles as an array may have.


def read_npz(path: Path) -> Iterator[Entry]:
    """Yield the arrays of an .npz file. Nothing in it is unpickled."""
    with reading(path), path.open("rb") as file:
        try:
            # Unpickling would run code from the file.
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            assert archive.zip  # It is None only once it is closed.
            size = sum(member.file_size for member in archive.zip.infolist())
            arrays = dict(archive) if size <= LARGEST_NPZ else None
        except Exception as error:  # Damage shows as errors of zipfile, zlib, NumPy and more.
            raise GibbousError(
                f"{path} is not a readable .npz file ({error})",
                cure="Write it again with numpy.savez, from arrays of numbers with NaN for None.",
            ) from None
    if arrays is None:
        cause = f"{path} unpacks to over {LARGEST_NPZ // 10**9} GB, the limit for an .npz file"
        raise GibbousError(cause, cure="Save only the arrays that the model uses.")
    return read_object(arrays)
