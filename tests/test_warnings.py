"""A warning points at the user's own line, however deep in the compiler it arises."""

import pytest

import gibbous as gb

pytestmark = pytest.mark.quick

TEXT = "model { mu ~ dnorm(0, 1); y ~ dnorm(mu, 1) }"


def test_from_reading_a_table_of_words(tmp_path):
    (path := tmp_path / "woods.csv").write_text("\n".join(["wood", *"ABCDEFGHIJ"]))
    with pytest.warns(gb.GibbousWarning, match="1 = A, .* 10 = J$") as caught:
        gb.read_data(path)
    assert [x.filename for x in caught] == [__file__]


def test_from_within_a_run():
    with pytest.warns(gb.GibbousWarning, match="muu") as caught:
        gb.Model.from_bugs(TEXT, {"y": 1}).sample(10, inits={"muu": 0})
    assert [x.filename for x in caught] == [__file__]
