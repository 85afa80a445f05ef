"""Which rounds a device reports. Only the calendar and chance decide, never a value.

A calendar of None is that of a study without rounds, whose one round is always open.
"""

import datetime as dt
import secrets
from bisect import bisect_left
from collections.abc import Collection, Iterable

from veilband.study import Rounds


def has_begun(calendar: Rounds | None, number: int, today: dt.date) -> bool:
    return calendar is None or calendar.first_day(number) <= today


def has_ended(calendar: Rounds | None, number: int, today: dt.date) -> bool:
    return calendar is not None and calendar.last_day(number) < today


def has_closed(calendar: Rounds | None, number: int, today: dt.date) -> bool:
    return calendar is not None and calendar.closing_day(number) < today


def rounds_left(calendar: Rounds | None, today: dt.date) -> range:
    """The rounds that are still open or to come."""
    rounds = range(calendar.count if calendar else 1)
    return rounds[bisect_left(rounds, True, key=lambda number: not has_closed(calendar, number, today)) :]


def preferred_rounds(calendar: Rounds | None, earlier: dt.date, later: dt.date) -> list[range]:
    """The rounds for a joiner, best first, when today is one of two dates that two clocks give.

    First those that have not ended, then those that have ended but are open by both clocks, then the rest.
    """
    left = rounds_left(calendar, later)
    ended = bisect_left(left, True, key=lambda number: not has_ended(calendar, number, later))
    return [left[ended:], left[:ended], range(rounds_left(calendar, earlier).start, left.start)]


def draw(preferred: Iterable[Iterable[int]], count: int, spent: Collection[int] = ()) -> tuple[int, ...]:
    """Up to `count` unspent rounds, uniformly from the first set, and from the next if too few are left."""
    drawn: list[int] = []
    for rounds in preferred:
        unspent = [number for number in rounds if number not in spent]
        drawn += secrets.SystemRandom().sample(unspent, min(count - len(drawn), len(unspent)))
    return tuple(sorted(drawn))


def dates_of(calendar: Rounds | None, number: int) -> tuple[dt.date, dt.date] | tuple[None, None]:
    """A round's first and last day."""
    return (calendar.first_day(number), calendar.last_day(number)) if calendar else (None, None)
