"""What is needed to integrate conjugate unknowns out."""
