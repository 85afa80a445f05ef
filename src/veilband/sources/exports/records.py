"""The rules that turn any vendor's records into days. A reader only says what its file says."""

import datetime as dt
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

import numpy as np

from veilband.errors import DataError
from veilband.sources.exports.days import Day
from veilband.sources.exports.timeline import Floats, Integers, Timeline, past_earlier, uncovered_shares
from veilband.sources.exports.times import DAY, DateOrder, date_of, offset_at
from veilband.study.attribute import match_key
from veilband.text import listed, quoted

# A shorter break between sleep records is waking in the night, not the end of it.
_NIGHT_BREAK = 90 * 60
# Fitbit's CSV drops the seconds of a log that its JSON keeps.
_SAME_LOG = 120

ByDate = dict[dt.date, float]


@dataclass(frozen=True)
class Choices:
    """What the wearer has said where the files may not."""

    zone: dt.tzinfo | None = None
    person: str | None = None
    date_order: DateOrder | None = None


class SleepLog(NamedTuple):
    """A whole night or nap, for which the vendor has counted the minutes."""

    start: int
    end: int
    minutes: float
    date: dt.date


@dataclass
class Records:
    """All that one vendor's files say. An amount of zero is a record without a value."""

    choices: Choices
    steps: Timeline = field(default_factory=Timeline)
    # From files that look like steps but are not named so. They count only if there are no others.
    likely_steps: Timeline = field(default_factory=Timeline)
    # Sleep stages. The amount is 1 for asleep and 0 for awake or in bed.
    sleep: Timeline = field(default_factory=Timeline)
    heart_rates: Timeline = field(default_factory=Timeline)
    sleep_logs: list[SleepLog] = field(default_factory=list)
    # The vendor's own figures for whole days, by measure. They replace what is summed here.
    day_values: defaultdict[str, defaultdict[dt.date, set[float]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(set))
    )
    running_totals: defaultdict[tuple[dt.date, Hashable], dict[Hashable, float]] = field(
        default_factory=lambda: defaultdict(dict)
    )
    people: set[str] = field(default_factory=set)
    usual_zone: dt.tzinfo | None = None
    # The device's offset from UTC, by the Unix time at which it said so.
    offsets: dict[int, int] = field(default_factory=dict)

    def add_day(self, measure: str, date: dt.date | None, value: float) -> None:
        if date:
            self.day_values[measure][date].add(value)

    def is_chosen(self, people: Sequence[str]) -> list[bool]:
        """Which rows of a table of several people to read."""
        self.people.update(filter(None, people))
        if self.choices.person is None or not any(people):
            return [True] * len(people)
        return [_person_key(person) == _person_key(self.choices.person) for person in people]

    def check_person(self, source: str) -> None:
        """Make sure that the days are one person's."""
        keys, chosen, known = set(map(_person_key, self.people)), self.choices.person, sorted(self.people)
        if chosen is None and len(keys) > 1:
            raise DataError(
                f"{source} holds {len(keys)} people. Say which with --person ID: {listed(known)}."
            )
        if chosen is not None and keys and _person_key(chosen) not in keys:
            raise DataError(f"{source} has no person {quoted(chosen)}. Choose from {listed(known)}.")

    def add_running_total(
        self, date: dt.date, steps: float, device: Hashable, activity: Hashable = None
    ) -> None:
        """One device's total so far on a day, for one kind of activity."""
        totals = self.running_totals[date, device]
        totals[activity] = max(steps, totals.get(activity, 0))

    def measures(self) -> tuple[ByDate, ByDate, ByDate]:
        """Steps, sleep minutes and resting heart rates, unrounded."""
        steps, sleep, rates = self._steps(), self._sleep(), self._heart_rates()
        for measure, ours in (("steps", steps), ("sleep_minutes", sleep), ("resting_heart_rate", rates)):
            for date, values in self.day_values[measure].items():
                combine = fmean if ours is rates else max
                ours[date] = combine(values - {0}) if any(values) else ours.get(date, 0)
        return steps, sleep, rates

    def _offset_at(self, instant: int) -> int:
        place = bisect_left(self._offset_times, instant)
        near = [
            time for time in self._offset_times[max(place - 1, 0) : place + 1] if abs(time - instant) < DAY
        ]
        if near:
            return self.offsets[min(near, key=lambda time: abs(time - instant))]
        return offset_at(instant, self.choices.zone or self.usual_zone)

    @cached_property
    def _offset_times(self) -> list[int]:
        return sorted(self.offsets)

    def _steps(self) -> ByDate:
        steps: ByDate = {}
        for batch in (self.steps or self.likely_steps).batches(self._offset_at):
            # A watch that counted nothing may have lain on a table, so it covers no time.
            moved = batch.amount > 0
            counted = batch.amount * batch.own
            counted[moved] *= uncovered_shares(batch.start[moved], batch.end[moved], batch.precedence[moved])
            _add_by_date(steps, batch.start + batch.offset, counted)
        for (date, _), totals in self.running_totals.items():
            steps[date] = max(steps.get(date, 0), sum(totals.values()))
        return steps

    def _sleep(self) -> ByDate:
        minutes: ByDate = {}
        nights: list[tuple[int, int]] = []
        for batch in self.sleep.batches(self._offset_at):
            asleep = batch.amount > 0
            layer = 2 * batch.precedence + asleep
            start = past_earlier(batch.start, batch.end, layer)
            counted = (batch.end - start) * uncovered_shares(start, batch.end, layer) / 60
            reach = np.maximum.accumulate(batch.end)
            begins = np.append(True, batch.start[1:] - reach[:-1] >= _NIGHT_BREAK)
            firsts = np.flatnonzero(begins)
            waking = np.maximum.reduceat((batch.end + batch.offset) * asleep, firsts)[np.cumsum(begins) - 1]
            _add_by_date(minutes, waking[asleep & batch.own], counted[asleep & batch.own])
            if self.sleep_logs:
                nights += zip(batch.start[batch.own].tolist(), reach[batch.own].tolist(), strict=True)
        for log in _without_repeats(self.sleep_logs):
            # Stages know the minutes awake, so a log counts only where there are none.
            earlier = bisect_left(nights, (log.end,))
            if not earlier or nights[earlier - 1][1] <= log.start:
                minutes[log.date] = minutes.get(log.date, 0) + log.minutes
        return minutes

    def _heart_rates(self) -> ByDate:
        sums: ByDate = {}
        counts: ByDate = {}
        for batch in self.heart_rates.batches(self._offset_at):
            _add_by_date(sums, batch.start + batch.offset, batch.amount * batch.own)
            _add_by_date(counts, batch.start + batch.offset, np.sign(batch.amount) * batch.own)
        return {date: total / max(counts[date], 1) for date, total in sums.items()}


