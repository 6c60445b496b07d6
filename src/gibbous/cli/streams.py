"""Standard streams that may be full or closed, and must not cost a run its files."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TextIO


class _Output:
    """A text stream that keeps its first error for later, and discards what is written after it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError as error:
            self.error = self.error or error
            with open(os.devnull, "wb") as nowhere:  # Python flushes the stream again as it exits.
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def tolerant_streams() -> Iterator[None]:
    """Let a command finish whatever becomes of its output, and then fail if that was lost."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # It was closed before the program began.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    sys.stdout, sys.stderr = (output := _Output(sys.stdout)), _Output(sys.stderr)
    try:
        yield
    except SystemExit as ending:
        output.flush()
        if not output.error:
            raise
        if not isinstance(output.error, BrokenPipeError):  # A reader such as head has had enough.
            print(f"Error: cannot write the output: {output.error.strerror}", file=sys.stderr)
        raise SystemExit(ending.code or 1) from None
