"""Many data sets on two Dask workers, against local threads, and again with a worker killed.

    python benchmarks/lost_worker.py --datasets 200

The cluster is of local processes, on the loopback address. The pumps model is fitted to simulated
data with the default options, so each run chooses its own lengths.
"""

import argparse
import os
import threading
import time
from pathlib import Path

import psutil
from distributed import Client, LocalCluster

import gibbous as gb

EXAMPLES = Path(__file__).parent.parent / "examples"


def tasks_done(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def kill_midway(client, goal, notes):
    while tasks_done(client) < goal:
        time.sleep(0.05)
    psutil.Process(min(client.run(os.getpid).values())).kill()
    notes.append(goal)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--datasets", type=int, default=200)
    count = parser.parse_args().datasets
    model = gb.Model.from_bugs(EXAMPLES / "pumps.bug", EXAMPLES / "pumps.json")
    datasets, sampler = model.simulate({"beta": 0.25}, count, seed=1), model.compile()

    def run(where, expected=None, **options):
        start, used = time.perf_counter(), time.process_time()
        fits = sampler.sample_many(datasets, seed=1, progress=False, **options)
        seconds, used = time.perf_counter() - start, time.process_time() - used
        pairs = zip(fits, expected or fits, strict=True)
        same = sum(a["posterior"].equals(b["posterior"]) for a, b in pairs)
        times = f"{seconds:6.1f} s, with {used:5.1f} s of this process's CPU"
        print(f"{where:28} {times}   {same} of {count} are the same")
        return fits

    local = run("one thread", threads=1)
    run("two threads", local, threads=2)
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    loopback["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}  # Of its health checks.
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **loopback)
    with cluster, Client(cluster) as client:
        run("two workers", local, executor=client)
        killed, goal = [], tasks_done(client) + count // 2
        threading.Thread(target=kill_midway, args=(client, goal, killed), daemon=True).start()
        run("two workers, one killed", local, executor=client)
        assert killed, "the run ended before a worker could be killed"


if __name__ == "__main__":
    main()
