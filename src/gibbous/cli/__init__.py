"""The `gibbous` command. Its verbs are those of the Python interface."""

from gibbous.cli.commands import main
from gibbous.cli.programs import jags_program, program

__all__ = ["jags_program", "main", "program"]
