"""The state of chains, and the loop that drives them, for any kind of compiled code."""
