"""From a wearer's export to a preview of the rounds that it can speak for.

Whether a round is reported is visible, so it must not depend on what the export holds. How far an export
reaches is therefore judged by when it was made, never by where its records end, and no day's values can
make a round fail.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING

from veilband.device.ledger import Ledger, Membership
from veilband.device.outcome import Outcome, RoundOutcome, outcome_of, why_not_due
from veilband.device.preview import Preview, RoundPreview, preview_round, round_of
from veilband.device.values import checked_values, measured
from veilband.errors import DataError
from veilband.sources.exports.days import MEASURES, Day
from veilband.study import Attribute, Study
from veilband.study.attribute import match_key
from veilband.text import listed, quoted

if TYPE_CHECKING:
    from veilband.sources.exports.read import Export


class UndatedExport(DataError):
    """An export does not say when it was made. Ask, and preview `export` again with the answer."""

    def __init__(self, export: Export) -> None:
        super().__init__(
            "This export does not say when it was made, so nothing was spent. Give the day with --made-on "
            "(made_on= in Python). If it holds only some dates, give the day after the last of them."
        )
        self.export = export


def fed_by_export(study: Study, values: Mapping[str, object]) -> list[Attribute]:
    """The attributes that take their values from the export. Call it first, to check the given ones early."""
    given = study.by_position(values)
    for at, attribute in enumerate(study.attributes):
        # Otherwise the study's author could learn a value from whether it fitted.
        if at not in given and attribute.choices and match_key(attribute.name) in MEASURES:
            raise DataError(
                f"{quoted(attribute.name)} has categories and not bands, so an export cannot feed it. "
                "Give its value with --set."
            )
    if not any(match_key(attribute.name) in MEASURES for attribute in study.attributes):
        raise DataError(
            f"The study {quoted(study.name)} asks for none of what an export gives ({listed(MEASURES)}). "
            "Report without the export, giving each value with --set."
        )
    checked_values(study, values)
    return [attribute for attribute in measured(study) if study.position(attribute.name) not in given]


def preview_export(
    ledger: Ledger,
    member: Membership,
    export: Export,
    values: Mapping[str, object],
    date: dt.date | None = None,
    made_on: dt.date | None = None,
) -> Preview:
    """Every due round that ended before the export was made, or only the one that holds `date`."""
    fed, name = fed_by_export(member.study, values), member.key.full_name
    # Tomorrow is the first day that an export made today does not cover.
    if made_on and made_on > ledger.today + dt.timedelta(1):
        raise DataError(
            f"An export cannot have been made on {made_on}, since today is {ledger.today}. "
            "Nothing was spent. Check that date."
        )
    if (made_on := made_on or export.made_on) is None:
        raise UndatedExport(export)
    asked = None if date is None else round_of(member, date)
    if isinstance(asked, RoundOutcome):
        return Preview(name, (), asked, ())
    only = None if asked is None else (asked,)
    made_on, account = min(made_on, ledger.today), ledger.spending().account(member.key)
    rounds, idle = [], []
    for number in only or member.schedule or (0,):
        first, last = _period(member, number, export.days, made_on, date)
        if found := why_not_due(member, account, number, ledger.today):
            idle.append(found)
        elif last >= made_on:
            reason = f"It needs an export made after {last}, and this one was made on {made_on}."
            idle.append(outcome_of(member, number, Outcome.NOT_DUE, reason))
        else:
            days = [day for day in export.days if first <= day.date <= last]
            rounds.append(_from_days(member, number, fed, values, days))
    why = None if rounds else next((found for found in idle if found.outcome is Outcome.NOT_DUE), idle[-1])
    return Preview(name, tuple(rounds), why, only, made_on)


def _period(
    member: Membership, number: int, days: Sequence[Day], made_on: dt.date, date: dt.date | None
) -> tuple[dt.date, dt.date]:
    if calendar := member.calendar:
        return calendar.first_day(number), calendar.last_day(number)
    # The records choose only which day is read. The one round is reported either way.
    day = date or max((day.date for day in days if day.date < made_on), default=made_on - dt.timedelta(1))
    return day, day


def _from_days(
    member: Membership,
    number: int,
    fed: Sequence[Attribute],
    given: Mapping[str, object],
    days: Sequence[Day],
) -> RoundPreview:
    """Each measure's mean over the round's own days. No other day ever stands in."""
    values, used = checked_values(member.study, given), set[dt.date]()
    for attribute in fed:
        measure = match_key(attribute.name)
        series = {day.date: value for day in days if (value := getattr(day, measure)) is not None}
        values[attribute.name] = fmean(series.values()) if series else None
        used |= series.keys()
    return preview_round(member, number, values, tuple(sorted(used)))
