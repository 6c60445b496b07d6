"""Discrete Bayes nets: their nodes, their tables as potentials, and what their zeros imply."""
