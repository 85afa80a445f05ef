"""A client's side of the protocol, without I/O.

An exchange is a generator. It yields each request or pause, and whoever drives it sends back the reply, or
throws `Unreachable` into it. So a blocking client and a concurrent one run the very same steps.
"""

import datetime as dt
import math
import secrets
import sys
import time
from collections.abc import Callable, Generator
from functools import cache
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from veilband.errors import VeilbandError
from veilband.protocol import messages
from veilband.protocol.invitation import Invitation
from veilband.protocol.messages import Enrolment, Offer, Purpose, Receipt, Secret, Standing, Ticket
from veilband.protocol.problems import BAD_SEAL, MALFORMED, ROUND_NOT_OPEN, Problem, Refused

PATIENCE = 5.0
"""The most seconds that one exchange spends in pauses."""

_ATTEMPTS = 4
_FIRST_PAUSE = 0.1
_SMALL_REPLY = 64 * 2**10
_LARGEST_OFFER = 16 * 2**20

T = TypeVar("T")


class Request(Secret, frozen=True):
    """A POST of JSON."""

    url: str
    path: str
    body: bytes
    credential: str | None
    most_bytes: int
    """The longest reply to take."""

    @property
    def headers(self) -> dict[str, str]:
        bearer = {"Authorization": f"Bearer {self.credential}"} if self.credential else {}
        return {"Content-Type": "application/json", **bearer}


class Draw(Secret, frozen=True):
    """A round's one noisy report."""

    round: int
    report: bytes
    tag: bytes | None
    """Tells the authority a retry from a second draw. A report queued in home format 1 has none."""
    level: int | None


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: str = ""


class Pause(NamedTuple):
    seconds: float


Exchange = Generator[Request | Pause, Any, T]


class Unreachable(VeilbandError):
    """No answer came from the service itself. `retry` says whether to try again at once."""

    def __init__(self, message: str, retry: bool = True, retry_after: int | None = None) -> None:
        super().__init__(message)
        self.retry = retry
        self.retry_after = retry_after


class Transport(Protocol):
    """How a blocking program reaches the services."""

    def send(self, request: Request) -> Reply:
        """The reply, whatever its status. It follows no redirect, and raises `Unreachable` if none comes."""

    def pause(self, seconds: float) -> None: ...


def run(exchange: Exchange[T], transport: Transport) -> T:
    """Drive an exchange to its end."""
    try:
        step = next(exchange)
        while True:
            if isinstance(step, Pause):
                transport.pause(step.seconds)
                step = next(exchange)
                continue
            try:
                reply = transport.send(step)
            except Unreachable as error:
                step = exchange.throw(error)
            else:
                step = exchange.send(reply)
    except StopIteration as end:
        result: T = end.value
        return result


def post(
    url: str,
    path: str,
    message: object,
    reply_type: type[T],
    credential: str | None = None,
    most_bytes: int = _SMALL_REPLY,
) -> Exchange[T]:
    """One attempt at one call. It raises `Refused` or `Unreachable`."""
    reply: Reply = yield Request(url, path, msgspec.json.encode(message), credential, most_bytes)
    try:
        if reply.status == 200:
            return msgspec.json.decode(reply.body, type=reply_type)
        problem = msgspec.json.decode(reply.body, type=Problem)
    except (ValueError, msgspec.DecodeError, RecursionError):
        problem = None
    wait = _seconds_to_wait(reply.retry_after)
    if problem is None:
        raise Unreachable(
            f"{url} gave a reply (HTTP {reply.status}) that is not Veilband's. Redirects are not followed. "
            "Try again later, and tell the study lead if this lasts: the service may need an upgrade.",
            retry=reply.status == 429 or reply.status >= 500,
            retry_after=wait,
        )
    if problem.type == MALFORMED.type:
        # This client writes what its own release reads.
        problem = problem.saying(f"{problem.detail} {url} may run an older Veilband: tell the study lead.")
    raise Refused(problem if wait is None else problem.after(wait))


