"""The posterior of the deviance, by gibbous and by JAGS's dic module.

python benchmarks/deviance.py MODEL.bug DATA [INITS]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

import gibbous as gb

RJAGS = """
suppressMessages(library(rjags))
load.module("dic", quiet = TRUE)
job <- jsonlite::fromJSON(commandArgs(TRUE)[1])
model <- jags.model(job$model, job$data, job$inits, n.chains = 4, quiet = TRUE)
update(model, 2000, progress.bar = "none")
draws <- jags.samples(model, "deviance", 10000, progress.bar = "none")$deviance
cat(jsonlite::toJSON(t(draws[1, , ]), digits = 10))
"""


def by_jags(model, data, inits):
    def plain(arrays):
        return {k: np.where(np.isnan(x), None, x).tolist() for k, x in arrays.items()}

    with tempfile.TemporaryDirectory() as folder:
        script, path = Path(folder, "deviance.R"), Path(folder, "job.json")
        script.write_text(RJAGS)
        path.write_text(json.dumps({"model": model, "data": plain(data), "inits": plain(inits)}))
        output = subprocess.run(["Rscript", script, path], capture_output=True, check=True).stdout
    draws = xr.Dataset({"deviance": (("chain", "draw"), np.array(json.loads(output)))})
    return xr.DataTree.from_dict({"posterior": draws})


def main(model, data, *inits):
    data, inits = gb.read_data(data), gb.read_data(list(inits))
    ours = gb.Model.from_bugs(model, data).sample(5000, seed=1, monitor="deviance", progress=False)
    for name, fit in {"gibbous": ours, "JAGS": by_jags(model, data, inits)}.items():
        row = gb.summary(fit).loc["deviance"]
        print(f"{name:8} mean {row['mean']:9.3f} ± {row['mcse_mean']:.3f}   sd {row['sd']:.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
