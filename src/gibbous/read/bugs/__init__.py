"""BUGS and JAGS text, into statements."""

from gibbous.read.bugs.statements import read_bugs

__all__ = ["read_bugs"]
