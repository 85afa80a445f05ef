"""Bad input gets a problem document, and nothing is stored."""

import os
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec
import pytest

from tests.services.wire import enrol, fetch, offer_for, post, sealed, stored, together, upload
from veilband.protocol import messages, problems
from veilband.protocol.invitation import Invitation
from veilband.protocol.messages import Envelope
from veilband.protocol.sealing import Direction


@pytest.fixture
def nothing_stored(services):
    before = stored(services)
    yield
    assert stored(services) == before


def made_up():
    return Envelope(os.urandom(16), os.urandom(40))


def test_an_expired_or_unknown_ticket(services, cohort, nothing_stored):
    envelope = cohort.device().envelope()
    services.clock.advance(301)
    assert upload(services.collector_url, envelope) in (problems.EXPIRED_TICKET, problems.UNKNOWN_TICKET)
    assert upload(services.collector_url, made_up()) == problems.UNKNOWN_TICKET
    assert post(services.collector_url, messages.QUERIES, made_up()) == problems.UNKNOWN_TICKET


def test_a_ticket_for_another_purpose(services, cohort, nothing_stored):
    device = cohort.device()
    as_report = sealed(cohort.analyst().ticket(), device.noisy())
    as_query = sealed(device.ticket(), b"{}", Direction.QUERY)
    assert upload(services.collector_url, as_report) == problems.WRONG_PURPOSE
    assert post(services.collector_url, messages.QUERIES, as_query) == problems.WRONG_PURPOSE


def test_a_ticket_for_another_collector(services, cohort, nothing_stored):
    device, elsewhere = cohort.device(), f"https://{cohort.name}.example"
    assert device.ticket(collector_url=elsewhere) == problems.UNKNOWN_COLLECTOR
    with services.roster() as roster:
        roster.registry.add_collector(elsewhere)
    envelope = sealed(device.ticket(collector_url=elsewhere), device.noisy())
    assert upload(services.collector_url, envelope) == problems.WRONG_COLLECTOR


def test_a_wrong_role_or_credential(services, cohort):
    device, analyst = cohort.device(), cohort.analyst()
    assert device.ticket(purpose="query", round=None) == problems.WRONG_ROLE
    assert analyst.ticket(purpose="upload", round=0) == problems.WRONG_ROLE
    for credential in (messages.new_credential(), None, services.folders["collector"].secret("credential")):
        device.credential = credential
        assert device.ticket() == problems.UNKNOWN_CREDENTIAL
    issued = "SELECT id FROM tickets WHERE participant IN (:a, :b)"
    assert not services.sql("authority", issued, a=int(device.id[1:], 16), b=int(analyst.id[1:], 16))


def test_a_changed_ciphertext(services, cohort, nothing_stored):
    device = cohort.device()
    ticket, report = device.ticket(), device.noisy()
    good = sealed(ticket, report).sealed
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(len(good))]
    envelopes = [
        Envelope(ticket.id, content) for content in (*flipped, good[:-1], good + b"\0", good[:5], b"")
    ]
    envelopes += [Envelope(device.ticket().id, good), sealed(ticket, report, Direction.ANSWER)]
    assert upload(services.collector_url, *envelopes) == problems.BAD_SEAL


def test_a_report_that_does_not_fit_the_plan(services, cohort, nothing_stored):
    device = cohort.device()
    ticket, good = device.ticket(), device.noisy()
    misfits = [b"", good[:-1], good + b"\0", b"\xfe\xff" + good[2:], good[:2].ljust(len(good), b"\xff")]
    assert upload(services.collector_url, *(sealed(ticket, bad) for bad in misfits)) == problems.BAD_REPORT


def test_each_envelope_has_its_own_outcome(services, cohort):
    device = cohort.device()
    envelopes = [made_up(), sealed(device.ticket(), b"?"), device.envelope(), device.envelope()]
    assert upload(services.collector_url, *envelopes) == ["unknown-ticket", "bad-report", "stored", "repeat"]
    assert cohort.analyst().count() == 1


