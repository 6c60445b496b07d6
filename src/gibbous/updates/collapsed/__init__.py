"""Updates that integrate conjugate unknowns out of the others' conditionals."""
