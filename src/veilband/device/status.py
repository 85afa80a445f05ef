"""A home's standing, for the wearer. Reading it sends nothing."""

import datetime as dt
from collections import Counter
from fractions import Fraction

import msgspec

from veilband.device.ledger import Ledger, Membership
from veilband.device.schedule import dates_of, has_closed
from veilband.device.spending import Account, figure
from veilband.homes import StudyKey
from veilband.text import printable

_DATES_SHOWN = 5


class StudyStatus(msgspec.Struct, frozen=True):
    study: str
    authority: str
    joined: bool
    """False after leaving."""
    weight: Fraction | None
    epsilon: Fraction | None
    """What one report spends."""
    spent: Fraction
    total: Fraction
    sent: int
    """With those of the wearer's earlier devices."""
    queued: int
    expired: int
    remaining: int
    """How many drawn rounds can still be reported."""
    due: tuple[dt.date, ...]
    """The first day of each of those, if the study has rounds."""


class Status(msgspec.Struct, frozen=True):
    cap: Fraction
    spent: Fraction
    total: Fraction
    """What is spent or promised, over all studies. It never passes the cap."""
    studies: tuple[StudyStatus, ...]


def status_of(ledger: Ledger) -> Status:
    spending, members = ledger.spending(), ledger.memberships()
    studies = tuple(
        _study_status(key, account, members.get(key), ledger.today)
        for key, account in spending.accounts.items()
    )
    return Status(
        spending.cap, sum((study.spent for study in studies), Fraction(0)), spending.total(), studies
    )


def _study_status(key: StudyKey, account: Account, member: Membership | None, today: dt.date) -> StudyStatus:
    states = Counter(account.rounds.values())
    first_days = (
        []
        if member is None
        else [
            dates_of(member.study, number)[0]
            for number in member.schedule
            if number not in account.rounds and not has_closed(member.study, number, today)
        ]
    )
    return StudyStatus(
        study=key.name,
        authority=key.authority,
        joined=member is not None,
        weight=member.study.levels[member.level] if member else None,
        epsilon=member.study.budget(member.level) if member else None,
        spent=account.spent,
        total=account.total,
        sent=states["sent"] + states["carried"],
        queued=states["spend"],
        expired=states["expired"],
        remaining=len(first_days),
        due=tuple(filter(None, first_days)),
    )


def status_text(status: Status) -> str:
    spent, total, cap = map(figure, (status.spent, status.total, status.cap))
    summary = f"All studies: ε = {spent} spent, of {total} in total. Your cap is {cap}."
    return printable("\n\n".join([*map(_study_text, status.studies), summary]))


def _study_text(study: StudyStatus) -> str:
    counts = {
        "sent": study.sent,
        "queued": study.queued,
        "expired": study.expired,
        "to come": study.remaining,
    }
    lines = [f"{study.study} ({study.authority}){'' if study.joined else ', left'}"]
    if study.weight and study.epsilon:
        lines.append(f"  weight    {study.weight}, so ε = {figure(study.epsilon)} a report")
    lines.append(f"  spent     ε = {figure(study.spent)} of {figure(study.total)}")
    lines.append(f"  reports   {', '.join(f'{n} {state}' for state, n in counts.items() if n) or 'none'}")
    if study.due:
        more = ", ..." if len(study.due) > _DATES_SHOWN else ""
        lines.append(f"  due       the rounds from {', '.join(map(str, study.due[:_DATES_SHOWN]))}{more}")
    elif study.remaining:
        lines.append("  due       now")
    return "\n".join(lines)
