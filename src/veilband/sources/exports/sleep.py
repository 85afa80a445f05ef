"""Minutes asleep by the date of waking, from stages and from the vendors' logs of whole nights."""

import datetime as dt
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from veilband.sources.exports.timeline import Batch, past_earlier, uncovered_shares
from veilband.sources.exports.times import DAY, date_of

# A shorter break between sleep records is waking in the night, not the end of it.
_NIGHT_BREAK = 90 * 60
# Fitbit's CSV drops the seconds of a log that its JSON keeps.
_SAME_LOG = 120


class SleepLog(NamedTuple):
    """A whole night or nap. Where logs overlap, only those of the lowest `precedence` count."""

    start: int
    end: int
    minutes: float
    date: dt.date
    precedence: int = 0
    id: str = ""


def minutes_by_date(stages: Iterable[Batch], logs: list[SleepLog]) -> dict[dt.date, float]:
    """Stages know the minutes awake, so a log counts only where there are none."""
    # A log whose start is wrong must not swallow the others.
    logs = [log if 0 <= log.end - log.start <= DAY else log._replace(start=log.end) for log in logs]
    minutes = {log.date: 0.0 for log in logs if not log.minutes}
    sleeps = [night for batch in stages for night in _nights(batch)]
    for precedence in sorted({log.precedence for log in logs}):
        rivals = [log for log in logs if log.precedence == precedence and log.minutes]
        sleeps += _without_repeats(_clear_of(sorted(sleeps), rivals))
    for night in _joined(sorted(sleep for sleep in sleeps if sleep.minutes)):
        waking = max(part.date for part in night)
        minutes[waking] = minutes.get(waking, 0) + sum(part.minutes for part in night)
    return minutes


def _nights(batch: Batch) -> Iterator[SleepLog]:
    """Each night in which the batch has stages of its own, with the minutes asleep in those."""
    asleep = batch.amount > 0
    # Within one source, awake counts before asleep.
    layer = 2 * batch.precedence + asleep
    start = past_earlier(batch.start, batch.end, layer)
    counted = (batch.end - start) * uncovered_shares(start, batch.end, layer) / 60
    reach = np.maximum.accumulate(batch.end)
    firsts = np.flatnonzero(np.append(True, batch.start[1:] - reach[:-1] >= _NIGHT_BREAK))
    for first, last in zip(firsts, [*firsts[1:], len(start)], strict=True):
        night = slice(first, last)
        if batch.own[night].any():
            waking = date_of(int(((batch.end[night] + batch.offset[night]) * asleep[night]).max()) // DAY)
            minutes = float(counted[night] @ (asleep[night] & batch.own[night]))
            yield SleepLog(int(batch.start[first]), int(reach[last - 1]), minutes, waking)


def _clear_of(taken: list[SleepLog], logs: list[SleepLog]) -> list[SleepLog]:
    """The logs that overlap none of those taken, which are in order."""
    reaches = [0, *accumulate((log.end for log in taken), max)]
    return [log for log in logs if reaches[bisect_left(taken, (log.end,))] <= log.start]


def _without_repeats(logs: list[SleepLog]) -> Iterator[SleepLog]:
    """Logs cut down to the share of their time that no earlier log holds."""
    reach = 0
    for log in sorted(set(logs), key=lambda log: (log.start, -log.end, -log.minutes)):
        if reach <= log.start:
            yield log
        elif log.end - reach > _SAME_LOG:
            yield log._replace(minutes=log.minutes * (log.end - reach) / (log.end - log.start))
        reach = max(reach, log.end)


def _joined(sleeps: list[SleepLog]) -> list[list[SleepLog]]:
    nights: list[list[SleepLog]] = []
    reach = 0
    for sleep in sleeps:
        if not nights or sleep.start - reach >= _NIGHT_BREAK:
            nights.append([])
        nights[-1].append(sleep)
        reach = max(reach, sleep.end)
    return nights
