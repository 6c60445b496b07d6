"""A discrete Bayes net as a `Model`, with its own conditionals and predictions."""
