"""The machine code of a sweep, the chains that it moves, and the loop that drives them."""
