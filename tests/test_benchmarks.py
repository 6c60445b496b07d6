"""The benchmarks are too slow to run here, but must not fall behind the source or their index."""

import ast
import importlib
from pathlib import Path

import pytest

pytestmark = pytest.mark.quick

FOLDER = Path(__file__).parents[1] / "benchmarks"


def test_whatever_the_benchmarks_import_from_gibbous_exists():
    for path in FOLDER.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "gibbous":
                names = [x.name for x in node.names]
                module = importlib.__import__(node.module, fromlist=names)
                assert all(hasattr(module, name) for name in names), (path, names)


def test_the_index_names_every_script():
    index = (FOLDER / "README.md").read_text("utf-8")
    for path in (*FOLDER.glob("*.py"), *FOLDER.glob("*/run.py"), *FOLDER.glob("networks/*.py")):
        assert f"`{path.relative_to(FOLDER).as_posix()}`" in index
