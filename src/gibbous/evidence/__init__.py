"""The evidence for a model: the integral of its joint density over all its unknowns."""
