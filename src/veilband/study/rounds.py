"""The calendar of a study. Rounds are numbered from 0, and their dates are the wearer's local ones."""

from dataclasses import dataclass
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
    per_device: int = 1
    grace_days: int = 14

    @property
    def count(self) -> int:
        return self._number(self.end) + 1

    def containing(self, day: date) -> int | None:
        """The round that describes a day, if the study covers it."""
        return self._number(day) if self.start <= day <= self.end else None

    def first_day(self, number: int) -> date:
        if self.every != "month":
            return self.start + timedelta(number * _DAYS[self.every])
        years, month = divmod(self.start.month - 1 + number, 12)
        return max(self.start, date(self.start.year + years, month + 1, 1))

    def last_day(self, number: int) -> date:
        return min(self.end, self.first_day(number + 1) - timedelta(1))

    def closing_day(self, number: int) -> date:
        """The last day on which a round takes reports."""
        return self.last_day(number) + timedelta(self.grace_days)

    def _number(self, day: date) -> int:
        if self.every == "month":
            return (day.year - self.start.year) * 12 + day.month - self.start.month
        return (day - self.start).days // _DAYS[self.every]


def as_date(value: object, place: str = "value") -> date:
    """The day of a date, of a time, or of either one's ISO text."""
    try:
        return datetime.fromisoformat(str(value).strip()).date()
    except ValueError:
        raise DataError(f"The {place} {quoted(value)} is not a date. Write it like 2027-03-01.") from None
