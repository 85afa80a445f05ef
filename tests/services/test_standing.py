"""What the authority keeps of a participant and of a study as they change, over the wire."""

import json
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pytest

from tests.services.wire import enrol, join, offer_for, post, together, upload
from veilband import Study
from veilband.errors import StudyError, VeilbandError
from veilband.protocol import messages, problems
from veilband.protocol.invitation import Invitation
from veilband.protocol.messages import Spend, Ticket, new_credential, new_draw_tag

DAYS = {"every": "day", "start": "2027-03-01", "end": "2027-03-10", "per_device": 3, "grace_days": 5}
WAVES = {"every": "week", "start": "2027-03-01", "end": "2027-05-31", "waves": [0, 12], "grace_days": 3}
GROUPS = [{"name": "arm", "categories": ["control", "coaching"]}, {"name": "age", "edges": [40, 60]}]
TODAY = date(2027, 3, 3)


@pytest.fixture(autouse=True)
def _in_march(services):
    services.clock.set(TODAY)


def outcome(reply):
    return "ticket" if isinstance(reply, Ticket) else reply.name


def as_collector(services, path, request, reply):
    credential = services.folders["collector"].secret("credential")
    return post(services.authority_url, path, request, reply, credential)


def amend(cohort, **keys):
    with cohort.services.roster() as roster:
        entry = roster.registry.named(cohort.name)
        return roster.registry.amend(entry, entry.study.changed(**keys), cohort.services.clock())


def test_a_round_takes_only_its_first_draw(new_cohort, lead):
    cohort, first = new_cohort(rounds=DAYS), new_draw_tag()
    device = cohort.device()
    assert [outcome(device.ticket(0, draw=tag)) for tag in (first, new_draw_tag(), first)] == [
        "ticket",
        "already-reported",
        "ticket",
    ]
    assert outcome(device.ticket(0)) == "rounds-used", "the first release drops a report for this problem"
    assert [outcome(device.ticket(1, draw=tag)) for tag in (None, None, first)] == [
        "ticket",
        "ticket",
        "already-reported",
    ]
    moved = join(lead(cohort, "reissue", device.id))
    assert [outcome(moved.ticket(0, draw=tag)) for tag in (new_draw_tag(), first)] == [
        "already-reported",
        "ticket",
    ]


def test_of_draws_that_race_one_wins(cohort):
    device = cohort.device()
    outcomes = together(lambda tag: outcome(device.ticket(draw=tag)), [new_draw_tag() for _ in range(16)])
    assert sorted(outcomes) == ["already-reported"] * 15 + ["ticket"]


def test_a_refusal_that_rests_on_the_clock_shows_the_clock_and_changes_nothing(services, new_cohort):
    device, tag = new_cohort(rounds=DAYS).device(), new_draw_tag()
    services.clock.set(TODAY + timedelta(30))
    assert device.ticket(2, draw=new_draw_tag()) == problems.ROUND_CLOSED.at(services.clock())
    assert device.standing().study.now == services.clock()
    services.clock.set(TODAY)
    assert outcome(device.ticket(2, draw=tag)) == "ticket"


def test_a_joining_day_needs_both_clocks(services, new_cohort):
    text, credential = new_cohort(rounds=DAYS).invitation(), new_credential()
    for wrong in (date(2020, 1, 1), date.min, date.max, TODAY + timedelta(2)):
        assert enrol(text, credential, 0, day=wrong) == problems.WRONG_DAY.at(services.clock())
    assert enrol(text, credential, 0, day=TODAY + timedelta(1)).joined == TODAY + timedelta(1), (
        "as in Kiribati"
    )
    services.clock.set(TODAY + timedelta(5))
    assert enrol(text, credential, 0, day=TODAY + timedelta(1)).joined == TODAY + timedelta(1), "a repeat"
    undated = new_cohort().invitation()
    assert enrol(undated, new_credential(), 0, day=date(2020, 1, 1)).joined == TODAY + timedelta(5)


