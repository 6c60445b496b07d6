"""The `gibbous` command. Its verbs are those of the Python interface."""

from gibbous.cli.commands import main

__all__ = ["main"]
