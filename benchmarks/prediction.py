"""CPU seconds for replicates and the log likelihood of a fit, on some of the peers' models.

python benchmarks/prediction.py linreg logit_glmm
"""

import runpy
import sys
import time
from pathlib import Path

import gibbous as gb

MODELS = Path(__file__).parent / "peers" / "models"


def main(*names):
    for name in names:
        data = runpy.run_path(str(MODELS / name / "data.py"))["make"]()
        model = gb.Model.from_bugs(MODELS / name / "model.bug", data)
        fit = model.sample(250, warmup=200, seed=1, threads=1, progress=False)
        for group, method in {
            "posterior_predictive": model.sample_posterior_predictive,
            "log_likelihood": model.compute_log_likelihood,
        }.items():
            start = time.process_time()
            count = sum(x.size for x in method(fit)[group].data_vars.values())
            seconds = time.process_time() - start
            print(f"{name:14} {group:21} {count:12,} values {seconds:6.2f} s, with compilation")


if __name__ == "__main__":
    main(*sys.argv[1:])
