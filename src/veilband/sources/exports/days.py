"""The day model that every vendor's reader feeds."""

import datetime as dt
from dataclasses import dataclass

MEASURES = ("steps", "sleep_minutes", "resting_heart_rate")


@dataclass(frozen=True)
class Day:
    """One of the wearer's local dates. None means no value."""

    date: dt.date
    steps: int | None = None
    sleep_minutes: int | None = None
    resting_heart_rate: float | None = None
