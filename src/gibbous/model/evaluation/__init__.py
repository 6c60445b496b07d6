"""A bound model's log densities by NumPy, with no machine code."""
