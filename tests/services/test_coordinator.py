"""A study's own systems, over HTTP."""

import pytest

from tests.services.wire import DEVICE, join, offer_for, post, together
from veilband.protocol import coordination as calls
from veilband.protocol import messages, problems
from veilband.protocol.coordination import Invited, Participants, Progress

ARMS = [{"name": "arm", "categories": ["control", "coaching"]}]
CONTROL = {"arm": "control"}
REPLIES = {calls.STATUS: Progress, calls.PARTICIPANTS: Participants}


def caller(cohort, credential=None):
    credential = credential or cohort.invitation("coordinator")
    url = cohort.services.authority_url
    return lambda path, **keys: post(url, path, keys, REPLIES.get(path, Invited), credential)


@pytest.fixture
def cohort(new_cohort):
    return new_cohort(groups=ARMS)


def test_every_call_is_safe_to_repeat(cohort):
    call = caller(cohort)
    (first,) = set(together(lambda _: call(calls.INVITE, label="P1", groups=CONTROL), range(16)))
    assert (first.state, first.issue, first.link.partition("#")[2]) == ("invited", 1, first.invitation)
    old = join(first.invitation)
    assert old.report() == ["stored"]
    assert call(calls.INVITE, label=" P1", groups=CONTROL).invitation == first.invitation

    (second,) = set(together(lambda _: call(calls.REISSUE, label="P1", replaces=1), range(8)))
    new = join(second.invitation)
    assert call(calls.REISSUE, label="P1", replaces=1).invitation == second.invitation
    assert (second.id, old.ticket(), new.report()) == (first.id, problems.UNKNOWN_CREDENTIAL, ["repeat"])
    third = call(calls.REISSUE, label="P1", replaces=2)
    assert [call(calls.REISSUE, label="P1", replaces=issue).name for issue in (1, 4)] == ["conflict"] * 2
    assert offer_for(third.invitation).participant == first.id

    revoked = call(calls.REVOKE, label="P1")
    assert (revoked.state, revoked.invitation) == ("revoked", None)
    assert revoked == call(calls.REVOKE, label="P1") == call(calls.INVITE, label="P1", groups=CONTROL)
    assert revoked == call(calls.REISSUE, label="P1", replaces=2), "a late repeat readmits nobody"
    status = call(calls.STATUS)
    assert (status.invited, status.revoked, status.rounds[0].ticketed) == (0, 1, 1)


def test_a_bad_request_stores_nothing_and_spoils_no_other(cohort):
    call = caller(cohort)
    call(calls.INVITE, label="P1", groups=CONTROL)
    requests = [
        ("P1", {"arm": "coaching"}, "conflict"),
        ("P2", {"arm": "placebo"}, "bad-participant"),
        ("P2", {}, "bad-participant"),
        ("P2", CONTROL | {"site": "Oslo"}, "bad-participant"),
        ("P\x002", CONTROL, "bad-participant"),
        (" ", CONTROL, "bad-participant"),
        ("P3", CONTROL, None),
    ]
    replies = together(lambda request: call(calls.INVITE, label=request[0], groups=request[1]), requests)
    assert [getattr(reply, "name", None) for reply in replies] == [name for *_, name in requests]
    assert call(calls.STATUS).invited == 2
    cohort.services.close(cohort.name)
    assert call(calls.INVITE, label="P4", groups=CONTROL) == problems.STUDY_CLOSED


def test_participants_come_a_page_at_a_time(services, cohort):
    call = caller(cohort)
    services.invite("device", calls.PAGE_SIZE, cohort.name, CONTROL)
    device = join(call(calls.INVITE, label="P1", groups={"arm": "coaching"}).invitation)
    first = call(calls.PARTICIPANTS)
    last = call(calls.PARTICIPANTS, after=first.next)
    assert len({one.id for one in first.participants + last.participants}) == calls.PAGE_SIZE + 1
    assert (len(last.participants), last.next) == (1, None)
    (one,) = call(calls.PARTICIPANTS, labels=["P1", "nobody"]).participants
    assert (one.id, one.state, one.groups, one.consent, one.due.round) == (
        device.id,
        "joined",
        {"arm": "coaching"},
        0,
        0,
    )


def test_no_role_does_anothers_work_or_reaches_another_study(services, cohort, new_cohort, lead):
    other = new_cohort()
    theirs = caller(other)(calls.INVITE, label="theirs")
    analyst = join(lead(cohort, "invite", "--role", "analyst", "--label", "analyst").split(",")[-1])
    credential = lead(cohort, "invite", "--role", "coordinator", "--label", "self").split(",")[-1].strip()
    call = caller(cohort, credential)
    for label in ("theirs", "analyst", "self"):
        assert call(calls.REISSUE, label=label, replaces=1) == problems.UNKNOWN_PARTICIPANT
        assert call(calls.REVOKE, label=label) == problems.UNKNOWN_PARTICIPANT
    assert [call(calls.INVITE, label=label, groups=CONTROL).name for label in ("analyst", "self")] == [
        "conflict"
    ] * 2
    assert call(calls.PARTICIPANTS).participants == []
    device = join((ours := call(calls.INVITE, label="theirs", groups=CONTROL)).invitation)
    assert ours.id != theirs.id == offer_for(theirs.invitation).participant

    pin = messages.PlanRequest(messages.pin_of(cohort.plan.to_json()))
    work = {
        "coordinator": [
            (calls.INVITE, {"label": "P9", "groups": CONTROL}),
            (calls.REISSUE, {"label": "P9", "replaces": 1}),
            (calls.REVOKE, {"label": "P9"}),
            (calls.STATUS, {}),
            (calls.PARTICIPANTS, {}),
        ],
        "collector": [
            (messages.KEYS, messages.KeyRequest([device.ticket().id])),
            (messages.PLANS, pin),
            (messages.STUDIES, pin),
        ],
        "analyst": [(messages.TICKETS, messages.TicketRequest("query", services.collector_url, DEVICE))],
        "device": [
            (messages.TICKETS, messages.TicketRequest("upload", services.collector_url, DEVICE, 0)),
            (messages.STANDING, {"leave": True}),
        ],
    }
    bearers = {
        "coordinator": credential,
        "collector": services.folders["collector"].secret("credential"),
        "analyst": analyst.credential,
        "device": device.credential,
        "nobody": None,
    }
    for owner, requests in work.items():
        for path, request in requests:
            for role, bearer in bearers.items():
                reply = post(services.authority_url, path, request, dict, bearer)
                refused = reply in (problems.WRONG_ROLE, problems.UNKNOWN_CREDENTIAL)
                assert isinstance(reply, dict) if role == owner else refused, (role, path)


def test_a_coordinators_credential_can_be_replaced_and_revoked(cohort, lead):
    old = lead(cohort, "invite", "--role", "coordinator", "--label", "shop").split(",")[-1].strip()
    new = lead(cohort, "reissue", "shop").strip()
    assert caller(cohort, old)(calls.STATUS) == problems.UNKNOWN_CREDENTIAL
    assert caller(cohort, new)(calls.STATUS).study == cohort.name
    lead(cohort, "revoke", "shop")
    assert caller(cohort, new)(calls.STATUS) == problems.UNKNOWN_CREDENTIAL
