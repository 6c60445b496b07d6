"""Terms of an observed sum, whose posterior is known in closed form."""

import pytest
from scipy import stats
from support.oracles import assert_follows, model_of, run

# Given their sum, gamma terms are a scaled beta, Poisson terms a binomial, and normal ones normal.
CASES = {
    "bounded": ("a ~ dgamma(2, 1); b ~ dgamma(3, 1)", stats.beta(2, 3, scale=7)),
    "counts": ("a ~ dpois(1); b ~ dpois(3)", stats.binom(7, 0.25)),
    "with a top": ("a ~ dbin(0.4, 5); b ~ dbin(0.4, 4)", stats.hypergeom(9, 5, 7)),
    "unbounded": ("a ~ dnorm(0, 0.5); b ~ dnorm(1, 0.5)", stats.norm(3, 1)),
}


@pytest.mark.parametrize("name", CASES)
def test_two_terms_of_a_sum(name):
    priors, posterior = CASES[name]
    sampler = model_of(f"{priors}; s ~ dsum(a, b)", s=7).compile("textbook")
    assert "exchanges between pairs" in str(sampler.plan)
    draws = run(sampler)
    assert draws["a"] + draws["b"] == pytest.approx(7)
    assert_follows(draws["a"], posterior)
