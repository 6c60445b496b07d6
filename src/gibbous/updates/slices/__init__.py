"""Slice sampling: one step on the real line, and the updates that choose a line for it."""
