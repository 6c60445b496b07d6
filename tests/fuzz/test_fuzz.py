"""A quick share of the campaign, and the harness itself."""

import pytest
from fuzz import stages
from fuzz.campaign import SEEDS, campaign

import gibbous as gb

COSTLY = {"planned": 15, "probed": 3, "explained": 3, "sampled": 1, "run": 8}


@pytest.mark.parametrize("language", SEEDS)
def test_a_mutated_text_gives_a_result_or_a_gibbous_error(language):
    entered, faults = campaign(language, 250, most=COSTLY)
    assert not faults, faults[0]
    assert entered["inputs"] == 250 and len(entered) > 1


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_data_that_overflow_in_a_plan_give_an_error_and_no_warning():
    text = "model { m ~ dnorm(1e20, 1); for (i in 1:3) { y[i] ~ dnorm(m, 1e308) } }"
    with pytest.raises(gb.GibbousError, match="no possible start"):
        gb.Model.from_bugs(text, {"y": [1, 0, 2]}).sample(4)


@pytest.mark.parametrize("huge", ["1e300", "1e999"])
@pytest.mark.parametrize(
    "loop", ["2:N) { m[i] ~ dnorm(m[i - @], 1) }", "2:@) { m[i] ~ dnorm(0, 1) }"]
)
def test_a_huge_lag_or_limit_is_explained_without_data(loop, huge):
    text = f"model {{ m[1] ~ dnorm(0, 1); for (i in {loop}; y ~ dnorm(m[2], 1) }}"
    model = gb.Model.from_bugs(text.replace("@", huge), observed=["y"])
    assert "y" in str(model.graph.markov_blanket("m"))
    assert "y" in str(model.conditional("m"))


def test_a_planted_fault_is_reported_with_its_input(monkeypatch):
    monkeypatch.setattr("gibbous.read.data.r_syntax._unquoted", lambda text: text[5])
    _, faults = campaign("dump", 20)
    assert "IndexError" in faults[0] and "<-" in faults[0]


@pytest.mark.parametrize("name", ["/x", "../x", "sub/../../x", "~/x", ".."])
@pytest.mark.parametrize("line", ["data to {}", "coda *, stem({})", "cd {}", "run {}"])
def test_a_script_that_names_a_file_outside_the_folder_is_not_run(line, name):
    assert [*stages.script(None, line.format(name))] == []
    assert next(stages.script(None, line.format("sub/x"))) == "run"
