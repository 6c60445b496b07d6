"""The working, for people: text, LaTeX, drawings and plots."""
