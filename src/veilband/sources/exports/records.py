"""The rules that turn any vendor's records into days. A reader only says what its file says."""

import datetime as dt
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from veilband.sources.exports.choices import People
from veilband.sources.exports.days import MEASURES, Day, is_possible
from veilband.sources.exports.sleep import SleepLog, minutes_by_date
from veilband.sources.exports.timeline import UNKNOWN_OFFSET, Floats, Integers, Timeline, uncovered_shares
from veilband.sources.exports.times import DAY, DateOrder, date_of, offset_at

# Some apps write a day's total as one record, which is not spread evenly over its hours.
_DAY_TOTAL = 12 * 3600

ByDate = dict[dt.date, float]


@dataclass(frozen=True)
class Choices:
    """What the wearer has said where the files may not."""

    zone: dt.tzinfo | None
    people: People
    date_order: DateOrder | None


class Records:
    """All that one vendor's files say. An amount of zero is a record without a value."""

    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        self.steps = Timeline()
        self.heart_rates = Timeline()
        # The amount of a stage is 1 for asleep, and 0 for awake or in bed.
        self.sleep_stages = Timeline()
        self.sleep_logs: list[SleepLog] = []
        self.ids_with_stages: set[str] = set()
        # The vendor's own figures for whole days, by measure. They replace what is summed here.
        self.day_values = {measure: defaultdict[dt.date, set[float]](set) for measure in MEASURES}
        # For records without an offset: the wearer's zone at some Unix times, and at others.
        self.zones: dict[int, dt.tzinfo] = {}
        self.usual_zone: dt.tzinfo | None = None
        self._running_totals = defaultdict[tuple[dt.date, Hashable], dict[Hashable, float]](dict)
        self._day_long_walks: set[tuple[int, int, int, float, int]] = set()

    def add_day(self, measure: str, date: dt.date | None, value: float) -> None:
        if date:
            self.day_values[measure][date].add(value if is_possible(measure, value) else 0)

    def add_running_total(
        self, date: dt.date, steps: float, device: Hashable, activity: Hashable = None
    ) -> None:
        """One device's steps so far on a day, for one kind of activity."""
        totals = self._running_totals[date, device]
        totals[activity] = max(steps, totals.get(activity, 0))

    def add_walks(
        self, start: Integers, end: Integers, offset: Integers, steps: Floats, source: Integers
    ) -> None:
        """Steps from a store that many apps write to."""
        long = end - start >= _DAY_TOTAL
        columns = (
            column[long & (end - start < 2 * DAY)].tolist() for column in (start, end, offset, steps, source)
        )
        self._day_long_walks.update(zip(*columns, strict=True))
        # A record that runs backwards still says when its steps were taken.
        self.steps.add(*(column[~long] for column in (start, np.maximum(start, end), offset, steps, source)))

    def add_night(self, start: int, end: int, offset: int, percent_asleep: float = 100, id: str = "") -> None:
        """A night or a nap of at most a day. `offset` is the wearer's on waking."""
        if 0 < end - start <= DAY:
            minutes = (end - start) / 60 * percent_asleep / 100
            self.sleep_logs.append(SleepLog(start, end, minutes, date_of((end + offset) // DAY), id=id))

    def measures(self) -> dict[str, ByDate]:
        """Each measure by date, unrounded."""
        logs = [log for log in self.sleep_logs if not log.id or log.id not in self.ids_with_stages]
        sleep = minutes_by_date(self.sleep_stages.batches(self.offset_at), logs)
        found = dict(zip(MEASURES, (self._steps(), sleep, self._heart_rates()), strict=True))
        for measure, summed in found.items():
            for date, values in self.day_values[measure].items():
                summed[date] = _combined(measure, values) or summed.get(date, 0)
        return found

    def offset_at(self, instant: int) -> int:
        """The wearer's offset from UTC. Call it only once every file is read."""
        place = bisect_left(self._zone_times, instant)
        around = self._zone_times[max(place - 1, 0) : place + 1]
        nearest = min(around, key=lambda time: abs(time - instant), default=instant + DAY)
        near = self.zones[nearest] if abs(nearest - instant) < DAY else None
        return offset_at(instant, near or self.choices.zone or self.usual_zone)

    @cached_property
    def _zone_times(self) -> list[int]:
        return sorted(self.zones)

    def _steps(self) -> ByDate:
        steps: ByDate = {}
        for batch in self.steps.batches(self.offset_at):
            # A watch that counted nothing may have lain on a table, so it covers no time.
            moved = batch.amount > 0
            counted = batch.amount * batch.own
            counted[moved] *= uncovered_shares(batch.start[moved], batch.end[moved], batch.precedence[moved])
            _add_by_date(steps, batch.start + batch.offset, counted)
        for start, end, offset, total, source in self._day_long_walks:
            middle = (start + end) // 2 + (self.offset_at(start) if offset == UNKNOWN_OFFSET else offset)
            self.add_running_total(date_of(middle // DAY), total, source, start)
        for (date, _), totals in self._running_totals.items():
            steps[date] = max(steps.get(date, 0), sum(totals.values()))
        return steps

    def _heart_rates(self) -> ByDate:
        sums: ByDate = {}
        counts: ByDate = {}
        for batch in self.heart_rates.batches(self.offset_at):
            _add_by_date(sums, batch.start + batch.offset, batch.amount * batch.own)
            _add_by_date(counts, batch.start + batch.offset, np.sign(batch.amount) * batch.own)
        return {date: total / max(counts[date], 1) for date, total in sums.items()}


def merge(vendors: Iterable[dict[str, ByDate]]) -> list[Day]:
    """Several vendors' measures as days, rounded last."""
    found = defaultdict[dt.date, dict[str, list[float]]](lambda: {measure: [] for measure in MEASURES})
    for measures in vendors:
        for measure, values in measures.items():
            for date, value in values.items():
                found[date][measure].append(value)
    days = []
    for date in sorted(found):
        steps, sleep, rate = (_combined(measure, values) for measure, values in found[date].items())
        rate = round(rate, 2)
        days.append(Day(date, _nearest(steps), _nearest(sleep), rate if rate % 1 else _nearest(rate)))
    return days


def _combined(measure: str, values: Iterable[float]) -> float:
    """Totals for one day are never added: the largest counts. Heart rates give their mean."""
    real = [value for value in values if value] or [0]
    return fmean(real) if measure == "resting_heart_rate" else max(real)


def _add_by_date(totals: ByDate, local_seconds: Integers, amounts: Floats) -> None:
    days, day_of = np.unique(local_seconds // DAY, return_inverse=True)
    for day, amount in zip(days.tolist(), np.bincount(day_of, amounts).tolist(), strict=True):
        date = date_of(day)
        totals[date] = totals.get(date, 0) + amount


def _nearest(value: float) -> int | None:
    """Halves go up, also when single precision has left them a little short. Zero is no value."""
    return int(round(value, 3) + 0.5) or None
