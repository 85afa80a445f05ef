"""Logs as JSON lines. They say what the service does, and nothing about any one request."""

import json
import logging
import time
import traceback
from datetime import UTC, datetime

_REPEAT_SECONDS = 10

_logger = logging.getLogger("veilband")
# A command that shares a service's code says what went wrong in its own words.
_logger.addHandler(logging.NullHandler())


def log(event: str, level: int = logging.INFO, **fields: object) -> None:
    _logger.log(level, event, extra={"fields": fields})


def start_logging(party: str, level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Lines(party))
    handler.addFilter(_Repeats())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    _logger.setLevel(level)


def _event(record: logging.LogRecord) -> str:
    # Libraries put addresses and data in a message's arguments, or after its first line.
    return str(record.msg).partition("\n")[0].partition("(")[0].partition("<")[0].strip()


class _Repeats(logging.Filter):
    """A flood of requests must not become a flood of lines. The metrics count them all."""

    def __init__(self) -> None:
        self._next: dict[tuple[str, int, str], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        kind = (record.pathname, record.lineno, record.msg if record.name == _logger.name else "")
        if time.monotonic() < self._next.get(kind, 0):
            return False
        self._next[kind] = time.monotonic() + _REPEAT_SECONDS
        return True


class Lines(logging.Formatter):
    def __init__(self, party: str) -> None:
        self._party = party

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="seconds"),
            "level": record.levelname.lower(),
            "service": self._party,
            "process": record.process,
            "event": _event(record),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An exception's own message can quote anything, so only its type and place are kept.
            frames = traceback.extract_tb(error.__traceback__)
            line["error"] = type(error).__name__
            line["stack"] = [f"{frame.filename}:{frame.lineno}" for frame in frames]
        return json.dumps(line)
