"""Tests that densities and conditionals, as a user wrote them, make a proper model."""
