"""Each test runs in a folder with the pumps model, its data, and an earlier result."""

import json
from pathlib import Path

import pytest
from support.pumps import COUNTS, TEXT


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("pumps.bug").write_text(TEXT)
    Path("pumps.json").write_text(json.dumps({"x": COUNTS}))
    Path("fit.nc").write_text("earlier")