def test_tightening_is_one_way_and_each_round_keeps_its_level(new_cohort):
    device = new_cohort(rounds=DAYS).device(level=5)
    device.ticket(2)
    assert [device.standing(level=level).level for level in (3, 4, 3)] == [3, 3, 3]
    device.ticket(1, level=5)
    device.ticket(0)
    assert device.standing().spent == (Spend(0, 3), Spend(1, 5), Spend(2, 5))
    assert enrol(device.invitation, device.credential, 5) == problems.WRONG_LEVEL
    assert new_cohort().device().ticket(level=99) == problems.WRONG_LEVEL


def test_leaving_lasts_until_a_reissue(cohort, lead):
    device, analyst = cohort.device(), cohort.analyst()
    assert not device.standing().left
    assert device.standing(leave=True).left and device.standing(leave=True).left and device.standing().left
    assert device.ticket() == enrol(device.invitation, device.credential, 0) == problems.LEFT
    _, listed = json.loads(lead(cohort, "status", "--participants", "--format", "json"))["participants"]
    assert (listed["state"], listed["left_on"]) == ("left", str(TODAY))
    (status,) = json.loads(lead(cohort, "status", "--format", "json"))["studies"]
    assert (status["invited"], status["joined"], status["left"]) == (0, 0, 1)
    assert analyst.standing(leave=True) == analyst.standing(level=0) == problems.WRONG_ROLE
    assert join(lead(cohort, "reissue", device.id)).report() == ["stored"]
    assert device.standing() == problems.UNKNOWN_CREDENTIAL


def test_a_link_brings_its_participant_back_until_it_is_revoked(services, new_cohort, lead):
    cohort = new_cohort(rounds=WAVES)
    link = lead(cohort, "invite", "--role", "device", "--links").strip()
    address, _, secret = link.partition("#")
    assert address == f"{services.authority_url}/join/" and Invitation.decode(secret).link_credential is None
    credential = Invitation.decode(link).link_credential
    offer = offer_for(link, credential)
    enrol(link, credential, 4, day=TODAY)
    device = replace(cohort.analyst(), credential=credential, level=4)
    assert device.report(0) == ["stored"]
    services.clock.set(later := TODAY + timedelta(100))
    again = offer_for(link, credential)
    assert (again.participant, again.standing.level, again.standing.joined, again.standing.spent) == (
        offer.participant,
        4,
        TODAY,
        (Spend(0, 4),),
    )
    assert enrol(link, credential, 4, day=later).joined == TODAY, "although enrolment has ended"
    lead(cohort, "revoke", link)
    assert offer_for(link, credential) == problems.UNKNOWN_INVITATION
    assert device.standing() == problems.UNKNOWN_CREDENTIAL


def test_each_wearer_has_waves_of_their_own(services, new_cohort, lead):
    cohort = new_cohort(rounds=WAVES)
    assert enrol(cohort.invitation(), new_credential(), 0).name == "wrong-day"
    early = join(cohort.invitation(), day=TODAY)
    services.clock.set(april := date(2027, 4, 20))
    late = join(cohort.invitation(), day=april)
    early = join(lead(cohort, "reissue", early.id), day=april)
    assert [outcome(one.ticket(0)) for one in (early, late)] == ["round-closed", "ticket"]
    opens = datetime(2027, 5, 25, 10, tzinfo=UTC)
    closes, second = opens + timedelta(days=11, hours=2), timedelta(seconds=1)
    seen = []
    for moment in (opens - second, opens, closes - second, closes):
        services.clock.set(moment)
        seen.append(outcome(early.ticket(1)))
        assert outcome(late.ticket(1)) == "round-not-open"
    assert seen == ["round-not-open", "ticket", "ticket", "round-closed"]
    assert enrol(cohort.invitation(), new_credential(), 0, day=closes.date()).name == "not-enrolling"


def test_the_collector_learns_a_stratum_and_the_device_does_not(services, new_cohort):
    cohort = new_cohort(groups=GROUPS)
    devices = [
        join(services.invite(study=cohort.name, groups={"arm": arm, "age": age})[0])
        for arm, age in (("control", 39), ("Coaching", 60))
    ]
    request = messages.KeyRequest([device.ticket().id for device in devices])
    assert [
        grant.stratum for grant in as_collector(services, messages.KEYS, request, messages.Keys).grants
    ] == [0, 5]
    first, second = (
        post(
            one.authority_url,
            messages.OFFERS,
            {"code": Invitation.decode(one.invitation).code},
            dict,
            one.credential,
        )
        | {"participant": None}
        for one in devices
    )
    assert first == second and devices[0].standing() == devices[1].standing()


