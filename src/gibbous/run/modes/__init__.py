"""Proving that a posterior has one mode, or else searching for the others."""
