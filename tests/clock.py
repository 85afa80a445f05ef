"""A clock that a test sets and the authority's processes read. It imports little, since they import it."""

import time
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path


@dataclass(frozen=True)
class Clock:
    """It tells the real time until it is set, and then stands still."""

    file: Path

    def __call__(self):
        try:
            return float(self.file.read_text())
        except FileNotFoundError:
            return time.time()

    def set(self, moment):
        """To seconds since 1970, a datetime, or noon UTC on a date."""
        if type(moment) is date:
            moment = datetime(moment.year, moment.month, moment.day, 12, tzinfo=UTC)
        scratch = self.file.with_suffix(".new")
        scratch.write_text(repr(moment.timestamp() if isinstance(moment, datetime) else moment))
        scratch.replace(self.file)

    def advance(self, seconds):
        self.set(self() + seconds)

    def reset(self):
        self.file.unlink(missing_ok=True)
