"""Run JAGS scripts with both `jags` and `gibbous jags`, and compare their CODA files.

    python benchmarks/jags_scripts.py FOLDER [--seconds 60]

Every .cmd file under FOLDER is run in a copy of its own folder. The layout agrees if the index
files are equal, and so are the iteration numbers. A mean agrees within 5 Monte Carlo errors plus 2%
of the sd, and is judged only if both runs have 100 effective draws and an R-hat under 1.05.
Times are CPU seconds of the whole process, imports included.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from gibbous.results.diagnostics.estimators import describe

PROGRAMS = {"jags": ["jags"], "gibbous": ["gibbous", "jags", "--threads", "1"]}


def run(program, script, folder, seconds):
    """The CPU time, or None if it failed."""
    shutil.copytree(script.parent, folder)
    before = sum(os.times()[2:4])
    done = subprocess.run(
        [*program, script.name],
        cwd=folder,
        capture_output=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds)),
    )
    return None if done.returncode else sum(os.times()[2:4]) - before


def read(index):
    """Its text, the iteration numbers, and a summary of each scalar."""
    files = sorted(index.parent.glob(index.name.replace("index", "chain[1-9]*")))
    chains = np.array([pd.read_csv(file, sep=r"\s+", header=None) for file in files])
    rows = [line.split() for line in index.read_text().splitlines()]
    table = [describe(chains[None, :, int(a) - 1 : int(b), 1].copy(), [])[0] for _, a, b in rows]
    return index.read_text(), chains[..., 0], np.array(table).T


def compare(theirs, ours):
    if [x.name for x in sorted(theirs.iterdir())] != [x.name for x in sorted(ours.iterdir())]:
        return "OTHER FILES"
    judged = wrong = total = 0
    for index in theirs.glob("*index.txt"):
        (text, numbers, a), (our_text, our_numbers, b) = read(index), read(ours / index.name)
        if text != our_text or not np.array_equal(numbers, our_numbers):
            return "OTHER LAYOUT"
        is_judged = (np.minimum(a[3], b[3]) > 100) & (np.maximum(a[5], b[5]) < 1.05)
        is_off = abs(a[0] - b[0]) > 5 * np.hypot(a[2], b[2]) + 0.02 * a[1]
        judged, wrong = judged + is_judged.sum(), wrong + (is_judged & is_off).sum()
        total += len(is_judged)
    return f"same layout; {judged} of {total} means judged, {wrong} differ"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=int, default=60)
    options, ratios = parser.parse_args(), []
    for script in sorted(options.folder.rglob("*.cmd")):
        with tempfile.TemporaryDirectory() as scratch:
            folders = {name: Path(scratch, name) for name in PROGRAMS}
            times = {x: run(PROGRAMS[x], script, folders[x], options.seconds) for x in PROGRAMS}
            verdict = ""
            if all(times.values()):
                verdict = compare(*folders.values())
                ratios.append(times["jags"] / times["gibbous"])
        shown = ", ".join(f"{x} {f'{t:.2f} s' if t else 'failed'}" for x, t in times.items())
        print(f"{script.relative_to(options.folder)!s:32} {shown:36} {verdict}", flush=True)
    print(f"{len(ratios)} run by both; the median ratio is {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
