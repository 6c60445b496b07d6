"""Correlated unknowns of no known family, moved together along the gradient."""
