"""Tiny models on which Gibbs samplers are known to go wrong.

A case in `pitfalls/` has either the exact moments to `expect`, from a closed form, enumeration or
quadrature, or the line and words that its `error` must give.
"""

import json
import re
from pathlib import Path

import pytest
from support.oracles import assert_moments, element, run, samplers
from support.rotation import half_of

import gibbous as gb

CASES = {
    path.stem: json.loads(path.read_text(encoding="utf-8"))
    for path in sorted(Path(__file__).with_name("pitfalls").glob("*.json"))
}


@pytest.mark.parametrize("name", half_of(x for x, case in CASES.items() if "expect" in case))
def test_the_moments_are_exact(name):
    case = CASES[name]
    scalars = {label: re.findall(r"[\w.]+", label) for label in case["expect"]}
    monitor = [array for array, *_ in scalars.values()]
    for sampler in samplers(gb.Model.from_bugs(case["model"], data=case["data"])):
        posterior = run(sampler, 2000, warmup=500, monitor=monitor, inits=case.get("inits"))
        for label, (array, *indices) in scalars.items():
            draws = element(posterior, array, map(int, indices))
            assert_moments(draws, **case["expect"][label], label=label)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "error" in case])
def test_the_error_says_what_to_fix(name):
    case = CASES[name]
    with pytest.raises(gb.GibbousError) as caught:
        model = gb.Model.from_bugs(case["model"], data=case["data"])
        model.sample(10, inits=case.get("inits"), progress=False)
    for words in (f"line {case['error']['line']}", *case["error"]["mentions"]):
        assert re.search(rf"(?<![\w.]){re.escape(words)}(?!\w)", str(caught.value), re.IGNORECASE)
