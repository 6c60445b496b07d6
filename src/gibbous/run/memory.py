"""Whether something will fit in memory. The system would say yes, and kill the run later."""

from __future__ import annotations

from pathlib import Path

from gibbous.errors import GibbousError

_SURELY_FITS = 50e6  # Bytes, for which it is not worth asking.
# Where Linux keeps a container's limit: in version 2 of control groups, and in version 1.
_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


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
