"""Dates, categories and the consent text, as the page shows them."""

import datetime as dt
import re
from collections.abc import Collection, Iterable

from veilband.device.choices import Choice
from veilband.device.consent import Section
from veilband.page.inside.screens import Block, Heading, Option, Points, Text

_BAND = re.compile(r"<(?P<below>\S+)|>=(?P<least>\S+)|(?P<low>\S+) to <(?P<high>\S+)")


def day(date: dt.date) -> str:
    return f"{date.day} {date:%B %Y}"


def period(first: dt.date | None, last: dt.date | None) -> str:
    """Such as "4 to 10 January 2027". Empty without dates."""
    if first is None or last is None:
        return ""
    if first == last:
        return day(last)
    start = day(first).split()[
        : 1 if first.replace(day=1) == last.replace(day=1) else 2 + (first.year != last.year)
    ]
    return f"{' '.join(start)} to {day(last)}"


def band(category: str) -> str:
    """A band's label without its symbols."""
    if not (found := _BAND.fullmatch(category)):
        return category
    if found["below"]:
        return f"Under {found['below']}"
    return f"{found['least']} or more" if found["least"] else f"{found['low']} to under {found['high']}"


def reports(count: int) -> str:
    return f"{count} report{'' if count == 1 else 's'}"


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


def options(choices: Iterable[Choice], suggest: bool = True) -> list[Option]:
    return [
        Option(str(each.level), each.name, each.meaning, "Suggested" if suggest and each.suggested else "")
        for each in choices
        if each.allowed
    ]
