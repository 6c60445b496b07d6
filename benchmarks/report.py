"""The cost of a report on the pumps model with many pumps, and of opening it in Chromium.

python benchmarks/report.py [PUMPS]
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import gibbous as gb

MODEL = Path(__file__).parent.parent / "examples" / "pumps.bug"


def main(count):
    rng = np.random.default_rng(1)
    data = {"n": count, "x": rng.poisson(rng.gamma(2, 2, count)), "k": 2, "m": 0.1, "alpha": 1}
    fit = gb.Model.from_bugs(MODEL, data).sample(1000, seed=1, progress=False)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path, began = Path(folder, "report.html"), time.process_time()
        gb.report(fit, path)
        seconds, size = time.process_time() - began, path.stat().st_size
        print(f"{count + 1:,} scalars of 8,000 draws: {seconds:.1f} s of CPU, {size / 1e6:.1f} MB")
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tools, spent = page.context.new_cdp_session(page), 0
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        steps = {
            "opening": lambda: page.goto(path.as_uri()),
            "sorting": lambda: page.click("#rows th:last-child"),
            "filtering": lambda: page.fill("#filter", "99"),
        }
        for name, step in steps.items():
            step()
            metrics = tools.send("Performance.getMetrics")["metrics"]
            before, spent = spent, next(x["value"] for x in metrics if x["name"] == "TaskDuration")
            print(f"{name}: {spent - before:.2f} s of CPU on the page's main thread")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
