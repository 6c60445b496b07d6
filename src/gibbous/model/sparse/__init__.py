"""Eliminating variables one by one, for discrete tables and for Cholesky factors."""
