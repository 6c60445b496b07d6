"""The graph of a model, and what follows from it alone: independence and blankets."""
