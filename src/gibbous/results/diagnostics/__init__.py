"""Summaries of a fit, the test of convergence, and the verdict with its likely cause."""
