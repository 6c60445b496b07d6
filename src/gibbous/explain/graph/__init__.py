"""Answers about a graph, as words, algebra and pictures."""
