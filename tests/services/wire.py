"""The protocol spoken by hand, so that a test can get any step wrong."""

import http.client
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import urlsplit

import msgspec

from veilband.privacy.plan import Plan
from veilband.privacy.randomize import randomize_one
from veilband.protocol import messages, problems
from veilband.protocol.invitation import Invitation
from veilband.protocol.messages import Envelope, Receipt, Ticket, Upload
from veilband.protocol.queries import Query
from veilband.protocol.sealing import Direction, seal, unseal
from veilband.stats.estimates import Answer

DEVICE = messages.DeviceInfo("test/1", "linux")


def fetch(url, path, body=None, headers=None, method=None, context=None):
    """The status, headers and body of one request."""
    place = urlsplit(url).netloc
    if context:
        connection = http.client.HTTPSConnection(place, timeout=60, context=context)
    else:
        connection = http.client.HTTPConnection(place, timeout=60)
    try:
        connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.headers, response.read()
    finally:
        connection.close()


def post(url, path, message, reply=object, credential=None):
    """The reply, or the problem, which must be a proper problem document."""
    body = message if isinstance(message, bytes) else msgspec.json.encode(message)
    status, headers, content = fetch(
        url, path, body, credential and {"Authorization": f"Bearer {credential}"}
    )
    if status == 200:
        return msgspec.json.decode(content, type=reply)
    problem = msgspec.json.decode(content, type=problems.Problem)
    assert (headers["Content-Type"], status) == (problems.MEDIA_TYPE, problem.status)
    assert headers["Retry-After"] == (problem.retry_after and str(problem.retry_after))
    return problem


def offer_for(text, credential=None):
    invitation = Invitation.decode(text)
    request = messages.OfferRequest(invitation.code)
    return post(invitation.authority_url, messages.OFFERS, request, messages.Offer, credential)


def enrol(text, credential, level, url=None, **keys):
    invitation = Invitation.decode(text)
    request = messages.EnrolmentRequest(invitation.code, level, **keys)
    return post(url or invitation.authority_url, messages.ENROLMENTS, request, messages.Enrolment, credential)


def upload(url, *envelopes):
    """Each envelope's state or its problem's name, or else the one problem."""
    reply = post(url, messages.REPORTS, Upload(list(envelopes)), Receipt)
    if isinstance(reply, problems.Problem):
        return reply
    return [outcome.problem.name if outcome.problem else outcome.state for outcome in reply.outcomes]


def sealed(ticket, message, direction=Direction.REPORT):
    return seal(ticket.id, ticket.key, direction, message)


@dataclass
class Member:
    """An enrolled device or analyst."""

    invitation: str
    credential: str
    id: str
    plan: Plan
    level: int | None
    authority_url: str
    collector_url: str

    def ticket(self, number=0, **changes):
        purpose, number = ("query", None) if self.level is None else ("upload", number)
        request = messages.TicketRequest(purpose, self.collector_url, DEVICE, number)
        request = msgspec.structs.replace(request, **changes)
        return post(self.authority_url, messages.TICKETS, request, Ticket, self.credential)

    def standing(self, **changes):
        request = messages.StandingRequest(**changes)
        return post(self.authority_url, messages.STANDING, request, messages.Standing, self.credential)

    def noisy(self, codes=None):
        return randomize_one(self.plan, self.level, codes or [0] * len(self.plan.study.sizes))

    def envelope(self, number=0, codes=None):
        return sealed(self.ticket(number), self.noisy(codes))

    def report(self, number=0, codes=None):
        return upload(self.collector_url, self.envelope(number, codes))

    def query(self, **keys):
        ticket = self.ticket()
        envelope = sealed(ticket, msgspec.json.encode(Query(version=2, **keys)), Direction.QUERY)
        reply = post(self.collector_url, messages.QUERIES, envelope, Envelope)
        if isinstance(reply, problems.Problem):
            return reply
        return msgspec.json.decode(unseal(reply, ticket.key, Direction.ANSWER), type=Answer)

    def count(self):
        """Of the stored reports, released or waiting."""
        (period,) = self.query().periods
        return period.estimates.reports + period.waiting


def join(text, level=0, **keys):
    invitation, offer, credential = Invitation.decode(text), offer_for(text), messages.new_credential()
    level = level if offer.role == "device" else None
    enrolment = enrol(text, credential, level, **keys)
    plan = invitation.plan_in(offer)
    return Member(
        text, credential, enrolment.participant, plan, level, invitation.authority_url, offer.collector_url
    )


def stored(services):
    """All the reports and tallies in the collector's database."""
    return [
        sorted(services.sql("collector", f"SELECT * FROM {table}"))
        for table in ("reports", "waiting", "tallies")
    ]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def together(job, items):
    """The results of a job on each item, many at once."""
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(job, items))
