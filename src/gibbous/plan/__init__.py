"""Choosing the updates of a sweep: the rules, and the plan that they give."""
