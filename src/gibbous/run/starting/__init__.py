"""Giving each chain a possible state to start from."""
