"""The passes that `bind` makes over a model and its data."""
