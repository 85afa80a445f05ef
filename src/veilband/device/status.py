"""A home's standing, for the wearer. Reading it sends nothing."""

import datetime as dt
from collections import Counter
from fractions import Fraction
from typing import Literal

import msgspec

from veilband.device.choices import setting_name
from veilband.device.ledger import Ledger, Membership
from veilband.device.outcome import can_spend
from veilband.device.schedule import dates_of, has_begun, has_closed
from veilband.device.spending import Account, figure
from veilband.homes import StudyKey
from veilband.protocol.joining import as_amended
from veilband.study import Study
from veilband.study.amendment import changes
from veilband.text import printable

State = Literal["sent", "queued", "expired", "missed", "due", "to come"]

_SPENT: dict[str, State] = {"sent": "sent", "carried": "sent", "spend": "queued", "expired": "expired"}
_DATES_SHOWN = 5


class RoundStatus(msgspec.Struct, frozen=True):
    """A study without rounds has one of these, with no label and no dates."""

    number: int
    label: str
    first_day: dt.date | None
    last_day: dt.date | None
    come_back: dt.date | None
    """The best day to report: the first on which the whole round is known, if it is still open then."""
    state: State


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
    """With those of the wearer's other devices."""
    queued: int
    expired: int
    remaining: int
    """How many drawn rounds can still be reported."""
    due: tuple[dt.date, ...]
    """The first day of each of those, if the study has rounds."""
    title: str
    setting: str | None
    closed: bool
    """Whether the study's lead has ended it."""
    untold: bool
    """Whether the authority has yet to hear that the wearer left."""
    changes: tuple[str, ...]
    """The amendments since the wearer agreed."""
    rounds: tuple[RoundStatus, ...]


class Status(msgspec.Struct, frozen=True):
    cap: Fraction
    spent: Fraction
    total: Fraction
    """What is spent or promised, over all studies."""
    studies: tuple[StudyStatus, ...]


def status_of(ledger: Ledger) -> Status:
    spending, members = ledger.spending(), ledger.memberships()
    untold = {departure.key for departure in ledger.departures()}
    studies = tuple(
        _study_status(key, account, members.get(key), key in untold, ledger.today)
        for key, account in spending.accounts.items()
    )
    return Status(
        spending.cap, sum((study.spent for study in studies), Fraction(0)), spending.total(), studies
    )


def rounds_of(member: Membership, account: Account, today: dt.date) -> tuple[RoundStatus, ...]:
    """The rounds that are spent or drawn, earliest first."""
    calendar, found = member.calendar, []
    left = member.study.per_device - len(account.rounds) if can_spend(member, account) else 0
    for number in sorted({*account.rounds, *member.schedule}):
        if number in account.rounds:
            state = _SPENT[account.rounds[number]]
        elif has_closed(calendar, number, today):
            state = "missed"
        elif left:
            state, left = "due" if has_begun(calendar, number, today) else "to come", left - 1
        else:
            continue
        first, last = dates_of(calendar, number)
        come_back = last + dt.timedelta(min(1, calendar.grace_days)) if calendar and last else None
        found.append(
            RoundStatus(number, calendar.label(number) if calendar else "", first, last, come_back, state)
        )
    return tuple(found)


def amendments(old: Study, new: Study) -> tuple[str, ...]:
    """What changed, in sentences. A table's column names mean nothing to a wearer."""
    sentences = []
    for key, was, now in changes(old, new):
        *owner, part = key.split(".")
        if part != "column":
            what = f"The {part} of {'.'.join(owner[1:])}" if owner[1:] else f"The study's {part}"
            sentences.append(
                f"{what} {f'is now “{now}”' if now else 'is gone'}{was and f' (it was “{was}”)'}."
            )
    return tuple(sentences)


def _study_status(
    key: StudyKey, account: Account, member: Membership | None, untold: bool, today: dt.date
) -> StudyStatus:
    states = Counter(_SPENT[kind] for kind in account.rounds.values())
    rounds = rounds_of(member, account, today) if member else ()
    first_days = [each.first_day for each in rounds if each.state in ("due", "to come")]
    return StudyStatus(
        study=key.name,
        authority=key.authority,
        joined=member is not None,
        weight=member.study.levels[member.level] if member else None,
        epsilon=member.study.budget(member.level) if member else None,
        spent=account.spent,
        total=account.total,
        sent=states["sent"],
        queued=states["queued"],
        expired=states["expired"],
        remaining=len(first_days),
        due=tuple(filter(None, first_days)),
        title=member.study.title if member else key.name,
        setting=setting_name(member.study, member.level) if member else None,
        closed=member is not None and member.latest.closed,
        untold=untold,
        changes=amendments(as_amended(member.plan_json, member.agreed.amended), member.study)
        if member
        else (),
        rounds=rounds,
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
    lines = [
        f"{study.study} ({study.authority}){', ended' if study.closed else '' if study.joined else ', left'}"
    ]
    if study.epsilon:
        lines.append(f"  setting   {study.setting}, so ε = {figure(study.epsilon)} a report")
    lines.append(f"  spent     ε = {figure(study.spent)} of {figure(study.total)}")
    lines.append(f"  reports   {', '.join(f'{n} {state}' for state, n in counts.items() if n) or 'none'}")
    if study.due:
        more = ", ..." if len(study.due) > _DATES_SHOWN else ""
        lines.append(f"  due       the rounds from {', '.join(map(str, study.due[:_DATES_SHOWN]))}{more}")
    elif study.remaining:
        lines.append("  due       now")
    lines += [f"  changed   {' '.join(change.split())}" for change in study.changes]
    if study.untold:
        lines.append("  to do     `veilband device sync` tells the study that you left")
    return "\n".join(lines)
