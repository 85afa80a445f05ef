"""What became of a report."""

import datetime as dt
from dataclasses import dataclass
from enum import StrEnum


class Outcome(StrEnum):
    SENT = "sent"
    QUEUED = "queued"
    NOT_DUE = "not due"
    ALREADY_REPORTED = "already reported"
    EXPIRED = "expired"


@dataclass(frozen=True)
class RoundOutcome:
    """One round's outcome. A study without rounds has no dates."""

    study: str
    first_day: dt.date | None
    last_day: dt.date | None
    outcome: Outcome
    reason: str = ""
