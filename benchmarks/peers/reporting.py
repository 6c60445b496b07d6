"""Printing results as tables, and saving and loading them as JSON."""

from __future__ import annotations

import argparse
import contextlib
import json
import platform
import re
import statistics
import sys
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

from engines import ENGINES, PEERS
from results import Entry, Result, ratio


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in rows:
        print("  ".join(c.ljust(w) for c, w in zip(row, widths, strict=True)).rstrip())


def print_results(entries: dict[str, Entry], clock: str) -> None:
    header = "model engine set-up warm-up sampling cpu sweeps/s ESS ESS/s +set-up R-hat z MB"
    rows = [[*header.split(), "slowest", "flags"]]
    for model, entry in entries.items():
        for name in filter(entry.results.__contains__, ENGINES):
            r = entry.results[name]
            setup, sweeps, ess_rate, cold_rate = r.rates(clock).values()
            times = [setup, r.warmup_seconds, r.sampling_seconds, r.run_cpu_seconds]
            cells = [number(x) for x in (*times, sweeps, r.min_ess, ess_rate, cold_rate)]
            cells += [f"{r.max_rhat:.3f}", number(r.max_z), number(r.peak_rss_mb)]
            rows.append([model, name, *cells, r.slowest, ",".join(r.flags)])
    print_table(rows)
    print(f"Set-up and rates are by the {clock} clock.")


def print_ratios(entries: dict[str, Entry], clock: str) -> None:
    columns = {
        "gibbous / JAGS": (["jags", "jags-glm"], "ess_per_second"),
        "gibbous / best peer": (PEERS, "ess_per_second"),
        "with set-up: / JAGS": (["jags", "jags-glm"], "ess_per_second_with_setup"),
        "with set-up: / best peer": (PEERS, "ess_per_second_with_setup"),
    }
    table = {
        model: [ratio(entry, rivals, clock, key) for rivals, key in columns.values()]
        for model, entry in entries.items()
    }
    rows = [["model", *columns]]
    for model, found in table.items():
        rows.append([model, *(f"{number(x[0])} ({x[1]})" if x else "-" for x in found)])
    last = ["geometric mean"]
    for column in zip(*table.values(), strict=True):
        values = [x[0] for x in column if x]
        mean = statistics.geometric_mean(values) if values else None
        last.append(f"{number(mean)} ({len(values)} of {len(column)} models)")
    print_table([*rows, last])


def describe_machine() -> str:
    with contextlib.suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return f"{found[1]}, {platform.system()} {platform.machine()}"
    return f"{platform.system()} {platform.machine()}"


def save(path: Path, entries: dict[str, Entry], options: argparse.Namespace) -> None:
    models = {model: asdict(entry) for model, entry in sorted(entries.items())}
    for model, entry in entries.items():
        for name, result in entry.results.items():
            models[model]["results"][name]["rates"] = {c: result.rates(c) for c in ("cpu", "wall")}
    settings = {key: getattr(options, key) for key in ("scale", "cores", "seed")}
    report = {
        "machine": describe_machine(),
        "arviz": version("arviz"),
        **settings,
        "models": models,
    }
    rounded = json.loads(json.dumps(report), parse_float=lambda text: float(f"{float(text):.8g}"))
    text = json.dumps(rounded, indent=1)
    one_line_lists = re.sub(r"\[\n([^][]*)\]", lambda m: f"[{' '.join(m[1].split())}]", text)
    path.write_text(one_line_lists + "\n")


def load(path: Path, cores: int) -> dict[str, Entry]:
    report = json.loads(path.read_text())
    if report["cores"] != cores:
        sys.exit(f"{path} was measured with --cores {report['cores']}")
    print(f"Engines that are not run now keep their results from {path} ({report['machine']}).")
    entries = {}
    for model, stored in report["models"].items():
        for result in stored["results"].values():
            del result["rates"]
        stored["results"] = {name: Result(**r) for name, r in stored["results"].items()}
        entries[model] = Entry(**stored)
    return entries
