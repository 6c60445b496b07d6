"""Node updates a second under method="textbook", beside JAGS, with every leaf observed.

    python benchmarks/networks/speed.py FOLDER [NAME ...] [--peer PYTHON]

The arguments are those of accuracy.py, and Rscript must have rjags. Both samplers run on one core,
are timed by CPU time without set-up, and record every unobserved node in every sweep.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from accuracy import exact

import gibbous as gb
from gibbous.read.nets import read_net
from gibbous.read.text import read_source

CHAINS, SWEEPS, REPEATS = 8, 50_000, 5
JAGS = """
suppressMessages(library(rjags))
source("data.R")
model <- jags.model("model.bug", data, n.chains = 1, n.adapt = 0, quiet = TRUE)
run <- function() jags.samples(model, unknowns, sweeps, progress.bar = "none")
cat(sum(system.time(run())[1:2]))
"""


def jags_seconds(path: Path, evidence: dict[str, str]) -> float:
    net, statements, data, unknowns = read_net(read_source(path)), [], [], []
    for k, node in enumerate(net.nodes):
        statements.append(f"x{k} ~ dcat(p{k}[{''.join(f'x{v}, ' for v in node.parents)}])")
        entries, shape = (", ".join(map(str, x)) for x in (node.table.ravel("F"), node.table.shape))
        data.append(f"p{k} = array(c({entries}), c({shape}))")
        if node.name in evidence:
            data.append(f"x{k} = {node.states.index(evidence[node.name]) + 1}")
        else:
            unknowns.append(f'"x{k}"')
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.bug").write_text("\n".join(["model {", *statements, "}"]))
        values = f"data <- list({','.join(data)})\nunknowns <- c({','.join(unknowns)})"
        Path(folder, "data.R").write_text(f"{values}\nsweeps <- {SWEEPS}\n")
        Path(folder, "run.R").write_text(JAGS)
        return float(subprocess.check_output(["Rscript", "run.R"], cwd=folder))


def gibbous_seconds(sampler: gb.Sampler) -> float:
    start = time.process_time()
    sampler.sample(SWEEPS, warmup=0, chains=CHAINS, seed=1, threads=1, progress=False)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["alarm", "hepar2"])
    parser.add_argument("--peer", default=sys.executable)
    options = parser.parse_args()
    for name in options.names:
        evidence, _ = exact(path := options.folder / f"{name}.bif.gz", options.peer, seed=1)
        model = gb.Model.from_network(path, evidence=evidence)
        sampler, updates = model.compile("textbook"), len(model.unknowns) * SWEEPS / 1e6
        pairs = [(gibbous_seconds(sampler), jags_seconds(path, evidence)) for _ in range(REPEATS)]
        ours, theirs = (updates / statistics.median(x) for x in zip(*pairs, strict=True))
        ours *= CHAINS
        print(f"{sampler.plan}\n")
        print(f"{name}: gibbous {ours:.1f} M, JAGS {theirs:.2f} M, {ours / theirs:.0f}x\n")


if __name__ == "__main__":
    main()
