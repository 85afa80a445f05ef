"""What a study's own systems and the authority send each other. A coordinator's credential names the study.

Every call is safe to repeat, and reaches only that study's devices.
"""

from datetime import date
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from veilband.protocol.messages import Secret
from veilband.study.limits import GROUPS, NAME_LENGTH

INVITE = "/v1/coordinator/invite"
REISSUE = "/v1/coordinator/reissue"
REVOKE = "/v1/coordinator/revoke"
STATUS = "/v1/coordinator/status"
PARTICIPANTS = "/v1/coordinator/participants"

PAGE_SIZE = 1000

State = Literal["invited", "joined", "left", "revoked"]

_Label = Annotated[str, Meta(min_length=1, max_length=NAME_LENGTH)]


class InviteRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Invite one participant. For a label that is invited already, the reply is its present invitation."""

    label: _Label
    """Your own name for the participant: one line, unique in the study."""
    groups: Annotated[dict[str, str | int | float], Meta(max_length=GROUPS)] = {}
    """A value for each of the study's public groups, by the group's name."""


class ReissueRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Cancel a participant's invitation and credential, and give it a new invitation."""

    label: _Label
    replaces: Annotated[int, Meta(ge=1, lt=2**31 - 1)]
    """The `issue` of the invitation to cancel. If that is done already, nothing more is cancelled."""


class RevokeRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    label: _Label


class Invited(Secret, frozen=True):
    id: str
    label: str | None
    state: State
    issue: int
    """1 for a participant's first invitation, and one more with each reissue."""
    invitation: str | None
    """None if the participant has left or is revoked, or the first release made the invitation."""
    link: str | None
    """The same as a link to the participants' page."""


class StatusRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Ask how far the study is."""


class RoundProgress(msgspec.Struct, frozen=True):
    round: int
    first_day: date | None
    last_day: date | None
    ticketed: int
    """How many took a ticket. The authority never learns whether a report followed."""


class Progress(msgspec.Struct, frozen=True):
    """Counts of devices, but for `analysts`. One that left or is revoked counts so, and in its rounds."""

    study: str
    invited: int
    """With those who have joined."""
    joined: int
    left: int
    revoked: int
    analysts: int
    revision: int
    closed: bool
    rounds: tuple[RoundProgress, ...]


class ParticipantsRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """List participants, a page at a time, in the order of their IDs."""

    labels: Annotated[list[_Label], Meta(max_length=PAGE_SIZE)] | None = None
    """Only those with these labels."""
    after: Annotated[str, Meta(pattern=r"^p[0-7][0-9a-f]{15}(?!\n)$")] | None = None
    """The `next` of the page before."""


class Due(msgspec.Struct, frozen=True):
    """A participant's earliest open round without a ticket. A study without rounds has no days."""

    round: int
    first_day: date | None
    last_day: date | None
    closing_day: date | None


class Participant(msgspec.Struct, frozen=True):
    id: str
    label: str | None
    role: str
    state: State
    issue: int
    groups: dict[str, str]
    rounds: tuple[int, ...]
    """Those that it has taken a ticket for."""
    due: Due | None
    """None also wherever each device keeps a secret schedule."""
    device: str | None
    joined_on: date | None
    consent: int | None
    """The revision of the study that it last agreed to."""
    consented_on: date | None
    left_on: date | None


class Participants(msgspec.Struct, frozen=True):
    participants: list[Participant]
    next: str | None
    """None on the last page."""
