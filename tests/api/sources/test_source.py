"""Which questions each kind of model can answer, and how it refuses the others."""

import pickle

import pytest
from support.fits import KINDS

import gibbous as gb
from gibbous.heuristics import Heuristics

pytestmark = pytest.mark.quick

STATEMENTS = {"text", "python", "density"}
WITH_DENSITY = {*STATEMENTS, "network"}
LIMITATIONS = {
    **dict.fromkeys(STATEMENTS, "this model is made of statements"),
    **dict.fromkeys(("conditionals", "functions"), "conditionals has no joint density"),
    "network": "a Bayes net is tables and has no formulae",
}
# Each has the kinds that can answer it. Other tests check the answers.
QUESTIONS = {
    "log_density": (WITH_DENSITY, lambda model: model.log_density({})),
    "conditional": (WITH_DENSITY, lambda model: model.conditional("x")),
    "verify": (WITH_DENSITY, lambda model: model.verify()),
    "prior": (WITH_DENSITY, lambda model: model.sample_prior_predictive()),
    "posterior": (WITH_DENSITY, lambda model: model.sample_posterior_predictive("fit.nc")),
    "check_conditional": (STATEMENTS, lambda model: model.check_conditional("x ~ dexp(1)")),
    "export": (STATEMENTS, lambda model: model.export()),
    "updates": (STATEMENTS, lambda model: model.compile(updates="x ~ dexp(1)")),
    "log_scale": (STATEMENTS, lambda model: model.compile(log_scale="x")),
    "tempering": (STATEMENTS, lambda model: model.compile(tempering=True)),
    "predict": (STATEMENTS, lambda model: model.predict("fit.nc", {})),
    "simulate": (STATEMENTS, lambda model: model.simulate()),
    "log_likelihood": (STATEMENTS, lambda model: model.compute_log_likelihood("fit.nc")),
    "contours": (STATEMENTS, gb.plot.contours),
    "states": ({"network"}, lambda model: model.states),
    "evidence": ({"network"}, lambda model: model.evidence),
    "with_evidence": ({"network"}, lambda model: model.with_evidence({})),
}


@pytest.mark.parametrize("kind", sorted(LIMITATIONS))
def test_a_question_that_a_model_cannot_answer_gets_the_reason_and_a_cure(kind):
    for able, ask in QUESTIONS.values():
        if kind not in able:
            with pytest.raises(gb.GibbousError, match=f"{LIMITATIONS[kind]}, so ") as caught:
                ask(KINDS[kind].model())
            assert caught.value.cure


@pytest.mark.parametrize("kind", sorted(LIMITATIONS))
def test_every_model_shows_its_graph_and_its_sweep(kind):
    model, name = KINDS[kind].model(), KINDS[kind].name
    assert name in model.unknowns and name in model.graph.nodes
    assert str(model) and str(model.pseudocode())


@pytest.mark.parametrize("kind", sorted(STATEMENTS))
def test_a_model_that_is_made_again_keeps_its_heuristics(kind):
    with (chosen := Heuristics(max_gaps=3)).as_default():
        model = KINDS[kind].model.__wrapped__()
    for again in model.with_data(KINDS[kind].other_data), pickle.loads(pickle.dumps(model)):
        assert again._bound.heuristics == chosen


def test_a_density_without_data_takes_some():
    model = gb.Model.from_density("exp(-a * x)", {"x": "positive"}, {"a": "positive"})
    assert model.with_data({"a": 2}).log_density({"x": 3}) == -6
