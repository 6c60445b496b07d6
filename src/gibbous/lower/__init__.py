"""Expressions and tables into lane code."""
