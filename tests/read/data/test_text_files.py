"""Text files: decoding, and the JSON, R dump and BUGS formats."""

import os

import numpy as np
import pytest
from numpy.testing import assert_equal

from gibbous.errors import GibbousError, Source
from gibbous.read import text
from gibbous.read.data import Axis, read_data

pytestmark = pytest.mark.quick

NA = np.nan
EXPECTED = {"N": 2, "x": [1.5, NA, -0.002], "A": [[1, 2, 3], [4, 5, 6]]}
SAMPLES = {
    "json": '{"N": 2,\n "x": [1.5, null, -2e-3],\n "A": [[1, 2, 3], [4, 5, 6]]}\n',
    "jags": '"N" <-\n2L\n`x` <- c(1.5, NA, -2e-3) # it\'s (cm)\n'
    "A <- structure(c(1, 4, 2, 5, 3, 6), .Dim = as.integer(c(2, 3)))\n"
    '".RNG.name" <- "base::Super-Duper"; .RNG.seed <- 1\n',
    "r": "N = 2; x <-\nc(1.5, NA_real_, -0.002)\nA <-\nstructure(c(1, 4, 2, 5, 3, 6), dim = 2:3)\n",
    "dput": "list(N = 2, x = c(1.5, NA, -2e-3), A = structure(c(1, 4, 2, 5, 3, 6), dim = 2:3))",
    "bugs": "Data:\nlist(N = 2, x = c(1.5, NA, -2.0E-3),\n"
    "  A = structure(.Data = c(1, 2, 3, # first\n 4, 5, 6), .Dim = c(2, 3)))\n",
    "both": "list(N = 2)\nx[]\n1.5\nNA\n-.002\nEND\nA[,1] A[ , 3]\tA[,2]\n1 3 2 # a\n4 6\n5\nEND\n",
}
SAVED = {
    "clean": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig") + b"\x1a",
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "pasted": lambda text: text.translate(str.maketrans('- "', "−\xa0”")).encode(),
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_data(path)

    return read


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("sample", SAMPLES)
def test_each_format_is_found_by_content_however_it_was_saved(read, sample, saved):
    data = read(SAVED[saved](SAMPLES[sample]))
    assert data.keys() == EXPECTED.keys()
    for name, values in EXPECTED.items():
        assert isinstance(data[name], np.ndarray)
        np.testing.assert_array_equal(data[name], np.array(values, float), strict=True)


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ("c(TRUE, F, Inf, -Inf, NaN, NA_integer_, 1e3L)", [1, 0, np.inf, -np.inf, NA, NA, 1000]),
        ("c(3:1, c(-1:1), - 2, 0x1.8p+1)", [3, 2, 1, -1, 0, 1, -2, 3]),
        ("numeric(0)", []),
        ("integer(2)", [0, 0]),
        ("c(5)", [5]),
        ("as.integer(c(2.7, -2.7))", [2, -2]),
        ('structure(c(2L, NA, 1L), levels = c("a#", "b"), class = "factor")', [2, NA, 1]),
        ("structure(.Data = 1:4, .Dim = c(2, 2))", [[1, 3], [2, 4]]),
        ("structure(1:8, dim = c(2L, 2L, 2L))", [[[1, 5], [3, 7]], [[2, 6], [4, 8]]]),
    ],
)
def test_r_constants(read, written, values):
    np.testing.assert_array_equal(
        read(f"y <- {written}")["y"], np.array(values, float), strict=True
    )


def test_long_vectors_keep_every_digit(read):
    values = np.random.default_rng(1).normal(size=20_000)
    assert_equal(read(f"y <- c({', '.join(map(str, values))}, 1:2)")["y"], [*values, 1, 2])


def test_r_names_become_labels(read):
    data = read(
        'v <- c(a = 1, `b c` = 2)\nm <- structure(1:2, dim = 1:2, dimnames = list(NULL, k = c("p", '
        '"q")))\nd <- structure(list(w = c(3, 4)), class = "data.frame", row.names = c(NA, -2L))'
    )
    assert_equal(dict(data), {"v": [1, 2], "m": [[1, 2]], "w": [3, 4]})
    assert data.labels == {
        "v": (Axis(None, ("a", "b c")),),
        "m": (None, Axis("k", ("p", "q"))),
        "w": (None,),
    }


