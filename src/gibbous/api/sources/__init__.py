"""The ways of stating a model, and the questions that each can answer."""
