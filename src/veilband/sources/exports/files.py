"""Every file of a download, whether it came as one file, a folder, a zip, a tar or archives inside those."""

import datetime as dt
import gzip
import io
import os
import re
import shutil
import tarfile
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any, cast

import webencodings

from veilband.errors import DataError
from veilband.progress import Progress
from veilband.text import quoted

MOST_EXPANDED = 20 * 10**9
MOST_EXPANSION = 500
MOST_FILES = 500_000
MOST_NESTING = 3

_ANY_EXPANSION_BELOW = 50 * 10**6
_HEAD = 2**16
_LONGEST_TAR_HEADERS = 2**20
_ZIP_START, _GZIP_START = b"PK\x03\x04", b"\x1f\x8b"
# What macOS and office programs leave beside a file.
_LITTER = re.compile(r"(^|[/\\])(__MACOSX|\._|~\$)")
_FAULTS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    NotImplementedError,
    UnicodeDecodeError,
)

_Position = Callable[[float], None]


@dataclass
class File:
    """An open file. Readers know their own by its `start`, or by `head`, which is that as text."""

    name: str
    size: int
    start: bytes
    stream: "io.BufferedReader[Any]"
    # The date of its entry in an archive, which survives copying as a modification time does not.
    packed_on: dt.date | None = None
    # Its reader sets this, if the file says when it was exported.
    exported_at: dt.datetime | None = None

    @cached_property
    def head(self) -> str:
        return str(webencodings.decode(self.start, "utf-8")[0])

    @property
    def base_name(self) -> str:
        return self.name.replace("\\", "/").rpartition("/")[2]

    def check_size(self, megabytes: int) -> None:
        if self.size > megabytes * 10**6:
            raise DataError(f"{self.name} is larger than {megabytes} MB. Export a shorter period.")


def walk(path: Path, progress: Progress) -> Generator[File, None, None]:
    """The files at a path, each open until the next is asked for. Progress is in bytes on disk."""
    if not path.exists():
        raise DataError(f"There is no file or folder {path}. Give the export as it was downloaded.")
    paths = _files_in(path) if path.is_dir() else [path]
    sizes = [each.stat().st_size for each in paths]
    total, done = sum(sizes), 0
    for each, size in zip(paths, sizes, strict=True):
        with each.open("rb", buffering=2**18) as stream:
            limits = _Limits(min(_largest_expansion(size), MOST_EXPANDED), MOST_FILES)
            advance = _part(lambda position: progress(int(position), total), done, size)
            yield from _unpack(str(each), size, stream, advance, limits)
        progress(done := done + size, total)


def _files_in(folder: Path) -> list[Path]:
    def fail(error: OSError) -> None:
        raise error

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not _LITTER.search(name)]
        found += [
            path for name in names if not _LITTER.search(name) and (path := Path(parent, name)).is_file()
        ]
        if len(found) > MOST_FILES:
            raise DataError(f"{folder} holds over {MOST_FILES:,} files. Give the export's own folder.")
    return sorted(found, key=lambda path: (_is_read_last(path.name), path))


@dataclass
class _Limits:
    """What one archive on disk may still expand to, those inside it included."""

    size: int
    files: int
    depth: int = 0

    def spend(self, name: str, size: int, files: int) -> None:
        self.size, self.files = self.size - size, self.files - files
        if self.size < 0 or self.files < 0:
            raise _too_large(name)


def _too_large(name: str) -> DataError:
    return DataError(
        f"{name} expands past the limit: {MOST_EXPANDED // 10**9} GB, {MOST_EXPANSION} times its "
        f"size or {MOST_FILES:,} files. If you trust it, unpack it and give the folder."
    )


def _is_read_last(name: str) -> bool:
    """Garmin's slow FIT files, loose or zipped, come after the summaries that can stand in for them."""
    return name.lower().endswith((".fit", ".zip"))


def _largest_expansion(size: int) -> int:
    return max(size * MOST_EXPANSION, _ANY_EXPANSION_BELOW)


def _part(advance: _Position, start: float, width: float) -> _Position:
    """Turn the share done of one part into the position in the whole."""
    return lambda share: advance(start + min(share, 1) * width)