def retrying(attempt: Callable[[], Exchange[T]], patience: float = PATIENCE) -> Exchange[T]:
    """Repeat an exchange after passing failures. It gives up rather than come back sooner than told."""
    for number in range(_ATTEMPTS - 1):
        try:
            return (yield from attempt())
        except (Refused, Unreachable) as error:
            failure = error.problem if isinstance(error, Refused) else error
            least = max(failure.retry_after or 0, _FIRST_PAUSE * 2**number)
            too_early = isinstance(failure, Problem) and failure.type == ROUND_NOT_OPEN.type
            if too_early or not failure.retry or least > patience:
                raise
        # The jitter keeps clients that failed together from coming back together.
        seconds = min(least * secrets.SystemRandom().uniform(1, 1.5), patience)
        patience -= seconds
        yield Pause(seconds)
    return (yield from attempt())


def read_offer(invitation: Invitation, credential: str | None = None) -> Exchange[Offer]:
    """Look at an invitation without using it. Give the saved credential when a join is tried again."""
    url, request = invitation.authority_url, messages.OfferRequest(invitation.code)
    return retrying(lambda: post(url, messages.OFFERS, request, Offer, credential, _LARGEST_OFFER))


def enrol(
    invitation: Invitation,
    credential: str,
    level: int | None = None,
    consent: int = 0,
    day: dt.date | None = None,
) -> Exchange[Enrolment]:
    """Use an invitation, for a credential that is already saved."""
    url, request = invitation.authority_url, messages.EnrolmentRequest(invitation.code, level, consent, day)
    return retrying(lambda: post(url, messages.ENROLMENTS, request, Enrolment, credential))


def read_standing(
    authority_url: str, credential: str, level: int | None = None, leave: bool = False
) -> Exchange[Standing]:
    """One attempt, since the caller can go on without it. A device may tighten or leave in the same call."""
    request = messages.StandingRequest(level, leave)
    return post(authority_url, messages.STANDING, request, Standing, credential, _LARGEST_OFFER)


def get_ticket(
    authority_url: str, credential: str, collector_url: str, purpose: Purpose, draw: Draw | None = None
) -> Exchange[Ticket]:
    """One attempt. Put it under `retrying` together with the ticket's use, so that each try has a new one."""
    about = (draw.round, draw.tag, draw.level) if draw else (None, None, None)
    request = messages.TicketRequest(purpose, collector_url, _device_info(), *about)
    return post(authority_url, messages.TICKETS, request, Ticket, credential)


def upload(authority_url: str, credential: str, collector_url: str, draw: Draw) -> Exchange[None]:
    """Send one round's noisy report. It returns only once the collector holds that round's slot durably."""
    # Imported here so that commands which send no report do not load the cipher.
    from veilband.protocol.sealing import Direction, seal

    def attempt() -> Exchange[None]:
        ticket = yield from get_ticket(authority_url, credential, collector_url, "upload", draw)
        envelopes = [seal(ticket.id, ticket.key, Direction.REPORT, draw.report)]
        receipt = yield from post(collector_url, messages.REPORTS, messages.Upload(envelopes), Receipt)
        if len(receipt.outcomes) != 1:
            raise Unreachable(f"{collector_url} did not acknowledge the report. Try again later.")
        if receipt.outcomes[0].state == "refused":
            raise Refused(receipt.outcomes[0].problem or BAD_SEAL)

    return retrying(attempt)


def _seconds_to_wait(retry_after: str) -> int | None:
    """A Retry-After header gives seconds or a date."""
    if not retry_after or retry_after.isdecimal():
        return int(retry_after[:9]) if retry_after else None
    from email.utils import parsedate_to_datetime

    try:
        moment = parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return None
    return max(0, math.ceil(moment.replace(tzinfo=moment.tzinfo or dt.UTC).timestamp() - time.time()))


@cache
def _device_info() -> messages.DeviceInfo:
    from importlib.metadata import version

    return messages.DeviceInfo(f"veilband/{version('veilband')}", sys.platform)
