"""Everything that a service can refuse, as RFC 9457 problem documents."""

import msgspec

from veilband.errors import VeilbandError

MEDIA_TYPE = "application/problem+json"

_TYPE_PREFIX = "urn:veilband:problem:"


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    type: str
    title: str
    status: int
    detail: str
    """What to do next."""
    retry: bool
    """Whether sending the same thing later, with a new ticket if it needs one, can succeed."""
    retry_after: int | None = None
    """Seconds to wait first, as in the Retry-After header."""
    now: float | None = None
    """The authority's time, if the refusal rests on its clock. Do nothing final unless your own agrees."""

    @property
    def name(self) -> str:
        return self.type.removeprefix(_TYPE_PREFIX)

    def saying(self, detail: str) -> "Problem":
        return msgspec.structs.replace(self, detail=detail)

    def after(self, seconds: int) -> "Problem":
        return msgspec.structs.replace(self, retry_after=seconds)

    def at(self, now: float) -> "Problem":
        return msgspec.structs.replace(self, now=float(now))


class Refused(VeilbandError):
    """A service answered, or is about to answer, with a problem."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.problem.title}. {self.problem.detail}"


def _final(name: str, status: int, title: str, detail: str) -> Problem:
    return Problem(_TYPE_PREFIX + name, title, status, detail, retry=False)


def _passing(name: str, status: int, title: str, detail: str) -> Problem:
    return Problem(_TYPE_PREFIX + name, title, status, detail, retry=True)


_ASK_THE_LEAD = "Ask the study lead for a new invitation."
_NEW_TICKET = "Get a new ticket and send the same message again."
_LATER = "Nothing is lost. Try again shortly."

# Any request
MALFORMED = _final("malformed", 400, "The request cannot be read", "Send JSON of the documented form.")
FORBIDDEN = _final("forbidden", 403, "This is not served to your address", "Use the service's public URL.")
NOT_FOUND = _final("not-found", 404, "There is nothing at this path", "Check the service's URL.")
WRONG_METHOD = _final("wrong-method", 405, "This path takes another method", "See the Allow header.")
TOO_SLOW = _passing("too-slow", 408, "The request took too long to arrive", _LATER)
TOO_LARGE = _final("too-large", 413, "The request is too large", "Send it in smaller parts.")
INTERNAL = _passing("internal", 500, "The service failed", "Try again, and tell its operator if this lasts.")
BUSY = _passing("busy", 503, "The service is busy", _LATER).after(1)
STORAGE_DOWN = _passing("storage-down", 503, "The service cannot use its database", _LATER).after(2)
AUTHORITY_DOWN = _passing("authority-down", 503, "The collector cannot reach the authority", _LATER).after(2)

# Enrolment
UNKNOWN_INVITATION = _final(
    "unknown-invitation", 404, "The invitation is unknown or withdrawn", _ASK_THE_LEAD
)
USED_INVITATION = _final("used-invitation", 409, "The invitation has been used already", _ASK_THE_LEAD)
USED_CREDENTIAL = _final("used-credential", 409, "The credential is in use already", "Make a fresh one.")
WRONG_LEVEL = _final("wrong-level", 422, "The level does not fit", "Choose a level that the offer allows.")
WRONG_DAY = _final(
    "wrong-day",
    409,
    "This device and the authority disagree on the date",
    "Check this device's date. If it is right, tell the study lead.",
)
NOT_ENROLLING = _final(
    "not-enrolling", 409, "The study takes no new participants today", "Ask the study lead when it does."
)
STUDY_CLOSED = _final("study-closed", 410, "The study has ended", "It needs no more reports.")
LEFT = _final("left", 410, "This participant has left the study", _ASK_THE_LEAD)

# Tickets
UNKNOWN_CREDENTIAL = _final(
    "unknown-credential", 401, "The credential is unknown, revoked or replaced", _ASK_THE_LEAD
)
WRONG_ROLE = _final(
    "wrong-role", 403, "Your role may not do this", "Devices upload, analysts query, and coordinators invite."
)
UNKNOWN_COLLECTOR = _final(
    "unknown-collector", 422, "No collector is registered at that URL", "Use the URL from the offer."
)
UNKNOWN_ROUND = _final(
    "unknown-round", 422, "The study has no such round", "Name a round for an upload, and none for a query."
)
ROUND_NOT_OPEN = _passing("round-not-open", 409, "The round has not begun", "Check the clock, and try later.")
ROUND_CLOSED = _final("round-closed", 410, "The round takes no more reports", "Report for a later round.")
ROUNDS_USED = _final(
    "rounds-used", 403, "This participant has used all its rounds", "The study needs no more reports from it."
)
ALREADY_REPORTED = _final(
    "already-reported", 409, "Another report was drawn for this round", "Drop this one without sending it."
)
TOO_MANY_TICKETS = _passing("too-many-tickets", 429, "Too many tickets were asked for", _LATER)

# A coordinator's calls
BAD_PARTICIPANT = _final("bad-participant", 422, "The label or the groups do not fit", "Correct them.")
UNKNOWN_PARTICIPANT = _final("unknown-participant", 404, "No participant has that label", "Invite it first.")
CONFLICT = _final("conflict", 409, "This contradicts what is stored", "Look the participant up.")

# Envelopes. An expired ticket is soon deleted, and then it is unknown: so both are worth a retry.
UNKNOWN_TICKET = _passing("unknown-ticket", 404, "The ticket is unknown", _NEW_TICKET)
EXPIRED_TICKET = _passing("expired-ticket", 410, "The ticket has expired", _NEW_TICKET)
WRONG_COLLECTOR = _final(
    "wrong-collector", 403, "The ticket is for another collector", "Send it to the URL that it was made for."
)
WRONG_PURPOSE = _final(
    "wrong-purpose", 403, "The ticket is for another purpose", "Get a ticket for this purpose."
)
BAD_SEAL = _passing("bad-seal", 400, "The message cannot be decrypted", _NEW_TICKET)
BAD_REPORT = _final(
    "bad-report", 422, "The report does not fit the study's plan", "Encode it under the pinned plan."
)
BAD_QUERY = _final("bad-query", 422, "The query does not fit the study", "Correct it and ask again.")
