"""gibbous: a Gibbs-sampler compiler."""

__version__ = "0.1.0"
