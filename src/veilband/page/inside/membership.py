"""What a member can do besides reporting. Each function is the action of a button."""

from msgspec.structs import replace

from veilband.device import membership, reporting
from veilband.device.calendar_file import calendar_of
from veilband.device.choices import setting_name
from veilband.device.consent import SETTING
from veilband.device.ledger import Membership
from veilband.device.outcome import Outcome
from veilband.page.inside import problems, wording
from veilband.page.inside.occasion import Occasion
from veilband.page.inside.overview import overview
from veilband.page.inside.screens import Button, Option, Options, Points, Screen, Text, back_to
from veilband.protocol.exchanges import Exchange

_OFFLINE = "The study cannot be reached just now. You can still report: it is saved here and sent later."


def arrive(now: Occasion, member: Membership) -> Exchange[Screen]:
    """Send what is queued, and hear what has changed."""
    outcomes = [each.outcome for each in (yield from reporting.deliver(now.ledger, member))]
    if Outcome.QUEUED in outcomes:
        return overview(now, member)
    heard = yield from membership.try_check_in(now.ledger, member)
    return overview(now, heard or member, "" if heard else _OFFLINE, outcomes.count(Outcome.SENT))


def calendar(now: Occasion, member: Membership) -> Screen:
    # Calendars are synced and shared, so the file holds the page's address and not the personal link.
    file = ("study-reports.ics", calendar_of(now.ledger, member, now.page_url))
    screen = overview(now, member, "The calendar file is in your downloads. Open it to add your dates.")
    return replace(screen, download=file)


def stricter(now: Occasion, member: Membership) -> Screen:
    if not (options := wording.options(membership.stricter_choices(now.ledger, member))):
        return overview(now, member)
    blocks = [
        Text(
            f"Your setting is “{setting_name(member.study, member.level)}”. "
            "A change is for all later reports, and cannot be undone."
        ),
        *map(Text, SETTING),
        Options("level", "Choose one", value=options[-1].value, options=options),
    ]
    buttons = [Button("Use this setting", "tighten", look="primary")]
    return Screen("Choose more privacy", blocks, buttons, back=back_to("overview"))


def tighten(now: Occasion, member: Membership) -> Exchange[Screen]:
    member = yield from membership.tighten(now.ledger, member, min(int(now.fields["level"]), member.level))
    return overview(now, member, f"Your setting is now “{setting_name(member.study, member.level)}”.")


def leaving(now: Occasion, member: Membership) -> Screen:
    options = [
        Option(
            "yes", "Yes, tell them", "They will see that you left. To come back, you will need a new link."
        ),
        Option("no", "No, just stop", "They may still send you reminders."),
    ]
    blocks = [
        Points(
            ["Nothing more is sent, not even a report that is waiting.", "Sent reports cannot be taken back."]
        ),
        Options("tell", "Tell the study team?", value="yes", options=options),
    ]
    buttons = [Button("Leave the study", "leave", look="danger"), Button("Stay", "overview")]
    return Screen("Leave this study?", blocks, buttons, back=back_to("overview"))


def leave(now: Occasion, member: Membership) -> Exchange[Screen]:
    tell = now.fields["tell"] == "yes"
    if (yield from membership.leave(now.ledger, member, tell)):
        return problems.stop("left")
    if tell:
        return left_untold()
    text = (
        "Nothing more is sent, and the study team was not told. "
        "If you change your mind, your link still works."
    )
    return Screen("You have left this study", [Text(text)])


def left_untold() -> Screen:
    text = (
        "Nothing more is sent. The study cannot be reached just now, so open your link once more to "
        "tell its team."
    )
    return Screen("You have left this study", [Text(text)], [problems.RETRY], when_online=problems.RETRY)
