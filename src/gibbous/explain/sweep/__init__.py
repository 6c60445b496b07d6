"""The textbook sweep, as pseudocode and as a NumPy script."""
