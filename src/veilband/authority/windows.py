"""Wearers' local dates against the authority's clock, which allows for every time zone."""

from datetime import UTC, date, datetime, time

from veilband.study import Rounds

Window = tuple[float, float]
"""From and until, in seconds since 1970."""

_HOUR = 3600


def window(first: date, last: date) -> Window:
    """While it is one of these days anywhere, from UTC+14 to UTC−12."""
    return _midnight(first) - 14 * _HOUR, _midnight(last) + 36 * _HOUR


def round_window(rounds: Rounds | None, number: int) -> Window:
    """While a round takes tickets."""
    if rounds is None:
        return -float("inf"), float("inf")
    return window(rounds.first_day(number), rounds.closing_day(number))


def utc_day(now: float) -> date:
    return datetime.fromtimestamp(now, UTC).date()


def _midnight(day: date) -> float:
    return datetime.combine(day, time(), UTC).timestamp()
