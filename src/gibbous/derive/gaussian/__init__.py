"""Log densities that are quadratic in a block of unknowns."""
