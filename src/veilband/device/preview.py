"""What a report would say before noise is added, for the wearer to see. Making a preview spends nothing."""

import datetime as dt
from collections.abc import Mapping

import msgspec

from veilband.device.consent import mean_wording
from veilband.device.ledger import Ledger, Membership
from veilband.device.outcome import Outcome, RoundOutcome, why_not_due
from veilband.device.schedule import dates_of
from veilband.device.values import checked_values
from veilband.protocol.messages import Secret
from veilband.study import MISSING, Attribute

_DRAWN = "no value, so one is drawn at random"


class TrueValue(Secret, frozen=True):
    title: str
    value: str
    """With its unit. It is empty if there is no value."""
    category: str


class RoundPreview(Secret, frozen=True):
    number: int
    first_day: dt.date | None
    last_day: dt.date | None
    days: tuple[dt.date, ...]
    """The days of an export whose records are used."""
    answers: tuple[TrueValue, ...]
    codes: tuple[int, ...]


class Preview(msgspec.Struct, frozen=True):
    """It holds true values, so keep it in memory only."""

    study: str
    """The study's full name."""
    rounds: tuple[RoundPreview, ...]
    """The rounds that sending would spend."""
    idle: RoundOutcome | None
    """Why there are none."""
    only: tuple[int, ...] | None
    """The rounds that were asked for, or None for all. Their queued reports are sent too."""
    made_on: dt.date | None = None
    """The day on which the export was made, if one was read."""


def preview_values(
    ledger: Ledger, member: Membership, values: Mapping[str, object], date: dt.date | None = None
) -> Preview:
    """The round that holds `date`, by default today's. Bad values are refused whether or not it is due."""
    checked, name = checked_values(member.study, values), member.key.full_name
    number = round_of(member, date or ledger.today)
    if isinstance(number, RoundOutcome):
        return Preview(name, (), number, ())
    idle = why_not_due(member, ledger.spending().account(member.key), number, ledger.today)
    return Preview(name, () if idle else (preview_round(member, number, checked),), idle, (number,))


def round_of(member: Membership, day: dt.date) -> int | RoundOutcome:
    """The round that describes a day, or the outcome if there is none."""
    if (calendar := member.calendar) is None:
        return 0
    if (number := calendar.containing(day)) is not None:
        return number
    if calendar.waves:
        reason = (
            f"Your waves begin on {', '.join(str(calendar.first_day(at)) for at in range(calendar.count))}."
        )
    else:
        reason = f"The study runs from {calendar.start} to {calendar.end}."
    return RoundOutcome(member.key.name, day, day, Outcome.NOT_DUE, reason)


def preview_round(
    member: Membership, number: int, values: Mapping[str, object], days: tuple[dt.date, ...] = ()
) -> RoundPreview:
    """One round, from values that have been checked."""
    study = member.study
    answers = tuple(_answer(attribute, values[attribute.name]) for attribute in study.attributes)
    first, last = dates_of(member.calendar, number)
    return RoundPreview(number, first, last, days, answers, study.codes(values, draw_absent=True))


def _answer(attribute: Attribute, value: object) -> TrueValue:
    if value is None:
        return TrueValue(attribute.title, "", _DRAWN if attribute.required else MISSING)
    shown = f"{value:.6g}" if isinstance(value, float) else str(value).strip()
    category = (
        attribute.categories[attribute.code(value)] if attribute.has_categories else mean_wording(attribute)
    )
    return TrueValue(attribute.title, f"{shown} {attribute.unit}".strip(), category)
