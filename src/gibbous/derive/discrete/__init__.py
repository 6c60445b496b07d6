"""What is needed to draw discrete unknowns jointly, or to sum them out."""
