"""Python objects, binary files, and merging."""

import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_equal

from gibbous.errors import GibbousError
from gibbous.read.data import Axis, read_data

pytestmark = pytest.mark.quick

NA = np.nan
FILES = Path(__file__).parent / "data_files"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (True, 1),
        (None, NA),
        (np.float32(2), 2),
        (np.ma.masked, NA),
        ([], []),
        (range(2), [0, 1]),
        ([[1, None], (np.bool_(True), Decimal("0.5"))], [[1, NA], [1, 0.5]]),
        ([np.ma.array([1, 2], mask=[0, 1]), [np.array(3), pd.NA]], [[1, NA], [3, NA]]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, NA]),
        (np.array([1, None]), [1, NA]),
        (pd.Series([1, None], dtype="Int64"), [1, NA]),
        (pd.array([True, None], dtype="boolean"), [1, NA]),
        (pd.Series(["b", None, "a"], dtype="category"), [2, NA, 1]),
        (pd.Categorical(["b", "a"], categories=["b", "a"]), [1, 2]),
        (pd.DataFrame({"a": [5.0, 6], "b": pd.Categorical([20, 10])}), [[5, 2], [6, 1]]),
        (xr.DataArray([[1, 2]]), [[1, 2]]),
    ],
)
def test_values(value, expected):
    array = read_data({"y": value})["y"]
    assert type(array) is np.ndarray
    np.testing.assert_array_equal(array, np.array(expected, float), strict=True)


@pytest.mark.parametrize("wrap", [np.asarray, np.ma.array, pd.Series, pd.DataFrame, xr.DataArray])
def test_arrays_are_copied(wrap):
    given = wrap(np.ones(3))
    data = read_data({"y": given})
    assert data["y"].flags.writeable
    assert not np.shares_memory(data["y"], np.asarray(given))
    assert not np.shares_memory(data["y"], read_data(data)["y"])


def test_labels():
    frame = pd.DataFrame({"a": [1, 2]}, index=pd.Index(["p", "q"], name="site"))
    dataset = xr.Dataset({"z": (("t", "k"), [[1, 2]])}, coords={"t": [1990]})
    data = read_data(frame, [dataset, {"X": frame, "s": pd.Series([1]), "N": 1}])
    site = Axis("site", ("p", "q"))
    assert data.labels == {
        "a": (site,),
        "z": (Axis("t", (1990,)), Axis("k", (1, 2))),
        "X": (site, Axis(None, ("a",))),
        "s": (None,),
        "N": (),
    }
    assert read_data({"a": [1, 2]}, data).labels == data.labels
    data["a"] = np.ones(3)
    assert read_data(data).labels["a"] == (None,)


def test_sources_must_agree():
    assert_equal(dict(read_data({"y": [1, None]}, {"y": [1, NA], "N": 2})), {"y": [1, NA], "N": 2})
    with pytest.raises(GibbousError, match=r"N is 3 in source 1 \(dict\), but 2 in .*list.rds"):
        read_data({"N": 3}, FILES / "list.rds")
    with pytest.raises(GibbousError, match=r"its size is 2 in .* but 1 by 2 in"):
        read_data({"y": [1, 2]}, {"y": [[1, 2]]})


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"y": [[1, 2], 3]}, r"y\[1\] has length 2, but y\[2\] is not a list"),
        ({"y": np.array([["1"]])}, r"y\[1,1\] is '1'"),
        (pd.DataFrame({"g": ["a"]}), "astype"),
        ({"y": pd.Series(pd.to_datetime(["2020-01-01"]))}, "dates"),
        ({"y": np.array([1j])}, "not a number"),
        ({"y": {1, 2}}, "not a number"),
        ({"y": [10**400]}, r"y\[1\] is too large"),
        ({"y": range(10**30)}, "more than 50,000,000 values"),
        ({1: 2}, "not a string"),
        (np.ones(3), "type ndarray"),
        (FILES / "range.rds", "ranges hold more than"),
        (FILES / "text.rds", "text.rds: name holds text"),
    ],
)
def test_bad_sources_are_explained(source, message):
    with pytest.raises(GibbousError, match=message):
        read_data(source)


def test_r_binary_files():
    data = read_data(FILES / "workspace.RData", FILES / "list.rds", FILES / "A.rds")
    assert_equal(
        dict(data),
        {
            "N": 2,
            "x": [1.5, NA, -2],
            "A": [[1, 2, 3], [4, 5, NA]],
            "wet": [1, NA],
            "dose": [3, 4],
            "group": [2, 1],
            "X": [[3, 2], [4, 1]],
        },
    )
    assert data["N"].shape == ()
    assert data.labels["A"] == (Axis("rat", ("a", "b")), None)
    assert data.labels["wet"] == (Axis(None, ("north", "south")),)
    assert data.labels["X"] == (Axis(None, ("r", "s")), Axis(None, ("dose", "group")))


def test_r_classes_whose_stored_numbers_are_not_their_values(tmp_path):
    expected = {"big": [3, -2, NA, 2**40], "spss": [1, NA, NA]}
    assert_equal(dict(read_data(FILES / "classes.rds")), expected)
    with pytest.raises(GibbousError, match="bits is of R's class bit"):
        read_data(FILES / "bits.rds")
    (dump := tmp_path / "big.R").write_text('n <- structure(c(1.5e-323, NaN), class = "integer64")')
    with pytest.raises(GibbousError, match="n is of R's class integer64"):
        read_data(dump)


@pytest.mark.filterwarnings("ignore:.*holds words")
def test_words_that_are_not_in_utf8_stay_apart(tmp_path):
    data = read_data(FILES / "towns.rds")
    assert_equal(dict(data), {"town": [2, 1, 2], "raw": [2, 1, 1], "count": [3, -2, NA]})
    assert data.categories["town"] == ("Zärich", "Zürich")
    frame = b'd <- structure(list(g = c("Z\xfc", "Z\xe4")), class = "data.frame")'
    (dump := tmp_path / "towns.R").write_bytes(frame)
    with pytest.raises(GibbousError, match="not UTF-8"):
        read_data(dump)


def test_npz_is_read_but_never_unpickled(tmp_path):
    np.savez(tmp_path / "good.npz", N=2, y=np.eye(2, dtype=bool))
    assert_equal(dict(read_data(tmp_path / "good.npz")), {"N": 2, "y": np.eye(2)})
    np.savez(tmp_path / "pickled.npz", y=np.array([1, None]))
    with pytest.raises(GibbousError, match="not a readable"):
        read_data(tmp_path / "pickled.npz")


@pytest.mark.parametrize("name", ["cut.rds", "cut.RData", "cut.npz"])
def test_damaged_binary_files(tmp_path, name):
    (tmp_path / name).write_bytes((FILES / "list.rds").read_bytes()[:60])
    with pytest.raises(GibbousError, match=f"{name} is not a readable"):
        read_data(tmp_path / name)


def test_slow_libraries_are_imported_late():
    program = (
        "import sys, gibbous.read.data as data; data.read_data({'y': [1, None]});"
        "assert not {'pandas', 'xarray', 'rdata', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
