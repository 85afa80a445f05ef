"""A member's own screen: what is due, what was sent and what it cost."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from veilband.device.choices import Allowance
from veilband.device.consent import Hosts, consent_for, date_wording
from veilband.device.ledger import Ledger, Membership
from veilband.device.spending import figure
from veilband.device.status import RoundStatus, StudyStatus, status_of
from veilband.page.inside import wording
from veilband.page.inside.occasion import Occasion
from veilband.page.inside.screens import Block, Button, Details, Facts, Heading, Meter, Points, Screen, Text

_STATES = {
    "sent": "Sent",
    "queued": "Waiting",
    "expired": "Too late",
    "missed": "Missed",
    "due": "Open now",
    "to come": "To come",
}
_ROUNDS_SHOWN = 4
_CALENDAR = "Add to my calendar"
_QUEUED = (
    "The study cannot take it just now. It is saved here, with its noise, and is sent when you next open "
    "this page with a connection. Please come back soon, and check this device's date if this lasts."
)
_SEND_AGAIN = Button("Try to send now", "open", look="primary", doing="Sending…")


def status(ledger: Ledger, member: Membership) -> StudyStatus:
    return next(each for each in status_of(ledger).studies if (each.authority, each.study) == member.key)


def in_state(standing: StudyStatus, *states: str) -> list[RoundStatus]:
    return [each for each in standing.rounds if each.state in states]


def overview(now: Occasion, member: Membership, news: str = "", sent: int = 0) -> Screen:
    """`news` stands on top. `sent` counts the reports that have just gone out."""
    standing = status(now.ledger, member)
    title, lead, buttons = _next_step(now, standing)
    queued = bool(in_state(standing, "queued"))
    if sent and not queued:
        title = "Your report is sent" if sent == 1 else f"Your {sent} reports are sent"
    blocks: list[Block] = [Text(news, "notice")] if news else []
    blocks += [
        Text(lead),
        *buttons,
        *_changes(standing),
        *_rounds(standing),
        *_privacy(standing),
        *_more(now, member, standing),
    ]
    return Screen(
        title,
        blocks,
        mark="wait" if queued else "done" if sent else "",
        when_online=_SEND_AGAIN if queued else None,
    )


def _next_step(now: Occasion, standing: StudyStatus) -> tuple[str, str, list[Button]]:
    """A title, a sentence on what to do, and the buttons for it."""
    ahead, today = in_state(standing, "due", "to come"), now.ledger.today
    if in_state(standing, "queued"):
        more = [Button("Start the next report", "method")] if in_state(standing, "due") else []
        return "Your report is waiting to be sent", _QUEUED, [_SEND_AGAIN, *more]
    if not ahead:
        title = "This study has ended" if standing.closed else "You are all done"
        return title, "There is nothing more to send. Thank you for taking part.", []
    first, last = ahead[0], ahead[-1]
    dates = wording.period(first.first_day, first.last_day)
    if first.come_back is None or first.come_back <= today:
        lead = f"A report{dates and ' about '}{dates} is due. Please send it even if you have no data."
        more = [Button(_CALENDAR, "calendar")] if last.come_back and last.come_back > today else []
        return "It is time to report", lead, [Button("Start my report", "method", look="primary"), *more]
    title = f"Come back on {date_wording(first.come_back)}"
    lead = f"Your next report is about {dates}. {title}, by the same link."
    buttons = [Button(_CALENDAR, "calendar", look="primary")]
    if first.state == "due":
        lead += " You can also report now, with what you know so far."
        buttons.append(Button("Report now", "method"))
    return title, lead, buttons


def _changes(standing: StudyStatus) -> Iterator[Block]:
    if standing.changes:
        yield Heading("What has changed since you joined")
        yield Points(standing.changes)


def _rounds(standing: StudyStatus) -> Iterator[Block]:
    """The last round that is over and those after it, with the rest folded away."""
    rows = [
        (wording.period(each.first_day, each.last_day) or "Your report", _STATES[each.state], "")
        for each in standing.rounds
    ]
    over = len(rows) - len(in_state(standing, "due", "to come"))
    start = max(min(over - 1, len(rows) - _ROUNDS_SHOWN), 0)
    if rows:
        yield Heading("Your reports")
        yield Facts(rows[start : start + _ROUNDS_SHOWN])
    if len(rows) > _ROUNDS_SHOWN:
        yield Details(f"All {len(rows)} reports", [Facts(rows)])


def _privacy(standing: StudyStatus) -> list[Block]:
    used = float(standing.spent / standing.total) if standing.total else 0.0
    return [
        Heading("Your privacy"),
        Text(f"Your setting is “{standing.setting}”."),
        Meter(f"You have spent {used:.0%} of the privacy limit that you agreed to for this study.", used),
    ]


def _more(now: Occasion, member: Membership, standing: StudyStatus) -> list[Block]:
    study, hosts = member.study, Hosts(page=urlsplit(now.page_url).netloc)
    consent = consent_for(Allowance(study, study.per_device), (), hosts, by_link=True)
    spent = Text(
        f"In technical terms, ε = {figure(standing.spent)} is spent, of at most {figure(standing.total)}.",
        "quiet",
    )
    blocks: list[Block] = [Details("About this study", [*wording.whole(consent), spent])]
    if member.level and standing.remaining:
        blocks.append(Button("Choose more privacy", "stricter"))
    return [*blocks, Button("Leave the study", "leaving", look="plain")]
