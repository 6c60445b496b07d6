"""One declaration of each distribution: parameters, support, log density, draw and tails."""

from gibbous.distributions import constraints, continuous, discrete, multivariate
from gibbous.distributions.declaration import Distribution

DISTRIBUTIONS: dict[str, Distribution] = {
    name: declared
    for module in (continuous, discrete, multivariate, constraints)
    for declared in vars(module).values()
    if isinstance(declared, Distribution)
    for name in declared.names
}
