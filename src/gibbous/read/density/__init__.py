"""A joint density up to a constant, as plain text or LaTeX, into statements."""
