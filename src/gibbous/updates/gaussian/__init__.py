"""Unknowns that are jointly normal given the rest, drawn together."""
