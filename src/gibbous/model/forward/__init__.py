"""Running a fitted model forward: which nodes are drawn again, and from what."""
