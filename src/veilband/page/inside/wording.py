"""Dates and the consent text, as the page shows them."""

import datetime as dt
from collections.abc import Collection, Iterable

from veilband.device.choices import Choice
from veilband.device.consent import Consent, Section, date_wording
from veilband.page.inside.screens import Block, Heading, Option, Points, Text


def period(first: dt.date | None, last: dt.date | None) -> str:
    """Such as "4 to 10 January 2027". Empty without dates."""
    if first is None or last is None:
        return ""
    if first == last:
        return date_wording(last)
    day, month, year = date_wording(first).split()
    if first.year != last.year:
        return f"{day} {month} {year} to {date_wording(last)}"
    return f"{day}{'' if first.month == last.month else f' {month}'} to {date_wording(last)}"


def sections(every: Iterable[Section], keys: Collection[str]) -> list[Block]:
    blocks: list[Block] = []
    for section in every:
        if section.key in keys:
            prose = section.key == "about" or len(section.points) == 1
            blocks += [
                Heading(section.heading),
                *(map(Text, section.points) if prose else [Points(section.points)]),
            ]
    return blocks


def whole(consent: Consent) -> list[Block]:
    """The terms for someone who has a setting already."""
    return sections(consent.sections, ("about", "asks", "sends", "risks", "rights"))


def options(choices: Iterable[Choice]) -> list[Option]:
    return [
        Option(str(each.level), each.name, each.meaning, "Suggested" if each.suggested else "")
        for each in choices
        if each.allowed
    ]
