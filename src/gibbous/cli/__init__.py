"""The `gibbous` command. Its verbs are those of the Python interface."""

from gibbous.cli.commands import jags_program, main

__all__ = ["jags_program", "main"]
