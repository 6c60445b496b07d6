"""Expressions as a person would write them: tidied, as products, in Unicode, LaTeX and SymPy."""
