"""What every export comes down to: three measures for each of the wearer's local dates."""

import datetime as dt
from dataclasses import dataclass

# No body reaches more than these, so a larger number is a placeholder or a fault.
HIGHEST = {"steps": 300_000, "sleep_minutes": 1440, "resting_heart_rate": 254}
MEASURES = tuple(HIGHEST)

MOST_STEPS, MOST_SLEEP_MINUTES, MOST_HEART_RATE = HIGHEST.values()


@dataclass(frozen=True)
class Day:
    """One of the wearer's local dates. None means no value."""

    date: dt.date
    steps: int | None = None
    sleep_minutes: int | None = None
    resting_heart_rate: float | None = None


def is_possible(measure: str, value: float) -> bool:
    """Whether a day can have this value of one of the MEASURES."""
    return 0 <= value <= HIGHEST[measure]