def test_a_bad_enrolment_leaves_the_invitation_unused(cohort):
    text, credential = cohort.invitation(), messages.new_credential()
    for level in (None, len(cohort.plan.study.levels)):
        assert enrol(text, credential, level) == problems.WRONG_LEVEL
    assert enrol(cohort.invitation("analyst"), credential, 0) == problems.WRONG_LEVEL
    assert enrol(text, "short", 0).name == enrol(text, None, 0).name == "unknown-credential"
    unknown = msgspec.structs.replace(Invitation.decode(text), code=bytes(16)).encode()
    assert offer_for(unknown) == enrol(unknown, credential, 0) == problems.UNKNOWN_INVITATION
    assert enrol(text, credential, 0).study == cohort.name


def test_malformed_requests(services, nothing_stored):
    authority = (messages.OFFERS, messages.ENROLMENTS, messages.TICKETS, messages.KEYS, messages.PLANS)
    places = [(services.authority_url, path) for path in authority]
    places += [(services.collector_url, path) for path in (messages.REPORTS, messages.QUERIES)]
    bodies = [b"", b"{}", b"null", b'{"\xff":1}', b'{"\\ud800":1}', b"[" * 4000, b'{"x":' * 800]
    for url, path in places:
        assert {post(url, path, body).name for body in bodies} == {"malformed"}
        assert post(url, path, b" " * (2**20 + 1)).name == "too-large"
        assert fetch(url, path)[1]["Allow"] == "POST"
        assert post(url, path + "/more", b"{}") == problems.NOT_FOUND


def test_device_information_is_short_plain_text(cohort):
    device = cohort.device()
    for software in ("", "a\0b", "a\n", "x" * 65):
        assert device.ticket(device=messages.DeviceInfo(software, "linux")).name == "malformed"


def test_the_limits_of_a_batch_and_of_a_body_without_a_length(services):
    assert upload(services.collector_url, *(made_up() for _ in range(1000))) == problems.UNKNOWN_TICKET
    assert upload(services.collector_url, *(made_up() for _ in range(1001))).name == "too-large"
    assert upload(services.collector_url).name == "malformed"
    place = urlsplit(services.authority_url)
    with socket.create_connection((place.hostname, place.port), timeout=60) as connection:
        head = b"POST /v1/tickets HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
        connection.sendall(head + b"2000\r\n" + b" " * 0x2000 + b"\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_head_without_end_is_cut_off(services):
    place = urlsplit(services.collector_url)
    with socket.create_connection((place.hostname, place.port), timeout=20) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\nX: " + b"x" * 2**16)
        with suppress(ConnectionResetError):
            assert connection.recv(1) == b""


def test_tickets_are_limited_for_each_credential_and_minute(services, cohort):
    services.clock.set(1_800_000_000 + 15)
    device, other = cohort.devices(2)
    replies = together(lambda _: device.ticket(), range(610))
    assert replies.count(problems.TOO_MANY_TICKETS.after(46)) == 10
    assert other.report() == ["stored"]
    services.clock.advance(46)
    assert device.report() == ["stored"]


def test_a_flood_of_unknown_tickets_does_not_turn_honest_uploads_away(services, cohort):
    flood = msgspec.json.encode(messages.Upload([made_up() for _ in range(1000)]))
    envelopes = [device.envelope() for device in cohort.devices(24)]
    honest = [envelopes[:20], *([envelope] for envelope in envelopes[20:])]
    jobs = [job for batch in honest for job in (*[flood] * 20, batch)]
    replies = together(
        lambda job: (
            post(services.collector_url, messages.REPORTS, job)
            if job is flood
            else upload(services.collector_url, *job)
        ),
        jobs,
    )
    assert replies[20::21] == [["stored"] * len(batch) for batch in honest]
    del replies[20::21]
    assert set(replies) <= {problems.UNKNOWN_TICKET, problems.BUSY}
