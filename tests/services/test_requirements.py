"""The protocol's requirements, each against running services."""

from datetime import UTC, date, datetime, timedelta

import msgspec
import pytest

import veilband as vb
from tests.services.wire import enrol, eventually, offer_for, post, sealed, together, upload
from veilband.protocol import messages, problems
from veilband.protocol.invitation import Invitation

MARCH = {
    "every": "day",
    "start": date(2027, 3, 1),
    "end": date(2027, 3, 31),
    "per_device": 2,
    "grace_days": 3,
}


def keys(services, *tickets, credential=None):
    credential = credential or services.folders["collector"].secret("credential")
    request = messages.KeyRequest([ticket.id for ticket in tickets])
    reply = post(services.authority_url, messages.KEYS, request, messages.Keys, credential)
    return getattr(reply, "grants", reply)


def test_r1_enrolment_gives_the_study_and_its_budget(new_cohort):
    cohort = new_cohort(epsilon=3.5)
    text = cohort.invitation()
    offer = offer_for(text)
    assert offer.plan == cohort.plan.to_json()
    assert Invitation.decode(text).plan_in(offer).study.epsilon == 3.5
    assert offer_for(text).participant == offer.participant, "looking does not use the invitation"
    enrolment = enrol(text, messages.new_credential(), 1)
    pin = messages.pin_of(offer.plan)
    assert enrolment == messages.Enrolment(offer.participant, cohort.name, 3.5, pin, enrolment.joined)


def test_an_invitation_is_used_once_and_a_lost_reply_can_be_retried(cohort):
    text, credentials = cohort.invitation(), [messages.new_credential() for _ in range(8)]
    replies = together(lambda credential: enrol(text, credential, 0), credentials)
    (winner,) = [at for at, reply in enumerate(replies) if reply != problems.USED_INVITATION]
    assert enrol(text, credentials[winner], 0) == replies[winner]
    assert offer_for(text, credentials[winner]).level == 0
    assert offer_for(text) == problems.USED_INVITATION
    assert enrol(cohort.invitation(), credentials[winner], 0) == problems.USED_CREDENTIAL


def test_r3_the_authority_makes_a_ticket_and_stores_it_with_the_url(services, cohort):
    device = cohort.device()
    services.clock.set(services.clock())
    first, second = device.ticket(), device.ticket()
    assert first.id != second.id and first.key != second.key
    assert first.expires == services.clock() + 300
    row = "SELECT t.key, t.collector_url, p.device FROM tickets t JOIN participants p ON p.id = t.participant"
    assert services.sql("authority", f"{row} WHERE t.id = :id", id=first.id) == [
        (first.key, services.collector_url, "test/1 linux")
    ]


def test_r4_a_report_is_taken_only_sealed_under_its_ticket(services, cohort):
    device = cohort.device()
    ticket, report = device.ticket(), device.noisy()
    assert upload(services.collector_url, messages.Envelope(ticket.id, report)) == problems.BAD_SEAL
    assert upload(services.collector_url, sealed(ticket, report)) == ["stored"]


def test_r5_the_collector_fetches_the_key_and_stores_the_noisy_report(services, cohort):
    device = cohort.device()
    ticket, report = device.ticket(), device.noisy()
    assert upload(services.collector_url, sealed(ticket, report)) == ["stored"]
    (grant,) = keys(services, ticket)
    assert grant.key == ticket.key
    assert services.sql("collector", "SELECT report FROM reports WHERE slot = :slot", slot=grant.slot) == [
        (report,)
    ]


@pytest.mark.parametrize("mechanism", ["subset", "projection"])
def test_r6_a_sealed_query_gets_the_estimates_of_the_reports_sent(services, new_cohort, mechanism):
    cohort = new_cohort(mechanism=mechanism, crosstabs=[["a0", "a1"]], levels=["1/2", 1])
    devices = cohort.devices(15) + cohort.devices(15, level=1)
    reports = [device.noisy([at % 4, at % 2]) for at, device in enumerate(devices)]
    envelopes = [sealed(device.ticket(), report) for device, report in zip(devices, reports, strict=True)]
    assert upload(services.collector_url, *envelopes) == ["stored"] * 30
    answer = cohort.analyst().query(confidence=0.9)
    expected = vb.estimate(cohort.plan.study, reports, confidence=0.9)
    assert answer.periods[0].estimates.reports_by_level == (15, 15)
    assert vb.Result(answer).rows() == [pytest.approx(row) for row in expected.rows()]


