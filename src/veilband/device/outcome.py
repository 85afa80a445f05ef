"""What became of a report, and why a round takes none."""

import datetime as dt
from dataclasses import dataclass
from enum import StrEnum

from veilband.device.ledger import Membership
from veilband.device.schedule import dates_of, has_begun, has_closed
from veilband.device.spending import Account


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


def outcome_of(member: Membership, number: int, outcome: Outcome, reason: str = "") -> RoundOutcome:
    first, last = dates_of(member.calendar, number)
    return RoundOutcome(member.key.name, first, last, outcome, reason)


def why_not_due(member: Membership, account: Account, number: int, today: dt.date) -> RoundOutcome | None:
    """Why a round takes no new report. None if it is due."""
    state, calendar = account.rounds.get(number), member.calendar
    if state == "spend":
        outcome, reason = Outcome.QUEUED, ""
    elif state == "expired":
        outcome, reason = Outcome.EXPIRED, "Its report was dropped from the queue."
    elif state is not None:
        outcome, reason = Outcome.ALREADY_REPORTED, ""
    elif member.latest.closed:
        outcome, reason = Outcome.EXPIRED, "The study has ended."
    elif has_closed(calendar, number, today):
        outcome, reason = Outcome.EXPIRED, "The round takes no more reports."
    elif number not in member.schedule:
        outcome, reason = Outcome.NOT_DUE, "It is not a round that was drawn for this device."
    elif not can_spend(member, account):
        outcome, reason = Outcome.NOT_DUE, "The study's total is spent."
    elif not has_begun(calendar, number, today):
        outcome, reason = Outcome.NOT_DUE, "The round has not begun."
    else:
        return None
    return outcome_of(member, number, outcome, reason)


def can_spend(member: Membership, account: Account) -> bool:
    """Whether one more report stays within what the wearer agreed to."""
    study = member.study
    return (
        len(account.rounds) < study.per_device and account.spent + study.budget(member.level) <= account.total
    )
