"""The sweep of a discrete Bayes net, which is held as tables and so is the same code for any."""
