"""A quick share of the campaign, and the inputs with which the long one has found faults."""

import pytest
from fuzz import stages
from fuzz.campaign import SEEDS, campaign

COSTLY = {"planned": 15, "probed": 3, "explained": 3, "sampled": 1, "run": 8}


@pytest.mark.parametrize("language", SEEDS)
def test_a_mutated_text_gives_a_result_or_a_gibbous_error(language):
    entered, faults = campaign(language, 250, most=COSTLY)
    assert not faults, faults[0]
    assert entered["inputs"] == 250 and len(entered) > 1


def test_a_planted_fault_is_reported_with_its_input(monkeypatch):
    monkeypatch.setattr("gibbous.read.data.r_syntax._unquoted", lambda text: text[5])
    _, faults = campaign("dump", 20)
    assert "IndexError" in faults[0] and "<-" in faults[0]


@pytest.mark.parametrize("name", ["/x", "../x", "sub/../../x", "~/x", ".."])
@pytest.mark.parametrize("line", ["data to {}", "coda *, stem({})", "cd {}", "run {}"])
def test_a_script_that_names_a_file_outside_the_folder_is_not_run(line, name):
    assert [*stages.script(None, line.format(name))] == []
    assert next(stages.script(None, line.format("sub/x"))) == "run"
