"""Statements, their binding to data, and their evaluation with NumPy."""
