"""The calendar of a study. Rounds are numbered from 0, and their dates are the wearer's local ones."""

from calendar import monthrange
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from typing import Literal

from veilband.errors import DataError
from veilband.text import quoted

Period = Literal["day", "week", "month"]

_DAYS = {"day": 1, "week": 7}


@dataclass(frozen=True)
class Rounds:
    every: Period
    start: date
    end: date
    """With waves, `start` and `end` are the first and last day of enrolment."""
    per_device: int = 1
    grace_days: int = 14
    waves: tuple[int, ...] = ()
    """How many periods after a wearer's joining each round begins. Its dates here span all wearers."""

    @property
    def count(self) -> int:
        return len(self.waves) or self._number(self.end) + 1

    def of_wearer(self, joined: date) -> "Rounds":
        """The calendar of one wearer. Someone who joins before the start counts from the start."""
        day = min(max(joined, self.start), self.end)
        return replace(self, start=day, end=day) if self.waves else self

    def containing(self, day: date) -> int | None:
        """The round that describes a day, if the study covers it. With waves, ask a wearer's calendar."""
        if self.waves:
            return next(
                (at for at in range(self.count) if self.first_day(at) <= day <= self.last_day(at)), None
            )
        return self._number(day) if self.start <= day <= self.end else None

    def label(self, number: int) -> str:
        """A round's name in results: a wave's, such as "week 12", or else its first day."""
        return f"{self.every} {self.waves[number]}" if self.waves else self.first_day(number).isoformat()

    def first_day(self, number: int) -> date:
        if self.waves:
            return self._after(self.start, self.waves[number])
        origin = self.start.replace(day=1) if self.every == "month" else self.start
        return max(self.start, self._after(origin, number))

    def last_day(self, number: int) -> date:
        if self.waves:
            return self._after(self.end, self.waves[number] + 1) - timedelta(1)
        return min(self.end, self.first_day(number + 1) - timedelta(1))

    def closing_day(self, number: int) -> date:
        """The last day on which a round takes reports."""
        return self.last_day(number) + timedelta(self.grace_days)

    def _after(self, day: date, periods: int) -> date:
        if self.every != "month":
            return day + timedelta(periods * _DAYS[self.every])
        years, month = divmod(day.month - 1 + periods, 12)
        return date(day.year + years, month + 1, min(day.day, monthrange(day.year + years, month + 1)[1]))

    def _number(self, day: date) -> int:
        if self.every == "month":
            return (day.year - self.start.year) * 12 + day.month - self.start.month
        return (day - self.start).days // _DAYS[self.every]


def today() -> date:
    """By this machine's clock and time zone."""
    return datetime.now().astimezone().date()


def as_date(value: object, place: str = "value") -> date:
    """The day of a date, of a time, or of either one's ISO text."""
    try:
        return datetime.fromisoformat(str(value).strip()).date()
    except ValueError:
        raise DataError(f"The {place} {quoted(value)} is not a date. Write it like 2027-03-01.") from None
