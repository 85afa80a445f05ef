"""What the browser stores for the page: the device's homes, and the link of its only participant."""

import shutil
import tempfile
from pathlib import Path

import msgspec

from veilband.device.home import FILE_NAME
from veilband.errors import VeilbandError

FORMAT_VERSION = 1


class _Record(msgspec.Struct):
    version: int = FORMAT_VERSION
    link: str = ""
    homes: list[bytes] = []
    """Each is a ledger's file. There are several only if people share the browser."""


class Saved:
    """A working copy in files, made anew for each press, because another tab may have changed it."""

    def __init__(self) -> None:
        self.link = ""
        self._folder = tempfile.TemporaryDirectory()
        self._stored = _Record()

    def restore(self, text: str) -> None:
        stored = msgspec.json.decode(text or "{}")
        if stored.get("version", 0) > FORMAT_VERSION:
            raise VeilbandError("A newer version of this page has been used here. Load the page again.")
        self._stored = msgspec.convert(stored, _Record)
        self.link = self._stored.link
        for home in self.homes():
            shutil.rmtree(home)
        for content in self._stored.homes:
            (home := self.next_home()).mkdir()
            (home / FILE_NAME).write_bytes(content)

    def homes(self) -> list[Path]:
        return sorted(Path(self._folder.name).iterdir(), key=lambda home: int(home.name))

    def next_home(self) -> Path:
        return Path(self._folder.name, str(len(self.homes())))

    def changes(self) -> str | None:
        """The text to store, or None if that is what is stored."""
        record = _Record(link=self.link, homes=[(home / FILE_NAME).read_bytes() for home in self.homes()])
        if record == self._stored:
            return None
        self._stored = record
        return msgspec.json.encode(record).decode()
