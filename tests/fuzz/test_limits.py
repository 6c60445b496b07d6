"""Each input past a limit is refused with a short message, in a process with little memory."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")


def test_oversized_inputs_are_refused_under_a_cap_on_memory():
    from fuzz.oversized import CASES

    # Each thread of the linear algebra would reserve address space of its own.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command, folder = [sys.executable, "-m", "fuzz.oversized"], Path(__file__).parents[1]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    said = dict(line.split("\t")[1:] for line in done.stdout.splitlines())
    assert {name: said[name] for name, (_, due) in CASES.items() if due not in said[name]} == {}
    assert max(map(len, said.values())) < 20_000  # Up to 20 faults are told at once.