def test_r7_a_key_is_never_returned_past_its_lifetime_and_is_then_deleted(services, cohort):
    ticket = cohort.device().ticket()
    services.clock.set(ticket.expires - 0.001)
    assert keys(services, ticket)[0].key == ticket.key
    services.clock.set(ticket.expires)
    assert keys(services, ticket)[0] in ("expired-ticket", "unknown-ticket")
    eventually(lambda: keys(services, ticket) == ["unknown-ticket"])
    assert not services.sql("authority", "SELECT id FROM tickets WHERE id = :id", id=ticket.id)


def test_only_a_collector_gets_keys_and_plans(services, cohort):
    device = cohort.device()
    assert keys(services, device.ticket(), credential=device.credential) == problems.UNKNOWN_CREDENTIAL
    request = messages.PlanRequest(messages.pin_of(cohort.plan.to_json()))
    assert post(services.authority_url, messages.PLANS, request) == problems.UNKNOWN_CREDENTIAL


def test_a_device_counts_once_and_its_first_report_stands(services, cohort):
    device, other = cohort.devices(2)
    first, analyst = device.envelope(codes=[0, 0]), cohort.analyst()
    assert upload(services.collector_url, first, first, device.envelope()) == ["stored", "repeat", "repeat"]
    before = analyst.query()
    assert [device.report(codes=[3, 1]) for _ in range(5)] == [["repeat"]] * 5
    assert analyst.query() == before
    assert upload(services.collector_url, first, other.envelope()) == ["repeat", "stored"]
    assert analyst.count() == 2


def test_slots_link_nothing_across_rounds_or_devices(services, new_cohort):
    services.clock.set(date(2027, 3, 2))
    device, other = new_cohort(rounds=MARCH).devices(2)
    grants = keys(services, device.ticket(0), device.ticket(0), device.ticket(1), other.ticket(0))
    assert grants[0].slot == grants[1].slot
    assert len({grant.slot for grant in grants}) == 3
    assert bytes.fromhex(device.id[1:]) not in b"".join(grant.slot for grant in grants)


def test_a_round_is_open_while_it_is_open_anywhere_on_earth(services, new_cohort):
    device, second = new_cohort(rounds=MARCH).device(), timedelta(seconds=1)
    opens = datetime.fromisoformat("2027-03-10T00:00+14:00").astimezone(UTC)
    closes = datetime.fromisoformat("2027-03-14T00:00-12:00").astimezone(UTC)
    outcomes = []
    for moment in (opens - second, opens, closes - second, closes):
        services.clock.set(moment)
        outcomes.append(getattr(device.ticket(9), "name", "ticket"))
    assert outcomes == ["round-not-open", "ticket", "ticket", "round-closed"]


def test_a_device_is_held_to_its_rounds(services, new_cohort):
    services.clock.set(date(2027, 3, 4))
    cohort = new_cohort(rounds=MARCH)
    device = cohort.device()
    assert device.ticket(20) == problems.ROUND_NOT_OPEN.at(services.clock()), "a refusal spends nothing"
    assert [device.report(number) for number in (0, 2, 0)] == [["stored"], ["stored"], ["repeat"]]
    assert device.ticket(1) == problems.ROUNDS_USED
    assert device.ticket(31) == device.ticket(None) == problems.UNKNOWN_ROUND
    assert cohort.analyst().ticket(round=0) == problems.UNKNOWN_ROUND


def test_studies_are_counted_apart(services, new_cohort):
    first, second = new_cohort(), new_cohort((3, 3, 5))
    envelopes = [device.envelope() for device in (*first.devices(2), second.device())]
    assert upload(services.collector_url, *envelopes) == ["stored"] * 3
    assert (first.analyst().count(), second.analyst().count()) == (2, 1)
    answered = msgspec.json.encode(second.analyst().query().study)
    assert answered == msgspec.json.encode(second.plan.study.to_document())
