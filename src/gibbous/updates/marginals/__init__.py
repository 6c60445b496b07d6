"""Unknowns that a gradient block sums or integrates out exactly, and redraws when they are read."""
