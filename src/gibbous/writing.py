"""Writing a file so that an old one is replaced only by a whole new one."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gibbous.errors import GibbousError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Put the system's refusal to write in the user's terms."""
    try:
        yield
    except OSError as error:
        raise GibbousError(f"cannot write {path}: {error.strerror or error}") from None


def check_writable(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Check a path before a long run, so that its draws are not lost for a typing error."""
    folder = path.resolve().parent
    if path.resolve() in map(Path.resolve, inputs):
        raise GibbousError(f"{path} is an input of this run", cure="Name another file to write.")
    cure = "Name a file in a folder that exists."
    if os.path.isdir(path):
        raise GibbousError(f"{path} is a directory", cure=cure)
    if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
        raise GibbousError(f"cannot write in the folder {folder}", cure=cure)
    with writing(path):  # The name itself may be at fault.
        is_special = path.exists() and not path.is_file()
    if is_special:  # `replacing` would destroy it.
        raise GibbousError(f"{path} is a device or a pipe", cure="Name a plain file.")
    if path.exists() and not os.access(path, os.W_OK):
        raise GibbousError(f"{path} is read-only", cure="Name another file, or make it writable.")


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """Give a temporary folder beside a path, from which a file can be renamed onto it."""
    with writing(path), tempfile.TemporaryDirectory(dir=path.parent, prefix=".gibbous-") as folder:
        yield Path(folder)


@contextmanager
def replacing(path: Path, as_private_as: Path | None = None) -> Iterator[Path]:
    """Give a file to write, which takes the place of `path` only once it is whole and on the disk.

    It keeps the permissions of the old file, less any that `as_private_as` withholds from others.
    """
    with scratch_beside(path := path.resolve()) as folder:
        yield (scratch := folder / path.name)
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        copy_permissions(path, scratch)
        if as_private_as and os.path.exists(as_private_as):
            _restrict(scratch, as_private_as)
        scratch.replace(path)


def copy_permissions(old: Path, new: Path) -> None:
    """Let no more people read a file or a folder than could read the one that it stands for."""
    if not old.exists():
        return
    status = old.stat()
    mode = stat.S_IMODE(status.st_mode)
    if new.stat().st_gid != status.st_gid:
        try:
            os.chown(new, -1, status.st_gid)
        except PermissionError:  # Another group must not inherit that one's rights.
            mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # Some disks have no permissions, and refuse to set any.
        new.chmod(mode)


def _restrict(path: Path, model: Path) -> None:
    """Take from other users each right to a file that they lack to the model."""
    status, limit = path.stat(), model.stat()
    allowed = limit.st_mode | stat.S_IRWXU
    if status.st_gid != limit.st_gid:
        allowed &= ~stat.S_IRWXG
    with suppress(PermissionError):
        path.chmod(stat.S_IMODE(status.st_mode & allowed))