def _unpack(name: str, size: int, stream: IO[bytes], advance: _Position, limits: _Limits) -> Iterator[File]:
    watched = _Watched(name, stream)
    buffered = io.BufferedReader(watched, _HEAD)
    start = buffered.peek(_HEAD)
    zipped = start.startswith(_ZIP_START)
    if not zipped:
        watched.on_read = lambda count: advance(count / max(size, 1))
    if not zipped and not _is_tar(start):
        yield File(name, size, start, buffered)
    elif limits.depth == MOST_NESTING:
        kind = "a zip" if zipped else "an archive"
        raise DataError(f"{name} is {kind} inside {MOST_NESTING} others. Unpack them and give the folder.")
    elif not zipped:
        expanded = gzip.GzipFile(fileobj=buffered) if start.startswith(_GZIP_START) else buffered
        yield from _tar_files(name, expanded, limits)
    elif limits.depth == 0 and stream.seekable():
        yield from _zip_files(name, stream, advance, limits)
    else:
        # A zip is read from its end, and going back in a compressed stream means starting again.
        with tempfile.SpooledTemporaryFile(2**24) as copy:
            shutil.copyfileobj(buffered, copy)
            yield from _zip_files(name, copy, advance, limits)


def _zip_files(name: str, stream: IO[bytes], advance: _Position, limits: _Limits) -> Iterator[File]:
    with _undamaged(name, ValueError, OSError):
        archive = zipfile.ZipFile(stream)
    members = [each for each in archive.infolist() if each.file_size]
    members.sort(key=lambda member: _is_read_last(member.filename))
    total, done = sum(member.file_size for member in members), 0
    limits.spend(name, total, len(members))
    if any(member.file_size > _largest_expansion(member.compress_size) for member in members):
        raise _too_large(name)
    limits.depth += 1
    for member in (each for each in members if not _LITTER.search(each.filename)):
        if member.flag_bits & 1:
            raise DataError(
                f"{name} is a zip with a password. Unpack it with that, and give the files in it."
            )
        # Only these two methods are expanded a bounded piece at a time.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DataError(
                f"In {name}, {quoted(member.filename)} has an unusual compression. "
                "Unpack the zip and give the folder."
            )
        with _undamaged(name, ValueError, OSError):
            inner = archive.open(member)
        part = _part(advance, done / total, member.file_size / total)
        for file in _unpack(f"{name}/{member.filename}", member.file_size, inner, part, limits):
            file.packed_on = file.packed_on or _real_date(*member.date_time[:3])
            yield file
        advance((done := done + member.file_size) / total)
    limits.depth -= 1


def _is_tar(start: bytes) -> bool:
    if start.startswith(_GZIP_START):
        with suppress(zlib.error):
            start = zlib.decompressobj(31).decompress(start, 512)
    return start[257:262] == b"ustar"


def _tar_files(name: str, stream: "io.BufferedIOBase", limits: _Limits) -> Iterator[File]:
    """A tar has no table of contents, so each file is counted against the limits as its header comes."""
    counted = 0

    def check_headers(position: int) -> None:
        if position > counted + _LONGEST_TAR_HEADERS:
            raise cut_short(name, "it holds data outside its files")

    expanded = _Watched(name, stream)
    expanded.on_read = check_headers
    limits.depth += 1
    with (
        _undamaged(name, ValueError, RecursionError),
        tarfile.open(fileobj=expanded, mode="r|", bufsize=_HEAD) as archive,
    ):
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            end = member.offset_data + member.size
            limits.spend(name, max(end - counted, member.size, 0), 1)
            counted = end
            if member.isfile() and member.size and not _LITTER.search(member.name):
                packed_on = _real_date(*time.localtime(min(max(member.mtime, 0), 2**32))[:3])
                inner = cast(IO[bytes], archive.extractfile(member))
                for file in _unpack(f"{name}/{member.name}", member.size, inner, lambda share: None, limits):
                    file.packed_on = file.packed_on or packed_on
                    yield file
        # The checksum is at the very end.
        expanded.readall()
    limits.depth -= 1


def _real_date(year: int, month: int, day: int) -> dt.date | None:
    """Tools that leave an archive's dates out write 1970 or 1980."""
    with suppress(ValueError):
        return dt.date(year, month, day) if year >= 2000 else None
    return None


@contextmanager
def _undamaged(name: str, *more_faults: type[Exception]) -> Iterator[None]:
    faults = _FAULTS + more_faults
    try:
        yield
    except faults:
        raise cut_short(name) from None


def cut_short(name: str, sign: str = "") -> DataError:
    return DataError(f"{name} is damaged or cut short{sign and f' ({sign})'}. Download or export it again.")


class _Watched(io.RawIOBase):
    """A stream that tells how many bytes it has given."""

    def __init__(self, name: str, stream: IO[bytes] | io.BufferedIOBase) -> None:
        self._name, self._stream, self._given = name, stream, 0
        self.on_read: Callable[[int], None] = lambda given: None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _undamaged(self._name):
            data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        self._given += len(data)
        self.on_read(self._given)
        return len(data)
