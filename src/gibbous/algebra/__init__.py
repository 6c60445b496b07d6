"""Expressions in index notation, and what can be done to them without a model."""
