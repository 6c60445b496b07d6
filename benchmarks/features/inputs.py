"""Seeded models, data and files of any size. Files are written in the current folder."""

import functools
import itertools
import json
import runpy
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
import rdata

import gibbous as gb

BENCHMARKS = Path(__file__).resolve().parents[1]
EXAMPLES = BENCHMARKS.parent / "examples"
QUIETLY = {"seed": 1, "threads": 1, "progress": False}


class Problem(NamedTuple):
    text: str
    data: dict

    def model(self):
        return gb.Model.from_bugs(self.text, self.data)

    def files(self):
        """The model and its data, as `jags` reads them."""
        Path("model.bug").write_text(self.text)
        Path("data.R").write_text(r_dump(self.data))
        return "model.bug", "data.R"


def pumps(count=10):
    rng, data = np.random.default_rng(1), json.loads((EXAMPLES / "pumps.json").read_text())
    if count != data["n"]:
        data |= {"n": count, "x": rng.poisson(rng.gamma(1.8, 4, count))}
    return Problem((EXAMPLES / "pumps.bug").read_text(), data)


def _from_folder(folder):
    data = runpy.run_path(str(folder / "data.py"))["make"]()
    return Problem((folder / "model.bug").read_text(), data)


def glmm():
    return _from_folder(BENCHMARKS / "peers/models/logit_glmm")


def glmm_builder():
    path = BENCHMARKS / "peers/models/logit_glmm/gibbous_model.py"
    return functools.partial(runpy.run_path(str(path))["build"], glmm().data)


def crossed():
    return _from_folder(BENCHMARKS / "large/crossed")


def written_out(count):
    """A hierarchical model with a statement for each node, as a program might write it."""
    lines, rng = ["mu ~ dnorm(0, 0.01)", "tau ~ dgamma(1, 1)"], np.random.default_rng(1)
    for k in range(count // 2 - 1):
        lines += [f"a{k} ~ dnorm(mu, tau)", f"y{k} ~ dnorm(a{k}, 4)"]
    data = {f"y{k}": rng.normal() for k in range(count // 2 - 1)}
    return Problem("\n".join(["model {", *lines, "}"]), data)


@functools.cache
def fit_of(problem, *size, **options):
    """Eight chains of 1,000 draws."""
    return problem(*size).model().sample(1000, **QUIETLY, **options)


def saved_fit(*size):
    gb.save(fit_of(pumps, *size), "fit.nc")
    return "fit.nc"


def study(count):
    problem = pumps()
    return problem, problem.model().simulate({"beta": 0.25}, count, seed=1)


def script(problem, monitor, sweeps):
    model, data = problem.files()
    lines = [f'model in "{model}"', f'data in "{data}"', "compile, nchains(4)", "initialize"]
    lines += [f"update {sweeps // 10}", *(f"monitor {name}" for name in monitor)]
    Path("run.cmd").write_text("\n".join([*lines, f"update {sweeps}", "coda *", ""]))
    return "run.cmd"


def _numbers(array):
    return ", ".join(map(str, np.ravel(array, "F").tolist()))


def r_dump(data):
    def value(x):
        vector = f"c({_numbers(x)})"
        return f"structure({vector}, .Dim = c({_numbers(x.shape)}))" if np.ndim(x) > 1 else vector

    return "".join(f'"{name}" <- {value(x)}\n' for name, x in data.items())


def _bugs_list(data):
    return f"list({', '.join(f'{name} = c({_numbers(x)})' for name, x in data.items())})"


_WRITERS = {
    "csv": lambda path, data: pd.DataFrame(data).to_csv(path, index=False),
    "json": lambda path, data: path.write_text(
        json.dumps({k: x.tolist() for k, x in data.items()})
    ),
    "R": lambda path, data: path.write_text(r_dump(data)),
    "txt": lambda path, data: path.write_text(_bugs_list(data)),
    "rds": rdata.write_rds,
    "npz": lambda path, data: np.savez(path, **data),
}


@functools.cache
def data_file(suffix, count):
    """So many numbers, in five columns of reals and five of counts."""
    rng, rows = np.random.default_rng(1), count // 10
    data = {f"x{k}": rng.normal(size=rows).round(4) for k in range(5)}
    data |= {f"n{k}": rng.poisson(20, rows).astype(np.int32) for k in range(5)}
    _WRITERS[suffix](path := Path(f"data{count}.{suffix}"), data)
    return str(path)


@functools.cache
def dag(count):
    """Each node has up to three parents among the eight before it."""
    rng, graph = np.random.default_rng(1), nx.DiGraph()
    for k in range(1, count):
        parents = rng.integers(max(k - 8, 0), k, rng.integers(1, 4))
        graph.add_edges_from((f"v{parent}", f"v{k}") for parent in parents)
    return graph


def graph_text(count):
    return "\n".join(f"{a} -> {b}" for a, b in dag(count).edges)


def _tables(count):
    """For each node of three states: its parents, and a row for each combination of theirs."""
    rng, graph = np.random.default_rng(1), dag(count)
    for name, parents in graph.pred.items():
        yield name, list(parents), rng.dirichlet([2, 2, 2], 3 ** len(parents)).round(8)


def _bif(count):
    yield "network random { }"
    yield from (f"variable {x} {{ type discrete [ 3 ] {{ a, b, c }}; }}" for x in dag(count))
    for name, parents, rows in _tables(count):
        yield f"probability ( {name} {'| ' * bool(parents)}{', '.join(parents)} ) {{"
        for states, row in zip(itertools.product("abc", repeat=len(parents)), rows, strict=True):
            yield f"  {'(' + ', '.join(states) + ')' if parents else 'table'} {_numbers(row)};"
        yield "}"


def _xmlbif(count):
    yield '<?xml version="1.0"?><BIF VERSION="0.3"><NETWORK><NAME>random</NAME>'
    states = "".join(f"<OUTCOME>{x}</OUTCOME>" for x in "abc")
    yield from (f'<VARIABLE TYPE="nature"><NAME>{x}</NAME>{states}</VARIABLE>' for x in dag(count))
    for name, parents, rows in _tables(count):
        given = "".join(f"<GIVEN>{x}</GIVEN>" for x in parents)
        table = " ".join(map(str, rows.ravel()))
        yield f"<DEFINITION><FOR>{name}</FOR>{given}<TABLE>{table}</TABLE></DEFINITION>"
    yield "</NETWORK></BIF>"


def _hugin(count):
    yield "net { }"
    yield from (f'node {x} {{ states = ("a" "b" "c"); }}' for x in dag(count))
    for name, parents, rows in _tables(count):
        nested = str(rows.reshape([3] * (len(parents) + 1)).tolist())
        data = nested.translate(str.maketrans("[]", "()", ","))
        yield f"potential ( {name} {'| ' * bool(parents)}{' '.join(parents)} ) {{ data = {data}; }}"


@functools.cache
def network_file(suffix, count):
    lines = {"bif": _bif, "bifxml": _xmlbif, "net": _hugin}[suffix](count)
    (path := Path(f"network{count}.{suffix}")).write_text("\n".join(lines) + "\n")
    return str(path)


def network_query(count):
    """A file, and evidence on every leaf."""
    leaves = [name for name, children in dag(count).succ.items() if not children]
    return network_file("bif", count), dict(zip(leaves, itertools.cycle("abc")))
