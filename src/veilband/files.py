"""Writing secrets and state to disk."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SCRATCH_SUFFIX = ".partial"


def write_private(path: Path, content: bytes) -> None:
    """Replace a file whole and durably, readable by its owner alone."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with scratch_beside(path) as scratch:
        scratch.write_bytes(content)
        publish(scratch, path)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A private file to fill and then `publish`. If it is not published, it is removed."""
    descriptor, name = tempfile.mkstemp(SCRATCH_SUFFIX, f".{path.name}.", path.parent)
    os.close(descriptor)
    try:
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)


def publish(scratch: Path, path: Path) -> None:
    """Give a finished file its name, durably."""
    with scratch.open("rb+") as file:
        _flush(file.fileno())
    scratch.replace(path)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable. Windows has no such call, and needs none."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _flush(descriptor)
        finally:
            os.close(descriptor)


def _flush(descriptor: int) -> None:
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        # There fsync leaves the data in the drive's cache. Some file systems lack the call that empties it.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
