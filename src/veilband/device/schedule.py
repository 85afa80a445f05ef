"""Which rounds a device reports. Only the calendar and chance decide, never a value."""

import datetime as dt
import secrets
from bisect import bisect_left
from collections.abc import Collection

from veilband.study import Study


def has_begun(study: Study, number: int, today: dt.date) -> bool:
    return study.rounds is None or study.rounds.first_day(number) <= today


def has_closed(study: Study, number: int, today: dt.date) -> bool:
    return study.rounds is not None and study.rounds.closing_day(number) < today


def rounds_left(study: Study, today: dt.date) -> range:
    """The rounds that are still open or to come."""
    rounds = range(study.round_count)
    return rounds[bisect_left(rounds, True, key=lambda number: not has_closed(study, number, today)) :]


def draw(rounds: Collection[int], count: int) -> tuple[int, ...]:
    """Up to `count` of the rounds, every choice being equally likely."""
    return tuple(sorted(secrets.SystemRandom().sample(list(rounds), min(count, len(rounds)))))


def dates_of(study: Study, number: int) -> tuple[dt.date, dt.date] | tuple[None, None]:
    """A round's first and last day. A study without rounds has no dates."""
    return (study.rounds.first_day(number), study.rounds.last_day(number)) if study.rounds else (None, None)
