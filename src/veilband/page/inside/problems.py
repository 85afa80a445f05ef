"""The screen for each thing that can stop a participant. Each says what to do."""

from veilband.device.membership import is_outage
from veilband.device.terms import CannotJoin
from veilband.errors import VeilbandError
from veilband.page.inside.screens import Button, Screen, Text
from veilband.protocol.exchanges import Unreachable
from veilband.protocol.problems import Refused

RETRY = Button("Try again", "open", look="primary")

_DEAD_LINK = (
    "This link no longer works",
    "It was withdrawn or replaced. If you were sent a newer link, open that. "
    "Otherwise ask the study team for one.",
)
_ENDED = ("This study has ended", "It takes no more people or reports, so there is nothing to do. Thank you.")
_CLOCK = (
    "Check this device's date",
    "It differs from the study's. Set the right date, and open your link again.",
)
_STOPS = {
    "no-link": (
        "Open your personal link",
        "It is in your invitation from the study team. The same link always brings you back, on any device.",
    ),
    "broken-link": (
        "This link is not complete",
        "Part of it may be cut off. Open it again from your invitation, or copy all of it into the "
        "address bar.",
    ),
    "analyst-link": ("This link is not for a participant", "Ask the study team for your own link."),
    "unknown-invitation": _DEAD_LINK,
    "used-invitation": _DEAD_LINK,
    "unknown-credential": _DEAD_LINK,
    "ended": _ENDED,
    "study-closed": _ENDED,
    "not-enrolling": ("This study is not taking new people today", "Ask the study team when you can join."),
    "clock": _CLOCK,
    "wrong-day": _CLOCK,
    "left": (
        "You have left this study",
        "Nothing more is sent. To come back, ask the study team for a new link.",
    ),
    "cap": (
        "This study would pass your privacy limit",
        "With the other studies in this browser, it would reveal too much. "
        "Leave one of those first, or do not join.",
    ),
    "changed-study": ("This study is not the one that you joined", "Do not go on. Tell the study team."),
}


def stop(reason: str) -> Screen:
    title, advice = _STOPS[reason]
    calm = reason in ("no-link", "ended", "study-closed", "left")
    return Screen(title, [Text(advice)], mark="" if calm else "problem")


def screen_for(error: VeilbandError) -> Screen:
    if isinstance(error, Unreachable | Refused) and is_outage(error):
        advice = (
            "Check your connection, and try again. If this lasts, tell the study team. "
            "Your link is still good."
        )
        return Screen("The study cannot be reached", [Text(advice)], [RETRY], mark="wait", when_online=RETRY)
    reason = (
        error.reason if isinstance(error, CannotJoin) else isinstance(error, Refused) and error.problem.name
    )
    if reason and reason in _STOPS:
        return stop(reason)
    blocks = [
        Text("Try again. If this lasts, show the study team this message:"),
        Text(str(error), "notice problem"),
    ]
    return Screen("Something went wrong", blocks, [RETRY], mark="problem")
