"""What the parties send each other: JSON, with bytes in base64.

A request with an unknown key is refused. A reply may gain keys, which older clients pass over.
"""

import secrets
from collections.abc import Sequence
from datetime import date
from hashlib import sha256
from typing import Annotated, Literal, NoReturn

import msgspec
from msgspec import Meta

from veilband.protocol.problems import Problem

# The authority's paths
OFFERS = "/v1/offers"
ENROLMENTS = "/v1/enrolments"
TICKETS = "/v1/tickets"
STANDING = "/v1/standing"
KEYS = "/v1/keys"
PLANS = "/v1/plans"
STUDIES = "/v1/studies"
PAGE = "/join/"
# The collector's paths
REPORTS = "/v1/reports"
QUERIES = "/v1/queries"

CODE_BYTES = 16
DRAW_BYTES = 16
ID_BYTES = 16
KEY_BYTES = 32
PIN_BYTES = 32
SLOT_BYTES = 16
MOST_ENVELOPES = 1000
MOST_KEYS = 4000
CREDENTIAL_PATTERN = "[A-Za-z0-9_-]{43,128}"

Role = Literal["device", "analyst"]
Purpose = Literal["upload", "query"]

_Code = Annotated[bytes, Meta(min_length=CODE_BYTES, max_length=CODE_BYTES)]
_Draw = Annotated[bytes, Meta(min_length=DRAW_BYTES, max_length=DRAW_BYTES)]
_TicketId = Annotated[bytes, Meta(min_length=ID_BYTES, max_length=ID_BYTES)]
_Key = Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]
_Pin = Annotated[bytes, Meta(min_length=PIN_BYTES, max_length=PIN_BYTES)]
_Number = Annotated[int, Meta(ge=0, lt=2**31)]
_Word = Annotated[str, Meta(pattern=r"^[!-~]{1,64}(?!\n)$")]


def new_credential() -> str:
    """A bearer credential. A client makes its own, and saves it before it enrols."""
    return secrets.token_urlsafe(32)


def new_draw_tag() -> bytes:
    """Names one draw of noise, and says nothing about it. Save it in the same step as the report."""
    return secrets.token_bytes(DRAW_BYTES)


def pin_of(plan: bytes) -> bytes:
    """The pin of a plan's exact JSON."""
    return sha256(plan).digest()


class Secret(msgspec.Struct, frozen=True):
    """A value that holds a secret, and so neither prints nor pickles."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __rich_repr__(self) -> list[tuple[str, object]]:
        return []

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"A {type(self).__name__} holds a secret, and cannot be pickled.")


class StudyStanding(msgspec.Struct, frozen=True):
    """What can change about a study after its plan is pinned."""

    now: float
    """Seconds since 1970, by the authority's clock."""
    revision: int = 0
    """How often the study has been amended."""
    amended: bytes | None = None
    """After an amendment, the JSON of the study as it now reads. Check it against the plan's own study."""
    closed: bool = False
    """Whether its lead has ended it. That is final, and rests on no clock."""
    key_lifetime: float = 0
    """How many seconds a ticket lasts."""


class Spend(msgspec.Struct, frozen=True):
    """A round that a participant has taken a ticket for, and the level of that report."""

    round: int
    level: int


class Standing(msgspec.Struct, frozen=True):
    """What the authority knows of a participant, but for its label and its groups."""

    study: StudyStanding
    level: int | None = None
    """The least strict level that it may still use."""
    joined: date | None = None
    """The day on which it first joined, from which its waves count."""
    consent: int | None = None
    """The revision of the study that it last agreed to."""
    spent: tuple[Spend, ...] = ()
    left: bool = False


class StandingRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Ask for the bearer's standing. A device may change it in the same call. A repeat changes nothing."""

    level: _Number | None = None
    """Move to this level, if it is stricter than the present one."""
    leave: bool = False
    """Withdraw from the study. Only a reissue undoes it."""


class OfferRequest(Secret, frozen=True, forbid_unknown_fields=True):
    """Look at an invitation without using it. Once used, it shows only to the credential that used it."""

    code: _Code


class Offer(msgspec.Struct, frozen=True):
    role: Role
    participant: str
    """Who this is to the authority. A reissue keeps it."""
    plan: bytes
    """The exact JSON of the plan, with the study and its ε. Check it against the invitation's pin."""
    collector_url: str
    standing: Standing
    """It has a level if the participant has joined before, on this device or another."""
    level: int | None = None
    """The standing's level, where the first release looks for it."""
    spent_rounds: tuple[int, ...] = ()
    """Likewise its spent rounds."""


class EnrolmentRequest(Secret, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Use an invitation, for the bearer credential that comes with it. A repeat gives the same reply."""

    code: _Code
    level: _Number | None = None
    """A device's level, by its number. An analyst has none. One who joined before may only tighten it."""
    consent: _Number = 0
    """The revision of the study that the wearer was shown."""
    day: date | None = None
    """Today, for the wearer. It is refused unless it is today somewhere by the authority's clock."""


class Enrolment(msgspec.Struct, frozen=True):
    participant: str
    study: str
    epsilon: float
    pin: _Pin
    joined: date | None = None
    """The day on which the participant first joined."""


class DeviceInfo(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a client says of itself. Nothing here may depend on the wearer's values, or on their export."""

    software: _Word
    """Such as veilband/0.1.0."""
    system: _Word
    """Such as linux."""


class TicketRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The bearer credential gives the identity, and with it the study."""

    purpose: Purpose
    collector_url: str
    device: DeviceInfo
    round: _Number | None = None
    """For an upload. A study without rounds has the round 0."""
    draw: _Draw | None = None
    """The report's tag. A round takes only the tag of its first ticket, or none if that had none."""
    level: _Number | None = None
    """The report's level, if the wearer may have tightened since it was drawn."""


class Ticket(Secret, frozen=True):
    id: _TicketId
    key: _Key
    expires: float
    """Seconds since 1970, by the authority's clock."""


class Envelope(Secret, frozen=True, forbid_unknown_fields=True, gc=False):
    """A sealed report, query or answer."""

    ticket: _TicketId
    sealed: bytes


class Upload(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    envelopes: Annotated[list[Envelope], Meta(min_length=1)]
    """At most `MOST_ENVELOPES`."""


class Delivery(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One envelope's outcome. "stored" and "repeat" both say that the slot's report is durable."""

    state: Literal["stored", "repeat", "refused"]
    problem: Problem | None = None


class Receipt(msgspec.Struct, frozen=True):
    """The reply to an upload, unless one problem refuses every envelope: then the reply is that problem."""

    outcomes: Sequence[Delivery]


class KeyRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    tickets: Annotated[list[_TicketId], Meta(min_length=1, max_length=MOST_KEYS)]


class Grant(Secret, frozen=True, array_like=True, gc=False):
    """What the collector learns of a ticket. A query's has no round and no slot."""

    key: _Key
    purpose: Purpose
    pin: _Pin
    round: int | None
    slot: bytes | None
    stratum: int = 0
    """The participant's combination of public groups."""


Denial = Literal["unknown-ticket", "expired-ticket", "wrong-collector"]


class Keys(msgspec.Struct, frozen=True):
    grants: list[Grant | Denial]
    """One for each ticket, in order."""


class PlanRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A collector asks for a plan that it has not met, or for its study's standing."""

    pin: _Pin


class PlanReply(msgspec.Struct, frozen=True):
    plan: bytes
