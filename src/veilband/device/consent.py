"""What a wearer reads before agreeing. The terminal, `veilband consent` and the page all show this.

It comes from the pinned study and the device's own sums, and must say as much as docs/security.md about who
could learn what. A test holds the main part to 300 words of our own, at a grade 8 reading level.
"""

import datetime as dt
from collections.abc import Iterable, Iterator, Sequence
from textwrap import fill
from typing import Literal

import msgspec

from veilband.device.choices import Allowance, Choice
from veilband.device.spending import figure
from veilband.study import Attribute, Study
from veilband.text import printable

_WIDTH = 96
_MOST_CATEGORIES = 12


class Hosts(msgspec.Struct, frozen=True):
    """Where the services and the page are, as far as is known."""

    authority: str | None = None
    collector: str | None = None
    page: str | None = None


class Section(msgspec.Struct, frozen=True):
    key: Literal["about", "asks", "sends", "setting", "risks", "rights"]
    heading: str
    points: tuple[str, ...]


class Consent(msgspec.Struct, frozen=True):
    """All plain text. The choices belong at the end of the section "setting"."""

    title: str
    sections: tuple[Section, ...]
    choices: tuple[Choice, ...]
    details: tuple[str, ...]

    @property
    def text(self) -> str:
        lines = [f"You are invited to a study: {self.title}"]
        for section in self.sections:
            lines += ["", section.heading, *(_wrapped("-", point) for point in section.points)]
            if section.key == "setting":
                lines += menu_lines(self.choices)
        return printable(
            "\n".join([*lines, "", "Details", *(_wrapped("-", point) for point in self.details)])
        )


def consent_for(
    allowance: Allowance, choices: Sequence[Choice], hosts: Hosts, by_link: bool = False
) -> Consent:
    """The text with a menu of choices, or with the one that was made."""
    study = allowance.study
    sections = (
        Section("about", "About this study", tuple(_about(study))),
        Section("asks", "What it asks", tuple(_asks(study))),
        Section("sends", "What you send", tuple(_sends(allowance))),
        Section("setting", "Your privacy setting", SETTING),
        Section("risks", "Who could learn what", tuple(_risks(study, hosts, by_link))),
        Section("rights", "Your rights", _RIGHTS),
    )
    shown = tuple(section for section in sections if section.points)
    return Consent(study.title, shown, tuple(choices), tuple(_details(allowance, choices, hosts)))


def menu_lines(choices: Sequence[Choice]) -> list[str]:
    lines = []
    for number, choice in enumerate(choices, 1):
        remark = " (suggested)" if choice.suggested else "" if choice.allowed else " (past your cap)"
        lines.append(
            _wrapped(f"{number}." if len(choices) > 1 else "-", f"{choice.name}{remark}: {choice.meaning}")
        )
    return lines


SETTING = (
    "More privacy means more noise, and less exact results.",
    "Say someone has two equally likely guesses about your answers, and sees all your reports.",
)
_RIGHTS = (
    "Taking part is your choice. You can pick more privacy or leave at any time.",
    "Sent reports cannot be taken back.",
)


def _about(study: Study) -> Iterator[str]:
    about = study.about
    lines = {
        "": about.purpose,
        "Run by: ": about.investigator,
        "Contact: ": about.contact,
        "Storage: ": about.retention,
    }
    return (lead + text for lead, text in lines.items() if text)


def _asks(study: Study) -> Iterator[str]:
    for attribute in study.attributes:
        parts = (attribute.has_categories and _categories(attribute), mean_wording(attribute))
        unit = attribute.unit and f" ({attribute.unit})"
        yield f"{attribute.title}{unit}: {'; '.join(part for part in parts if part)}"
    if study.groups:
        known = " and ".join(f"{group.title} ({_categories(group)})" for group in study.groups)
        yield f"The study already knows your group: {known}. It keeps that with each report, without noise."


def mean_wording(attribute: Attribute) -> str:
    return "a number from {:.15g} to {:.15g}".format(*attribute.mean_range) if attribute.mean_range else ""


def category_wording(attribute: Attribute, category: str) -> str:
    """A category's label, with a band's symbols in words."""
    if attribute.choices:
        return category
    return f"{category[2:]} or more" if category.startswith(">=") else category.replace("<", "under ")


def date_wording(date: dt.date) -> str:
    return f"{date.day} {date:%B %Y}"


def _categories(attribute: Attribute) -> str:
    names = [category_wording(attribute, label) for label in attribute.with_value]
    return ", ".join(names[:_MOST_CATEGORIES]) + ", ..." * (len(names) > _MOST_CATEGORIES)


def _sends(allowance: Allowance) -> Iterator[str]:
    rounds, before = allowance.study.rounds, allowance.study.per_device - allowance.reports
    count = f"{allowance.reports}{' more' if before else ''} report{'' if allowance.reports == 1 else 's'}"
    if rounds is None:
        yield f"At most {count}."
    elif rounds.waves:
        waves = ", ".join(map(rounds.label, range(rounds.count)))
        yield f"At most {count}, counted from when you join: {waves}."
    else:
        which = "one a" if rounds.per_device >= rounds.count else "each about a random"
        days = f"from {date_wording(rounds.start)} to {date_wording(rounds.end)}"
        yield f"At most {count}, {which} {rounds.every} {days}."
    yield (
        "This device first adds random noise, so any answer in a report may be false. "
        "Your true values stay here. Having no value is hidden too."
    )


def _risks(study: Study, hosts: Hosts, by_link: bool) -> Iterator[str]:
    yield "Noise does not hide that you take part, when you report, or which setting you chose."
    yield (
        "One service, the authority, knows who you are. Another, the collector, keeps noisy reports "
        "without names. Both see your network address."
    )
    yield (
        "The authority alone could tell which noisy reports are yours, if it set out to. So might others, "
        f"if few people share your {'group and ' if study.groups else ''}setting. The noise stays even then."
    )
    yield "What the study finds about people like you may be true of you."
    if hosts.page:
        yield f"You must trust {hosts.page}, which serves this page. A changed page could read your values."
    if by_link:
        yield "Anyone with your link can act as you."


def _details(allowance: Allowance, choices: Iterable[Choice], hosts: Hosts) -> Iterator[str]:
    yield (
        "Reports are ε-locally differentially private: whatever two sets of values you might have, your "
        "reports are at most e^ε times likelier under one than under the other. A smaller ε is more private."
    )
    for choice in choices:
        everything, cap = figure(allowance.elsewhere + choice.total), figure(allowance.cap)
        yield (
            f"{choice.name}. One report: ε = {figure(choice.epsilon)}. "
            f"The whole study: ε = {figure(choice.total)} in total, at most. "
            f"All your studies: ε = {everything}, of your cap of {cap}."
        )
    if allowance.spent:
        yield f"These totals include ε = {figure(allowance.spent)} that your earlier reports spent."
    authority, collector = (f" ({url})" if url else "" for url in (hosts.authority, hosts.collector))
    yield (
        f"The authority{authority} records your setting, your consent, your kind of device, the rounds that "
        f"you report, and that you left if you tell it. The collector{collector} stores each report with its "
        "round and setting. Analysts get estimates, and may be given the noisy reports without names."
    )
    yield (
        "Whoever runs both services, or compares their times and addresses, could also tell which noisy "
        "reports are yours. If you choose a setting because of your answers, the choice gives something away."
    )
    if allowance.study.groups:
        yield "This device is never told your group."


def _wrapped(mark: str, text: str) -> str:
    indent = " " * (len(mark) + 3)
    return fill(
        text,
        _WIDTH,
        initial_indent=f"  {mark} ",
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
