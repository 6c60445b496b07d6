"""The share of the slow posterior cases that a run of the tests takes.

The commit picks the share, so a run can be repeated, and successive commits cover all the cases.
"""

import functools
import os
import subprocess
from pathlib import Path

SHARES = 8


@functools.cache
def share():
    """GIBBOUS_SHARE, or else the hash of the commit. Outside a clone it is 0."""
    if given := os.environ.get("GIBBOUS_SHARE"):
        return int(given) % SHARES
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return 0
    return int(subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=root), 16) % SHARES


def names_to_run(cases):
    """The quick cases, and this run's share of those that are marked `thorough`."""
    slow = [name for name, case in cases.items() if "thorough" in case]
    taken = slow if os.environ.get("GIBBOUS_THOROUGH") else slow[share() :: SHARES]
    return [name for name in cases if name not in slow or name in taken]


def half_of(cases):
    """Every other case, so that two successive shares cover them all."""
    return list(cases) if os.environ.get("GIBBOUS_THOROUGH") else list(cases)[share() % 2 :: 2]
