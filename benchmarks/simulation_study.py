"""A simulation study of the pumps model: `with_data` against a loop in rjags, on one core.

    python benchmarks/simulation_study.py --datasets 1000

Both fit the same data sets with the same chains, warm-up and draws, and keep the posterior mean and
the 90% interval of beta. Times are of the CPU, from the first compilation to the last summary.
"""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray  # noqa: F401  Imports are left out of the time, as loading rjags is.

import gibbous as gb

EXAMPLES = Path(__file__).parent.parent / "examples"
BETA = 0.25
RJAGS = """
suppressMessages(library(rjags))
job <- jsonlite::fromJSON(commandArgs(TRUE)[1])
start <- proc.time()
found <- t(sapply(seq_len(nrow(job$x)), function(k) {
  data <- c(job$constants, list(x = job$x[k, ]))
  model <- jags.model(job$model, data, n.chains = job$chains, n.adapt = 0, quiet = TRUE)
  update(model, job$warmup, progress.bar = "none")
  fit <- coda.samples(model, c("beta", "theta"), job$draws, progress.bar = "none")
  beta <- unlist(fit[, "beta"])
  c(mean(beta), quantile(beta, c(0.05, 0.95)))
}))
cat(jsonlite::toJSON(list(seconds = sum((proc.time() - start)[1:2]), found = found), digits = 8))
"""


def with_gibbous(model, method, datasets, lengths):
    start, found = time.process_time(), []
    sampler = model.compile(method)
    for seed, data in enumerate(datasets):
        fit = sampler.with_data(data).sample(**lengths, seed=seed, threads=1, progress=False)
        beta = fit["posterior"]["beta"].values
        found.append([beta.mean(), *np.quantile(beta, [0.05, 0.95])])
    return time.process_time() - start, np.array(found)


def with_rjags(constants, datasets, lengths):
    job = {"model": str(EXAMPLES / "pumps.bug"), "constants": constants, **lengths}
    with tempfile.TemporaryDirectory() as folder:
        script, path = Path(folder, "study.R"), Path(folder, "job.json")
        script.write_text(RJAGS)
        path.write_text(json.dumps(job | {"x": [data["x"].tolist() for data in datasets]}))
        output = subprocess.run(["Rscript", script, path], capture_output=True, check=True).stdout
    result = json.loads(output)
    return result["seconds"][0], np.array(result["found"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in {"datasets": 1000, "chains": 8, "warmup": 1000, "draws": 1000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    lengths = vars(parser.parse_args())
    data = json.loads((EXAMPLES / "pumps.json").read_text())
    model = gb.Model.from_bugs(EXAMPLES / "pumps.bug", data)
    datasets = model.simulate({"beta": BETA}, lengths.pop("datasets"), seed=1)
    del data["x"]
    results = {"rjags": with_rjags(data, datasets, lengths)}
    results |= {x: with_gibbous(model, x, datasets, lengths) for x in ("textbook", "auto")}
    theirs, reference = results["rjags"]
    for name, (seconds, found) in results.items():
        coverage = np.mean((found[:, 1] < BETA) & (found[:, 2] > BETA))
        gap = abs(found[:, 0] / reference[:, 0] - 1).max()
        speed = f"{seconds:7.2f} s, {theirs / seconds:4.1f} times as fast"
        print(f"{name:8} {speed}; coverage {coverage:.3f}; means within {gap:.1%} of rjags's")


if __name__ == "__main__":
    main()
