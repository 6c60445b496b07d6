"""Running the chains of a Bayes net, and making marginal tables of what they find."""
