"""Wearers' local dates against the authority's clock, which allows for every time zone."""

from datetime import UTC, date, datetime, time

from veilband.study import Rounds

Window = tuple[float, float]
"""From and until, in seconds since 1970."""

_HOUR = 3600


def round_window(rounds: Rounds | None, number: int) -> Window:
    """A round takes tickets while it is one of its open days anywhere, from UTC+14 to UTC−12."""
    if rounds is None:
        return -float("inf"), float("inf")
    first, last = _midnight(rounds.first_day(number)), _midnight(rounds.closing_day(number))
    return first - 14 * _HOUR, last + 36 * _HOUR


def utc_day(now: float) -> date:
    return datetime.fromtimestamp(now, UTC).date()


def _midnight(day: date) -> float:
    return datetime.combine(day, time(), UTC).timestamp()
