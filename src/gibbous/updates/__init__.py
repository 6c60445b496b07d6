"""The kinds of update: each proves that it applies, and emits its machine code."""