def test_rectangle_of_three_dimensions(read):
    data = read("B[,1,1] B[,2,1] B[,1,2] B[,2,2]\n1 2 3 4\n")
    assert_equal(data["B"], [[[1, 3], [2, 4]]])


def test_json_records_and_words(read):
    data = read('[{"x": "NA", "y": true}, {"x": "-Inf"}]')
    assert_equal(dict(data), {"x": [NA, -np.inf], "y": [1, NA]})


def test_latin_1_in_a_comment(read):
    assert read("# café\nN <- 2".encode("latin-1")) == {"N": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"N": 1,\n"A": [[1, 2], [3]]}', r"line 2: A is ragged: A\[1\] has length 2, but A\[2\]"),
        ('{"y": [1, "2"]}', r"y\[2\] is '2', which is not a number"),
        ('{"y": {"a": 1}}', "y is {...}, which is not a number"),
        ('{"y": [1, NA]}', "missing value as null"),
        ('{"y": [1, 2', "ends too soon"),
        ('{"y": 1,\n"y": 2}', "y is 1 in .*line 1, but 2 in .*line 2"),
        ('{"y": ' + "[" * 100_000, "nested too deeply"),
        ('{"y": ' + "[" * 70 + "]" * 70 + "}", "nested more than 32 deep"),
        ("y <- " + "c(" * 100_000, "nested more than 32 deep"),
        ("y <- 1:1e12", "cannot make the values of '1:1e12'"),
        ("y <- 1:NA", "cannot make the values"),
        ("y <- numeric(1e12)", "cannot make the values"),
        ("N <- 1\ny <- c(1, 2,\n3", "line 2: the file ends before this is closed"),
        ("y <-", "ends before a value"),
        ("y <- c(1,\n2 3, 4)", "line 2: expected a comma"),
        ("y <- c(1, , 2)", "expected a value, not ','"),
        ("y <- 1/3", "expected a name and <-, not '/'"),
        ('y <- system("ls")', r"not run, so cannot call system\(\)"),
        ('y <- c("a", "b")', "y holds text"),
        ('y <- c(1, "b")', "this is not a number"),
        ("y <- NULL", "y is not a number"),
        ("y <- structure(1:5, .Dim = c(2, 3))", "y has 5 values, but .* 2 by 3, need 6"),
        ("y <- structure(1:6, .Dim = c(-2, -3))", "not possible dimensions"),
        ("y <- structure(1:6, .dim = c(2, 3))", "Write .Dim"),
        ("y <- structure(1:6, c(2, 3))", "one set of values"),
        ("list(A = structure(1:6, .Dim = c(2L, 3L)))", "may be by rows"),
        ("d <- list(A = structure(.Data = 1:6, .Dim = c(2, 3)))", "may be by rows"),
        ("list(list(a = 1), list(a = 2))", "item 1 of the list has no name"),
        ("list(a = 1))", "expected list"),
        ("x[] y[]\n1 2\n3\n5 6\nEND", "line 3: this row does not have one value for each of the 2"),
        ("x[] y[]\n1 2\n3 4,5\nEND", "line 3: '4,5' is not a number"),
        ("A[,1] A[,999999999]\n1 2\nEND", r"no column A\[,2\]"),
        ("A[,1] A[]\n1 2\nEND", r"A\[\] does not fit"),
        (b"y <- \x961", "not UTF-8"),
        ("y <- 1".encode("utf-16"), "UTF-16"),
        (" \n", "is empty"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_text_is_explained(read, content, message):
    with pytest.raises(GibbousError, match=message):
        read(content)


def test_unreadable_paths(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "LARGEST_TEXT_FILE", 3)
    (tmp_path / "long").write_text("N <- 1")
    for name, message in [("no.R", "no file"), ("no.npz", "no file"), ("long", "over the limit")]:
        with pytest.raises(GibbousError, match=message):
            read_data(tmp_path / name)
    with pytest.raises(GibbousError, match="is a directory"):
        text.read_source(os.fspath(tmp_path))


def test_plain_keeps_places():
    assert text.plain(Source("μ\u2009∼ “a” − 1", "m")) == Source('μ ~ "a" - 1', "m")
