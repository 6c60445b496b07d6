"""Whether something will fit in memory. The system would say yes, and kill the run later."""

from __future__ import annotations

import math
import mmap
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gibbous.errors import GibbousError
from gibbous.lanes.program import aligned_zeros

_SURELY_FITS = 50e6  # Bytes, for which it is not worth asking.
_FEWEST_MAPPED, _MOST_MAPPED = 2e6, 2e8  # Bytes. More would delay the first sweep.
# Where Linux keeps a container's limit: in version 2 of control groups, and in version 1.
_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


def resident_zeros(shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    """With all pages mapped at once: faults on each can outlast a small model's sweeps."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    if sys.platform == "linux" and _FEWEST_MAPPED < size < _MOST_MAPPED:
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE
        return np.frombuffer(mmap.mmap(-1, size, flags), dtype).reshape(shape)
    return aligned_zeros(shape, dtype)


def free_memory() -> int:
    """In bytes."""
    import psutil

    limits = [path.read_text().strip() for path in _LIMITS if path.exists()]
    held = psutil.Process().memory_info().rss
    room = [int(limit) - held for limit in limits if limit.isdigit()]
    return max(min([int(psutil.virtual_memory().available), *room]), 0)


def fits(needed: int) -> bool:
    return needed < _SURELY_FITS or needed <= free_memory()


def too_large(what: str, needed: int, cure: str) -> GibbousError:
    cause = f"{what} would take {size(needed)}, more memory than there is"
    if needed > (free := free_memory()):
        cause += f" ({size(free)} is free)"
    return GibbousError(cause, cure=cure)


def size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"
