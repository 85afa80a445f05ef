"""A member's own screen: what is due, what was sent and what it cost."""

from collections.abc import Sequence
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
    later = any(each.come_back and each.come_back > today for each in ahead)
    if in_state(standing, "queued"):
        lead = (
            "The study cannot be reached just now. Your report is saved here, with its noise. "
            "It is sent when "
            "you next open this page with a connection, so please come back soon."
        )
        return (
            "Your report is waiting to be sent",
            lead,
            [_SEND_AGAIN, *[Button("Start the next report", "method")] * bool(in_state(standing, "due"))],
        )
    if not ahead:
        title = "This study has ended" if standing.closed else "You are all done"
        return title, "There is nothing more to send. Thank you for taking part.", []
    first, calendar = ahead[0], "Add to my calendar"
    dates = wording.period(first.first_day, first.last_day)
    if first.come_back is None or first.come_back <= today:
        lead = f"A report{dates and ' about '}{dates} is due. Please send it even if you have no data."
        return (
            "It is time to report",
            lead,
            [Button("Start my report", "method", look="primary"), *[Button(calendar, "calendar")] * later],
        )
    lead = (
        f"Your next report is about {dates}. Come back on {date_wording(first.come_back)}, by the same link."
    )
    buttons = [Button(calendar, "calendar", look="primary")]
    if first.state == "due":
        lead += " You can also report now, with what you know so far."
        buttons.append(Button("Report now", "method"))
    return f"Come back on {date_wording(first.come_back)}", lead, buttons


def _changes(standing: StudyStatus) -> list[Block]:
    return (
        [Heading("What has changed since you joined"), Points(standing.changes)] if standing.changes else []
    )


def _rounds(standing: StudyStatus) -> list[Block]:
    """The last round that is over and those after it, with the rest folded away."""
    rounds = standing.rounds
    over = len(rounds) - len(in_state(standing, "due", "to come"))
    start = max(min(over - 1, len(rounds) - _ROUNDS_SHOWN), 0)
    blocks: list[Block] = (
        [Heading("Your reports"), _table(rounds[start : start + _ROUNDS_SHOWN])] if rounds else []
    )
    return (
        [*blocks, Details(f"All {len(rounds)} reports", [_table(rounds)])]
        if len(rounds) > _ROUNDS_SHOWN
        else blocks
    )


def _table(rounds: Sequence[RoundStatus]) -> Facts:
    return Facts(
        [
            (wording.period(each.first_day, each.last_day) or "Your report", _STATES[each.state], "")
            for each in rounds
        ]
    )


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
    terms = wording.whole(consent)
    spent = Text(
        f"In technical terms, ε = {figure(standing.spent)} is spent, of at most {figure(standing.total)}.",
        "quiet",
    )
    blocks: list[Block] = [Details("About this study", [*terms, spent])]
    if member.level and standing.remaining:
        blocks.append(Button("Choose more privacy", "stricter"))
    return [*blocks, Button("Leave the study", "leaving", look="plain")]