def merge(vendors: Sequence[Records]) -> list[Day]:
    """Days, rounded last. Where vendors differ, the largest total counts, and the mean heart rate."""
    steps: Counter[dt.date] = Counter()
    sleep: Counter[dt.date] = Counter()
    rates: defaultdict[dt.date, list[float]] = defaultdict(list)
    dates: set[dt.date] = set()
    for records in vendors:
        their_steps, their_sleep, their_rates = records.measures()
        dates.update(their_steps, their_sleep, their_rates)
        steps |= Counter({date: _nearest(value) for date, value in their_steps.items()})
        sleep |= Counter({date: _nearest(value) for date, value in their_sleep.items()})
        for date, rate in their_rates.items():
            rates[date] += [rate] if rate else []
    return [Day(date, steps.get(date), sleep.get(date), _mean_rate(rates[date])) for date in sorted(dates)]


def _person_key(person: str) -> str:
    """A data frame may have saved the Id as a decimal number."""
    return match_key(person).removesuffix(".0")


def _without_repeats(logs: list[SleepLog]) -> Iterator[SleepLog]:
    """Logs cut down to the share of their time that no earlier log holds."""
    reach = None
    for log in sorted(logs, key=lambda log: (not log.minutes, log.start, -log.end, -log.minutes)):
        if reach is None or reach <= log.start or not log.minutes:
            yield log
        elif log.end - reach > _SAME_LOG:
            yield log._replace(minutes=log.minutes * (log.end - reach) / (log.end - log.start))
        reach = log.end if reach is None else max(reach, log.end)


def _add_by_date(totals: ByDate, local_seconds: Integers, amounts: Floats) -> None:
    days, day_of = np.unique(local_seconds // DAY, return_inverse=True)
    for day, amount in zip(days.tolist(), np.bincount(day_of, amounts).tolist(), strict=True):
        date = date_of(day)
        totals[date] = totals.get(date, 0) + amount


def _nearest(value: float) -> int:
    """Halves go up, also when single precision has left them a little short."""
    return int(round(value, 3) + 0.5)


def _mean_rate(rates: list[float]) -> float | None:
    if not rates:
        return None
    rate = round(fmean(rates), 2)
    return int(rate) if rate.is_integer() else rate