def test_an_amendment_reaches_everyone_and_consent_names_its_revision(services, new_cohort, lead):
    cohort = new_cohort(rounds=DAYS)
    before, waiting = cohort.device(), cohort.invitation()
    assert outcome(before.ticket(12)) == "unknown-round"
    assert (
        len(amend(cohort, about={"contact": "office@example.org"}, rounds=DAYS | {"end": "2027-03-20"})) == 2
    )
    assert amend(cohort, about={"contact": "office@example.org"}) == []
    services.clock.set(later := date(2027, 3, 13))

    offer = offer_for(waiting)
    assert offer.plan == cohort.plan.to_json()
    pin = messages.PlanRequest(messages.pin_of(offer.plan))
    standing = as_collector(services, messages.STUDIES, pin, messages.StudyStanding)
    assert standing == offer.standing.study == before.standing().study
    assert Study.from_document(json.loads(standing.amended)).about.contact == "office@example.org"
    assert enrol(waiting, new_credential(), 0, consent=2).name == "malformed"
    after = join(waiting, consent=1, day=later)
    assert [outcome(before.ticket(at)) for at in (9, 10, 11, 12)] == ["ticket"] * 3 + ["rounds-used"]
    listed = json.loads(lead(cohort, "status", "--participants", "--format", "json"))["participants"]
    assert {one["id"]: (one["consent"], one["consented_on"]) for one in listed} == {
        before.id: (0, str(TODAY)),
        after.id: (1, str(later)),
    }
    assert json.loads(lead(cohort, "revisions", "--format", "json"))["changes"][0] == {
        "revision": 1,
        "day": str(TODAY),
        "key": "rounds.end",
        "old": "2027-03-10",
        "new": "2027-03-20",
    }


@pytest.mark.parametrize("mechanism", ["subset", "projection"])
def test_the_amend_command_names_what_it_refuses(services, command, tmp_path, mechanism):
    name, file = f"amended-{mechanism}", tmp_path / "study.toml"
    text = f'name = "{name}"\nmechanism = "{mechanism}"\nepsilon = 1.0\n'
    text += '[[attributes]]\nname = "x"\nedges = [5]\n'

    def run(word, content, *options):
        file.write_text(content)
        return command("authority", word, services.path, file, *options).output

    run("add-study", text, "--collector-url", services.collector_url)
    assert "nothing was amended" in run("amend", text)
    assert "attributes.x.label" in run("amend", text + 'label = "Steps"')
    for old, new, key in (("1.0", "2.0", "epsilon"), ("[5]", "[6]", "attributes.x.edges")):
        with pytest.raises(StudyError, match=f"{key} cannot change"):
            run("amend", text.replace(old, new))


def test_a_later_end_never_reopens_a_round(services, new_cohort):
    cohort = new_cohort(rounds=WAVES)
    services.clock.set(date(2027, 6, 5))
    amend(cohort, rounds=WAVES | {"end": "2027-06-30"})
    assert join(cohort.invitation(), day=date(2027, 6, 5)).report(0) == ["stored"]
    services.clock.set(date(2027, 7, 20))
    with pytest.raises(StudyError, match="reopen 'week 0'"):
        amend(cohort, rounds=WAVES | {"end": "2027-08-31"})


def test_closing_stops_joins_and_uploads_but_not_queries(services, cohort, lead):
    done, device, waiting = cohort.device(), cohort.device(), cohort.invitation()
    assert done.report() == ["stored"]
    in_flight, fresh = device.envelope(), cohort.device()
    for _ in range(2):
        lead(cohort, "close")
    assert upload(services.collector_url, in_flight) == problems.EXPIRED_TICKET
    assert fresh.ticket(draw=new_draw_tag()) == enrol(waiting, new_credential(), 0) == problems.STUDY_CLOSED
    assert (device.ticket().name, device.ticket().now) == ("round-closed", None), "for the first release"
    assert device.standing().study.closed and offer_for(waiting).standing.study.closed
    assert cohort.analyst().count() == 1
    with pytest.raises(VeilbandError, match="is closed"):
        cohort.invitation()
