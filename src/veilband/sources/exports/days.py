"""What every export comes down to: three measures for each of the wearer's local dates."""

import datetime as dt
from dataclasses import dataclass

MEASURES = ("steps", "sleep_minutes", "resting_heart_rate")

# No body reaches these, so a larger number is a placeholder or a fault.
MOST_STEPS = 300_000
MOST_SLEEP_MINUTES = 1440
MOST_HEART_RATE = 254


@dataclass(frozen=True)
class Day:
    """One of the wearer's local dates. None means no value."""

    date: dt.date
    steps: int | None = None
    sleep_minutes: int | None = None
    resting_heart_rate: float | None = None
