"""The largest error in any marginal of each published network, with default settings.

    python benchmarks/networks/accuracy.py FOLDER [NAME ...] [--peer PYTHON] [--seed N]

FOLDER has the networks as NAME.bif.gz, as pgmpy 1.0 does in `utils/example_models`. PYTHON has
pgmpy and pyAgrum. Their answers are kept in the folder. Times are CPU times, on one thread.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

import gibbous as gb


def exact(path: Path, peer: str, seed: int) -> tuple[dict[str, str], dict[str, list[float]]]:
    """The evidence, and the marginals, which are empty if pyAgrum fails."""
    kept = path.with_name(f"{path.name}.{seed}.jsonl")
    if not kept.exists():
        command = [peer, Path(__file__).with_name("exact.py"), path, str(seed)]
        if printed := subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout:
            kept.write_text(printed)
    evidence, marginals, *_ = [*map(json.loads, kept.read_text().splitlines()), {}]
    return evidence, marginals


def row(path: Path, peer: str, seed: int) -> str:
    evidence, marginals = exact(path, peer, seed)
    clocks = [time.process_time()]
    model = gb.Model.from_network(path, evidence=evidence)
    clocks.append(time.process_time())
    sampler = model.compile()
    clocks.append(time.process_time())
    fit = sampler.sample(seed=seed, threads=1, progress=False)
    clocks.append(time.process_time())
    table, posterior = gb.summary(fit)["probability"], fit["posterior"]
    of_tables, of_draws = [], []
    for name, truth in marginals.items():
        draws = posterior[name].values.ravel()
        of_draws.append(abs(np.bincount(draws, minlength=len(truth)) / draws.size - truth).max())
        of_tables.append(abs(table[name].to_numpy() - truth).max())
    cells = [
        path.name.partition(".")[0],
        len(model.states),
        "yes" if sampler.plan.is_independent else "no",
        *(f"{max(errors, default=np.nan):.4f}" for errors in (of_tables, of_draws)),
        *(f"{seconds:.2f}" for seconds in np.diff(clocks)),
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--peer", default=sys.executable)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    paths = [options.folder / f"{name}.bif.gz" for name in options.names]
    print("| network | nodes | independent | error of tables | of draws | read | compile | run |")
    for path in paths or sorted(options.folder.glob("*.bif.gz")):
        print(row(path, options.peer, options.seed), flush=True)


if __name__ == "__main__":
    main()
