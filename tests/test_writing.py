"""Files keep their permissions and their arrays, and any path may start at home."""

import os
import stat
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import gibbous as gb
from gibbous.cli import main

QUIET = {"seed": 1, "progress": False}
TINY = "model { a ~ dnorm(0, 1); y ~ dnorm(a, 1) }"


@pytest.fixture(scope="module")
def tiny():
    return gb.Model.from_bugs(TINY, {"y": 1})


@pytest.mark.skipif(sys.platform == "win32", reason="no such permissions")
def test_what_is_private_stays_private(tiny, tmp_path):
    writers = {
        "fit.nc": lambda path: gb.save(tiny.sample(5, **QUIET), path),
        "run.nc": lambda path: tiny.sample(5, checkpoint=path, **QUIET),
        "fit.zarr": lambda path: tiny.sample(5, store=path, **QUIET),
        "sampler.py": tiny.export,
    }
    for name, write in writers.items():
        write(path := tmp_path / name)
        path.chmod(mode := 0o700 if path.is_dir() else 0o600)
        write(path)
        assert stat.S_IMODE(path.stat().st_mode) == mode, name


def test_a_read_only_file_is_not_replaced(tiny, tmp_path, monkeypatch):
    (path := tmp_path / "sampler.py").write_text("mine")
    monkeypatch.setattr(os, "access", lambda x, _: Path(x) != path)  # For root, all is writable.
    with pytest.raises(gb.GibbousError, match="read-only"):
        tiny.export(path)
    assert path.read_text() == "mine"


NAMES = [
    "in\\out",
    "in/out",
    "zarr.json",
    ".zattrs",
    "..",
    "c",
    "a:b",
    "tab\there",
    "x" * 300,
    "é ",
]


def test_any_name_survives_a_store_and_a_file(tmp_path):
    tables = {x: {"states": ["n", "y"], "table": [k + 1, 20]} for k, x in enumerate(NAMES)}
    for node in tables.values():
        node["table"] = [x / sum(node["table"]) for x in node["table"]]
    model = gb.Model.from_network(tables)
    expected = model.sample(30, **QUIET)["posterior"]
    assert len(expected.data_vars) == len(NAMES)
    first = model.sample(20, store=tmp_path / "net.zarr", **QUIET)
    gb.save(first, tmp_path / "net.nc")
    for name in ("net.zarr", "net.nc"):
        found = model.resume(tmp_path / name, 10, store=tmp_path / "longer.zarr")["posterior"]
        assert found.equals(expected) and [*found.data_vars] == [*expected.data_vars]


def test_so_does_the_name_of_an_axis(tmp_path):
    y = pd.Series([1.0, 2], pd.Index(["p", "q"], name="site\\plot"))
    text = "model { for (i in 1:2) { a[i] ~ dnorm(0, 1); y[i] ~ dnorm(a[i], 1) } }"
    model = gb.Model.from_bugs(text, {"y": y})
    found, expected = (model.sample(5, store=x, **QUIET) for x in (tmp_path / "fit.zarr", None))
    for group in ("posterior", "observed_data"):
        assert found[group].equals(expected[group])
        assert [*found[group].indexes["site\\plot"]] == ["p", "q"]


def test_any_path_may_start_at_home(tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(home))
    inputs = {
        "tiny.bug": TINY,
        "y.json": '{"y": 1}',
        "a.json": '{"a": 0}',
        "a.txt": "a ~ dnorm(y / 2, 2)",
        "density": "exp(-x^2)",
        "net.bif": "variable a { type discrete[2] { n, y }; } probability (a) { table 0.5, 0.5; }",
        "run.cmd": 'model in "~/tiny.bug"\ndata in "~/y.json"\ncompile\ninitialize\nmonitor a\n'
        'update 2\ncoda *, stem("~/C")\nparameters to "~/state.R"',
    }
    for name, text in inputs.items():
        (home / name).write_text(text)
    model = gb.Model.from_bugs("~/tiny.bug", "~/y.json")
    fit = model.sample(20, inits="~/a.json", updates="~/a.txt", checkpoint="~/run.nc", **QUIET)
    gb.save(fit, "~/fit.nc")
    gb.Model.from_fit("~/fit.nc").resume("~/run.nc", 1, store="~/fit.zarr")
    model.export("~/sampler.py")
    model.graph.draw("~/graph.dot")
    assert gb.Model.from_conditionals("~/a.txt", {"y": 1}).unknowns == ["a"]
    assert gb.Model.from_density("~/density", {"x": "real"}).unknowns == ["x"]
    assert gb.Model.from_network("~/net.bif").unknowns == ["a"]
    for line in ("sample ~/tiny.bug --data=~/y.json --draws 5 --out=~/cli.nc", "jags ~/run.cmd"):
        assert CliRunner().invoke(main, line, catch_exceptions=False).exit_code == 0
    with pytest.raises(gb.GibbousError, match="is an input"):
        gb.report("~/fit.nc", "~/fit.nc")
    with pytest.raises(gb.GibbousError, match="there is no file"):
        gb.Model.from_bugs("~/missing.bug")
    written = "run.nc fit.nc fit.zarr sampler.py graph.dot cli.nc Cindex.txt Cchain1.txt state.R"
    assert {x.name for x in home.glob("[!.]*")} == {*inputs, *written.split()}
    assert [*tmp_path.iterdir()] == [home]
