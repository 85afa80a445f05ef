"""What the parties send each other: JSON, with bytes in base64.

A request with an unknown key is refused. A reply may gain keys, which older clients pass over.
"""

import secrets
from collections.abc import Sequence
from hashlib import sha256
from typing import Annotated, Literal, NoReturn

import msgspec
from msgspec import Meta

from veilband.protocol.problems import Problem

# The authority's paths
OFFERS = "/v1/offers"
ENROLMENTS = "/v1/enrolments"
TICKETS = "/v1/tickets"
KEYS = "/v1/keys"
PLANS = "/v1/plans"
# The collector's paths
REPORTS = "/v1/reports"
QUERIES = "/v1/queries"

CODE_BYTES = 16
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
_TicketId = Annotated[bytes, Meta(min_length=ID_BYTES, max_length=ID_BYTES)]
_Key = Annotated[bytes, Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]
_Pin = Annotated[bytes, Meta(min_length=PIN_BYTES, max_length=PIN_BYTES)]
_Number = Annotated[int, Meta(ge=0, lt=2**31)]
_Word = Annotated[str, Meta(pattern=r"^[!-~]{1,64}(?!\n)$")]


def new_credential() -> str:
    """A bearer credential. A client makes its own, and saves it before it enrols."""
    return secrets.token_urlsafe(32)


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
    level: int | None = None
    """After a reissue, the level that the new device must keep."""
    spent_rounds: tuple[int, ...] = ()
    """After a reissue, the rounds that earlier devices took tickets for."""


class EnrolmentRequest(Secret, frozen=True, forbid_unknown_fields=True):
    """Use an invitation, for the bearer credential that comes with it. A repeat gives the same reply."""

    code: _Code
    level: _Number | None = None
    """A device's level, by its number. An analyst has none."""


class Enrolment(msgspec.Struct, frozen=True):
    participant: str
    study: str
    epsilon: float
    pin: _Pin


class DeviceInfo(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What a client says of itself. Nothing here may depend on the wearer's values, or on their export."""

    software: _Word
    """Such as veilband/0.1.0."""
    system: _Word
    """Such as linux."""


class TicketRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The bearer credential gives the identity, and with it the study."""

    purpose: Purpose
    collector_url: str
    device: DeviceInfo
    round: _Number | None = None
    """For an upload. A study without rounds has the round 0."""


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


Denial = Literal["unknown-ticket", "expired-ticket", "wrong-collector"]


class Keys(msgspec.Struct, frozen=True):
    grants: list[Grant | Denial]
    """One for each ticket, in order."""


class PlanRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A collector asks for a plan that it has not met."""

    pin: _Pin


class PlanReply(msgspec.Struct, frozen=True):
    plan: bytes
